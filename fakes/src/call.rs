//! A call to a fake, as a value that hooks can read and change.

use std::io;

use ginproof_seams::hip::HipError;
use ginproof_seams::{DevicePtr, HostPtr, Status};

use crate::{Ledger, Show};

/// The arguments of one seam method. [`fake_seam!`](crate::fake_seam) writes these.
pub trait Call: Clone + Send + Sync + 'static {
    /// The method's name in the journal, such as `rma.put`.
    const NAME: &'static str;

    /// What the method returns.
    type Reply: Reply;

    /// The arguments, for the journal.
    fn show_arguments(&self, ledger: &Ledger) -> Vec<String>;
}

/// What a seam method returns. For a type that can't fail, the defaults are right.
pub trait Reply: Show + Sized + 'static {
    /// The failure that a fault plan injects, if this reply has one. A reply of the GPU runtime
    /// takes the `error` that the fault names.
    fn fault(_error: Option<HipError>) -> Option<Self> {
        None
    }

    /// Whether this reply is a failure.
    fn is_failure(&self) -> bool {
        false
    }
}

/// An error type that a fault plan can inject.
pub trait Injectable: Show + 'static {
    /// The error to inject.
    fn injected() -> Self;

    /// The error to inject when a fault names one of the GPU runtime's.
    fn injected_as(_error: HipError) -> Self
    where
        Self: Sized,
    {
        Self::injected()
    }
}

impl<T: Show + 'static, E: Injectable> Reply for Result<T, E> {
    fn fault(error: Option<HipError>) -> Option<Self> {
        Some(Err(error.map_or_else(E::injected, E::injected_as)))
    }

    fn is_failure(&self) -> bool {
        self.is_err()
    }
}

impl<T: Show + 'static> Reply for Option<T> {}
impl<T: Show + 'static> Reply for Vec<T> {}
impl<A: Show + 'static, B: Show + 'static> Reply for (A, B) {}

/// Users can't implement our trait for these themselves.
macro_rules! infallible {
    ($($type:ty),*) => { $(impl Reply for $type {})* };
}

infallible!((), bool, String, DevicePtr, HostPtr);
infallible!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);

impl Injectable for io::Error {
    fn injected() -> Self {
        Self::other("injected")
    }
}

impl Injectable for Status {
    fn injected() -> Self {
        Self::System
    }
}

impl Injectable for HipError {
    fn injected() -> Self {
        Self::UNKNOWN
    }

    fn injected_as(error: HipError) -> Self {
        error
    }
}
