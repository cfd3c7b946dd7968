//! What can go wrong, and the status that the host is given for it.

use std::io;
use std::sync::Arc;

use ginproof_seams::Status;
use ginproof_seams::hip::HipError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no such {0}")]
    Unknown(&'static str),
    #[error("the address of rank {0} is not this listener's")]
    NotOurs(u32),
    #[error("the address of rank {0} is not from this version of the plugin")]
    Foreign(u32),
    #[error("{size} bytes at offset {offset} do not fit in a region of {limit}")]
    OutOfRange { offset: u64, size: u64, limit: u64 },
    #[error("a signal must be aligned to 8 bytes")]
    Misaligned,
    #[error("a rank stride of {stride} does not divide {ranks} ranks")]
    Stride { stride: i32, ranks: u32 },
    #[error("pointer type {0} is not supported")]
    PointerType(i32),
    #[error("cannot reach rank {0}, which has gone or is on another machine: {1}")]
    Unreachable(u32, Arc<io::Error>),
    #[error("rank {0} belongs to another user")]
    OtherUser(u32),
    #[error("rank {0} connected twice, or is not one of ours")]
    Unexpected(u32),
    #[error("rank {0} could not register its memory")]
    Refused(u32),
    #[error("rank {0} has closed its connection")]
    Closed(u32),
    #[error("rank {0} has died or failed")]
    Died(u32),
    #[error("rank {0} has corrupted the memory that it shares with us")]
    Corrupted(u32),
    #[error("the communicator was aborted")]
    Aborted,
    #[error("the GPU runtime failed: {0}")]
    Hip(#[from] HipError),
    #[error("{0}")]
    System(Arc<io::Error>),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::System(Arc::new(error))
    }
}

/// A status can't carry the cause, so this is where that is logged.
impl From<Error> for Status {
    fn from(error: Error) -> Self {
        use Error::*;
        tracing::warn!("RMA/Shm: {error}");
        match error {
            Unknown(_) | NotOurs(_) | Foreign(_) | OutOfRange { .. } | Misaligned => {
                Self::InvalidArgument
            }
            PointerType(_) | OtherUser(_) | Unexpected(_) => Self::InvalidUsage,
            Unreachable(..) | Refused(_) | Closed(_) | Died(_) | Corrupted(_) => Self::Remote,
            // As from NCCL's own plugins.
            Stride { .. } | Aborted => Self::Internal,
            Hip(_) => Self::Hip,
            System(_) => Self::System,
        }
    }
}
