//! What can go wrong, by the rule that it breaks.

use ginproof_gpucontext::{DecodeError, UnknownLayout};
use ginproof_seams::{Failed, Status};

/// Why a call to the proxy failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A seam failed.
    #[error(transparent)]
    Seam(#[from] Failed),
    /// The caller's rank is not among the addresses.
    #[error("rank {rank} is not one of {ranks} ranks")]
    Rank {
        /// The caller's rank.
        rank: u32,
        /// How many addresses there are.
        ranks: usize,
    },
    /// Only host and device memory can be registered (P2).
    #[error("pointer type {0} is neither host nor device memory")]
    PointerType(i32),
    /// A region's size overflows when it is rounded up to pages.
    #[error("a region of {0} bytes is too large to export")]
    RegionSize(usize),
    /// No writer has that layout (G2).
    #[error(transparent)]
    Layout(#[from] UnknownLayout),
    /// A count in the configuration is negative, or past its limit.
    #[error("{count} {what} were asked for; the range is {min} to {max}")]
    Count {
        /// What is counted.
        what: &'static str,
        /// How many were asked for.
        count: i32,
        /// The fewest allowed.
        min: i32,
        /// The most allowed.
        max: i32,
    },
    /// The plugin allows no request in flight (G4).
    #[error("the plugin's maxRecvs is {0}, so no request could be in flight")]
    MaxRecvs(i32),
    /// The rings would take too much pinned memory.
    #[error("the rings would have {slots} slots in all; the limit is {max}")]
    Slots {
        /// Contexts times ranks times the queue size.
        slots: u128,
        /// The most allowed.
        max: u128,
    },
    /// An error watch has outlived its contexts.
    #[error("the contexts have been destroyed")]
    Destroyed,
    /// A descriptor could not be carried out (P13).
    #[error("context {context}, peer {peer}: {error}")]
    Request {
        /// The context that it was posted on.
        context: u32,
        /// The ring that it was posted to.
        peer: u32,
        /// What was wrong.
        error: RequestError,
    },
}

/// Why a descriptor could not be carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// The plugin failed it.
    #[error(transparent)]
    Plugin(#[from] Failed),
    /// Its words make no sense.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// It names a counter or a signal that the context doesn't have (G12).
    #[error("{what} id {id} is past the context's {count} {what}s")]
    Id {
        /// `"counter"` or `"signal"`.
        what: &'static str,
        /// The descriptor's id.
        id: u32,
        /// How many the context has.
        count: usize,
    },
    /// It needs an optional call that the plugin lacks.
    #[error("the plugin has no {0}")]
    Unsupported(&'static str),
}

impl Error {
    /// The code that NCCL's interface gives for this error.
    pub fn status(self) -> Status {
        match self {
            Self::Seam(failed) => failed.status,
            Self::PointerType(_) | Self::MaxRecvs(_) | Self::Destroyed => Status::InvalidUsage,
            Self::Layout(_) => Status::Internal,
            Self::Rank { .. } | Self::RegionSize(_) | Self::Count { .. } | Self::Slots { .. } => {
                Status::InvalidArgument
            }
            Self::Request { error, .. } => match error {
                RequestError::Plugin(failed) => failed.status,
                RequestError::Decode(_) => Status::Internal,
                RequestError::Id { .. } => Status::InvalidArgument,
                RequestError::Unsupported(_) => Status::InvalidUsage,
            },
        }
    }
}
