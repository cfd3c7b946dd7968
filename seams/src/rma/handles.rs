//! The opaque handles of a plugin's objects.

use std::num::NonZeroU64;

/// An end point that waits for [`Rma::connect`](super::Rma::connect).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Listener(pub u64);

/// One rank's connection to all the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Coll(pub u64);

/// A set of independent contexts on a [`Coll`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContextSet(pub u64);

/// A registration. It names the local buffer and each peer's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mr(pub u64);

impl Mr {
    /// No registration, for the data of an operation that only signals.
    pub const NULL: Self = Self(0);
}

/// An operation in flight, until [`Rma::test`](super::Rma::test) reports it done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request(pub NonZeroU64);
