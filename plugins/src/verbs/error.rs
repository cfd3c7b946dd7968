//! What can go wrong, and the status that the host is given for it.

use std::io;

use ginproof_seams::Status;
use ginproof_seams::verbs::{Errno, WorkError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{name}={text:?} is not {expected}")]
    Setting {
        name: &'static str,
        text: String,
        expected: String,
    },
    #[error("NCCL_IB_DISABLE is set")]
    Disabled,
    #[error("no port is usable")]
    NoPort,
    #[error("no interface that is up fits NCCL_SOCKET_IFNAME and NCCL_SOCKET_FAMILY")]
    NoInterface,
    #[error("could not {0}: {1}")]
    Verb(&'static str, Errno),
    #[error("could not set up a socket: {0}")]
    Socket(#[from] io::Error),
    #[error("there is no such {0}")]
    Unknown(&'static str),
    #[error("the address of rank {0} is not this listener's")]
    NotOurs(u32),
    #[error("the address of rank {0} is not from this version of the plugin")]
    Foreign(u32),
    #[error("cannot reach rank {0}: {1}")]
    Unreachable(u32, io::Error),
    #[error("the call failed on rank {0}")]
    Refused(u32),
    #[error("rank {0} is making a different call")]
    OutOfStep(u32),
    #[error("the port of rank {0} is on another kind of network")]
    OtherNetwork(u32),
    #[error("the communicator was aborted")]
    Aborted,
    #[error("the peers or the stride do not fit {0} ranks")]
    Peers(u32),
    #[error("traffic class {0} is out of range")]
    TrafficClass(i32),
    #[error("context {context} has no queue pair to rank {peer}")]
    NoLane { context: u32, peer: u32 },
    #[error("{size} bytes at offset {offset} do not fit in a region of {limit}")]
    OutOfRange { offset: u64, size: u64, limit: u64 },
    #[error("a signal must be aligned to 8 bytes")]
    Misaligned,
    #[error("a work request to rank {0} ended with {1}")]
    Work(u32, WorkError),
}

impl Error {
    /// For `map_err`: names the action that an error number came from.
    pub fn to(action: &'static str) -> impl Fn(Errno) -> Self {
        move |errno| Self::Verb(action, errno)
    }
}

/// A status can't carry the cause, so this is where that is logged.
impl From<Error> for Status {
    fn from(error: Error) -> Self {
        use Error::*;
        match error {
            // It is what the user asked for.
            Disabled => tracing::info!("RMA/Verbs: {error}"),
            _ => tracing::warn!("RMA/Verbs: {error}"),
        }
        match error {
            Unknown(_) | NotOurs(_) | Foreign(_) | TrafficClass(_) => Self::InvalidArgument,
            OutOfRange { .. } | Misaligned => Self::InvalidArgument,
            Setting { .. } | OutOfStep(_) | OtherNetwork(_) | NoLane { .. } => Self::InvalidUsage,
            Unreachable(..) | Refused(_) | Work(..) => Self::Remote,
            NoPort | NoInterface | Verb(..) | Socket(_) => Self::System,
            // As from NCCL's own plugins.
            Disabled | Peers(_) | Aborted => Self::Internal,
        }
    }
}
