//! What every part of the fake runtime uses.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ginproof_seams::hip::HipError;

/// `Ok` if the arguments are `valid`.
pub(super) fn require(valid: bool) -> Result<(), HipError> {
    valid.then_some(()).ok_or(HipError::INVALID_VALUE)
}

/// An opaque value that no rig has used, so that one rank's handle means nothing to another.
pub(super) fn new_handle() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0x4849_5000_0000_0000);
    NEXT.fetch_add(16, Relaxed)
}
