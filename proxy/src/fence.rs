//! How a credit or a counter reaches the GPU (P9).

use std::sync::Arc;

use ginproof_seams::alloc::Allocator;

/// The store fence that GDRCopy's write-combined memory needs. Pinned memory has `None`.
pub(crate) struct Fence(pub Option<Arc<dyn Allocator>>);

impl Fence {
    /// The first fence orders `store` after what it announces: cleared slots, or data that the
    /// CPU copied. The second flushes it, because a kernel is waiting for it.
    #[inline]
    pub fn around(&self, store: impl FnOnce()) {
        let Some(allocator) = &self.0 else {
            return store();
        };
        allocator.store_fence();
        store();
        allocator.store_fence();
    }
}
