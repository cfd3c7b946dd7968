//! What can go wrong, by the rule that it breaks.

use ginproof_seams::hip::HipError;
use ginproof_seams::{DevicePtr, Failed, Status};

/// Why a call failed. [`Error::status`] gives NCCL's code for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The GPU runtime failed.
    #[error("could not {action}: {error}")]
    Hip {
        /// What was being done.
        action: &'static str,
        /// The runtime's answer.
        error: HipError,
    },
    /// Another seam failed.
    #[error(transparent)]
    Seam(#[from] Failed),
    /// This rank did its part of a collective call, and that one did not.
    #[error("rank {0} failed")]
    Peer(u32),
    /// The runtime lacks this (A1).
    #[error("this runtime is too old for {0}")]
    OldRuntime(&'static str),
    /// A size overflows when it is rounded up.
    #[error("{0} bytes are too many")]
    TooLarge(usize),
    /// A block can only grow (A6).
    #[error("a block of {0} bytes can't shrink to {1}")]
    Shrink(usize, usize),
    /// The runtime gave a range that doesn't hold the address that it was asked about.
    #[error("the runtime's range for {:#x} doesn't hold it", .0.0)]
    StrayRange(DevicePtr),
    /// A free was given an address in the middle of a segment.
    #[error("{:#x} is not the start of a segment", .0.0)]
    NotABase(DevicePtr),
    /// Only VMM memory has segments (A20).
    #[error("{0} segments can't be freed with cuMem off")]
    SegmentsWithoutVmm(usize),
    /// No gap is large enough (S3).
    #[error("no room for {size} bytes below {limit}")]
    NoRoom {
        /// What was asked for.
        size: u64,
        /// Where the space ends.
        limit: u64,
    },
    /// A free of offsets that are not all in use (S5).
    #[error("{size} bytes at offset {offset} are not all in use")]
    NotInUse {
        /// Where they start.
        offset: u64,
        /// How many there are.
        size: u64,
    },
    /// The address is not one that is known here (H5, M2, M3, W17).
    #[error("{:#x} {problem}", address.0)]
    Address {
        /// The address.
        address: DevicePtr,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A peer has no export to match an import (M16).
    #[error("rank {rank} no longer exports {:#x}", address.0)]
    NoExport {
        /// The owner.
        rank: u32,
        /// The owner's address.
        address: DevicePtr,
    },
    /// That rank's memory can't be imported here (M16).
    #[error("the memory of rank {0} {1}")]
    Unshareable(u32, &'static str),
    /// Fabric handles were promised, and don't work (V5).
    #[error("the fabric is up, but its memory can't be {0}; NCCL_MNNVL_ENABLE=0 does without")]
    Fabric(&'static str),
    /// An argument is out of range.
    #[error("{0}")]
    Argument(&'static str),
    /// The call is not allowed in this state or configuration.
    #[error("{0}")]
    Usage(&'static str),
}

impl Error {
    /// The code that NCCL's interface gives for this error.
    pub fn status(self) -> Status {
        match self {
            Self::Hip { .. } | Self::SegmentsWithoutVmm(_) => Status::Hip,
            Self::Seam(failed) => failed.status,
            Self::Peer(_) => Status::Remote,
            Self::NoExport { .. } | Self::Fabric(_) => Status::System,
            Self::OldRuntime(_)
            | Self::Shrink(..)
            | Self::StrayRange(_)
            | Self::NoRoom { .. }
            | Self::NotInUse { .. }
            | Self::Address { .. } => Status::Internal,
            Self::TooLarge(_) | Self::NotABase(_) | Self::Argument(_) => Status::InvalidArgument,
            Self::Unshareable(..) | Self::Usage(_) => Status::InvalidUsage,
        }
    }
}

/// A status can't carry the message, so the conversion logs it.
impl From<Error> for Status {
    fn from(error: Error) -> Self {
        tracing::warn!("{error}");
        error.status()
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Names the action that a seam's answer came from.
pub(crate) trait Attempt<T> {
    fn trying_to(self, action: &'static str) -> Result<T>;
}

impl<T> Attempt<T> for Result<T, HipError> {
    fn trying_to(self, action: &'static str) -> Result<T> {
        self.map_err(|error| Error::Hip { action, error })
    }
}

impl<T> Attempt<T> for Result<T, Status> {
    fn trying_to(self, action: &'static str) -> Result<T> {
        Ok(self.map_err(Failed::to(action))?)
    }
}

/// Logs a failure that can't be returned to a caller.
pub(crate) fn or_warn<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| tracing::warn!("{error}")).ok()
}

/// Fails with `error` unless the condition `holds`.
pub(crate) fn require(holds: bool, error: Error) -> Result<()> {
    holds.then_some(()).ok_or(error)
}

/// `bytes`, rounded up to a multiple of `unit`.
pub(crate) fn round_up(bytes: usize, unit: usize) -> Result<usize> {
    let rounded = bytes.checked_next_multiple_of(unit);
    rounded.ok_or(Error::TooLarge(bytes))
}
