//! Why a plugin can't be loaded, and how a loaded one breaks the contract.

use std::path::PathBuf;

use crate::Status;

/// Why a plugin can't be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The dynamic loader refused every name that was tried, with this message.
    #[error("cannot load {}: {reason}", entry.display())]
    Open {
        /// What was asked for.
        entry: PathBuf,
        /// What the loader said.
        reason: String,
    },
    /// The library has none of the symbols that were looked for.
    #[error("{} does not export {wanted}", entry.display())]
    NoTable {
        /// What was asked for.
        entry: PathBuf,
        /// The symbols.
        wanted: String,
    },
    /// A slot that every plugin must fill is null.
    #[error("the table's {0} is null")]
    NullSlot(&'static str),
    /// A call that decides whether the plugin is usable failed.
    #[error("{0} returned {code} ({1})", code = *.1 as u32)]
    Call(&'static str, Status),
    /// The plugin has nothing to send with.
    #[error("devices reported no device")]
    NoDevice,
    /// Version 13 is shared with GIN plugins, and this is one of those.
    #[error("device 0 of this version 13 table has type {0}, not the GIN proxy's, 2")]
    NotForTheProxy(i32),
    /// No candidate was usable, for these reasons.
    #[error("no usable RMA plugin{}", .0.iter().map(|why| format!("; {why}")).collect::<String>())]
    NoneUsable(Vec<LoadError>),
}

/// An answer that the contract forbids and that [`Rma`](crate::rma::Rma) can't
/// express. The call fails with an internal error, and
/// [`Loaded::take_violation`](super::Loaded::take_violation) returns this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ContractViolation {
    /// R3.
    #[error("getProperties gave a null name")]
    NullName,
    /// R4.
    #[error("listen wrote {0} bytes, and a handle has room for 128")]
    LongAddress(usize),
    /// R5.
    #[error("connect succeeded with a null coll")]
    NullColl,
    /// R6.
    #[error("registration succeeded with a null handle")]
    NullMr,
    /// R22.
    #[error("{0} succeeded with a null request")]
    NullRequest(&'static str),
    /// R22.
    #[error("{0} returned 7 (in progress), but callers never try again")]
    Busy(&'static str),
    /// R23.
    #[error("test returned 7 (in progress), which callers take for a failure")]
    TestInProgress,
    /// R23.
    #[error("test set done to neither 0 nor 1")]
    NeitherDoneNorPending,
}

impl ContractViolation {
    /// The number of the rule that was broken.
    pub fn rule(self) -> u8 {
        match self {
            Self::NullName => 3,
            Self::LongAddress(_) => 4,
            Self::NullColl => 5,
            Self::NullMr => 6,
            Self::NullRequest(_) | Self::Busy(_) => 22,
            Self::TestInProgress | Self::NeitherDoneNorPending => 23,
        }
    }
}
