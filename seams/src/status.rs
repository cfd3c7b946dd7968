//! NCCL's result codes.

/// A failure, numbered as in `ncclResult_t`. Success is `Ok`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[repr(u32)]
#[non_exhaustive]
pub enum Status {
    /// A call to the GPU runtime failed.
    #[error("GPU runtime error")]
    Hip = 1,
    /// A call to the operating system or a driver failed.
    #[error("system error")]
    System = 2,
    /// The library broke one of its own rules.
    #[error("internal error")]
    Internal = 3,
    /// An argument is out of range.
    #[error("invalid argument")]
    InvalidArgument = 4,
    /// The call is not allowed in this state or configuration.
    #[error("invalid usage")]
    InvalidUsage = 5,
    /// A peer or the network failed.
    #[error("remote error")]
    Remote = 6,
    /// The operation has not finished.
    #[error("in progress")]
    InProgress = 7,
    /// The operation took too long.
    #[error("timeout")]
    Timeout = 8,
}

impl Status {
    /// Reads a C result. A code that NCCL doesn't define is [`Status::Internal`].
    ///
    /// ```
    /// # use ginproof_seams::Status;
    /// assert_eq!(Status::check(0), Ok(()));
    /// assert_eq!(Status::check(5), Err(Status::InvalidUsage));
    /// assert_eq!(Status::check(99), Err(Status::Internal));
    /// ```
    #[inline]
    pub fn check(code: u32) -> Result<(), Self> {
        match code {
            0 => Ok(()),
            _ => Err(Self::of_failure(code)),
        }
    }

    /// Out of line, so that success is one comparison and no jump table.
    #[cold]
    #[inline(never)]
    fn of_failure(code: u32) -> Self {
        match code {
            1 => Self::Hip,
            2 => Self::System,
            4 => Self::InvalidArgument,
            5 => Self::InvalidUsage,
            6 => Self::Remote,
            7 => Self::InProgress,
            8 => Self::Timeout,
            _ => Self::Internal,
        }
    }

    /// The C result for `result`.
    pub fn code(result: Result<(), Self>) -> u32 {
        result.err().map_or(0, |status| status as u32)
    }
}
