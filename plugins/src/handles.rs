//! The numbers that stand for a plugin's objects.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Never gives a number twice, so a stale handle names nothing, and never 0, which
/// is null in C.
#[derive(Debug, Default)]
pub struct Handles(AtomicU64);

impl Handles {
    pub fn next(&self) -> NonZeroU64 {
        NonZeroU64::MIN.saturating_add(self.0.fetch_add(1, Relaxed))
    }
}
