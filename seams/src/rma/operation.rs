//! The arguments of the data calls.

use super::handles::{ContextSet, Mr};

/// Where an operation goes. Strong signals order what was issued on one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    /// The set of contexts.
    pub set: ContextSet,
    /// Which context of the set.
    pub context: u32,
    /// The rank at the other end, which may be our own.
    pub peer: u32,
}

/// A byte in registered memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The registration.
    pub mr: Mr,
    /// Bytes from its start.
    pub offset: u64,
}

/// Bytes to move. The default moves none, and goes with a bare signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// Where they are.
    pub source: Place,
    /// Where they go.
    pub destination: Place,
    /// How many there are.
    pub size: u64,
    /// The aggregation hint: another operation to this peer follows at once, so
    /// the plugin may hold this one back and submit them together.
    pub more_follows: bool,
}

impl Transfer {
    /// `size` bytes from `source` to `destination`, with no hint.
    #[inline]
    pub const fn new(source: Place, destination: Place, size: u64) -> Self {
        Self {
            source,
            destination,
            size,
            more_follows: false,
        }
    }

    /// Sets the aggregation hint.
    #[inline]
    #[must_use]
    pub const fn hinted(mut self, more_follows: bool) -> Self {
        self.more_follows = more_follows;
        self
    }
}

/// What a signal does to its word, numbered as in NCCL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum SignalOp {
    /// Adds 1, whatever the value.
    Inc = 1,
    /// Adds the value.
    Add = 2,
}

/// An atomic update of an aligned `u64` on the peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal {
    /// The word.
    pub place: Place,
    /// What is done to it.
    pub op: SignalOp,
    /// The operand of [`SignalOp::Add`].
    pub value: u64,
    /// Whether seeing it also shows everything issued earlier on the lane.
    pub strong: bool,
}
