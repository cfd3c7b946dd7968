//! The C heap, which unlike Rust's can run out without ending the process.
//!
//! ```
//! use ginproof_seams::Status;
//! use ginproof_seams::heap::{Heap, Malloc};
//!
//! assert_eq!(Malloc.allocate(usize::MAX / 2, 8), Err(Status::System));
//! ```

use std::ptr::{self, NonNull};

use crate::{HostPtr, Status};

/// Ordinary host memory.
///
/// # Safety
///
/// Every block must be as long and as aligned as was asked, disjoint from every other,
/// and valid until it is freed.
pub unsafe trait Heap: Send + Sync {
    /// A block that holds anything. `bytes` is not 0, and `alignment` is a power of two
    /// from 8 to the size of a page.
    fn allocate(&self, bytes: usize, alignment: usize) -> Result<HostPtr, Status>;

    /// Frees a block.
    ///
    /// # Safety
    ///
    /// The caller must own the block, and nothing may use it afterwards.
    unsafe fn free(&self, block: HostPtr);
}

/// The C library's heap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Malloc;

// SAFETY: `posix_memalign` promises all that the trait asks for.
unsafe impl Heap for Malloc {
    fn allocate(&self, bytes: usize, alignment: usize) -> Result<HostPtr, Status> {
        let mut block = ptr::null_mut();
        // SAFETY: `block` may be written; it stays null if the call fails.
        unsafe { libc::posix_memalign(&mut block, alignment, bytes) };
        NonNull::new(block.cast())
            .map(HostPtr)
            .ok_or(Status::System)
    }

    unsafe fn free(&self, block: HostPtr) {
        // SAFETY: the block came from `posix_memalign`, and the caller gives it up.
        unsafe { libc::free(block.0.as_ptr().cast()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// So large a block has a mapping of its own, and glibc counts the bytes of those.
    #[test]
    #[cfg(target_env = "gnu")]
    fn a_freed_block_goes_back_to_the_system() {
        const BYTES: i32 = 64 << 20;
        // SAFETY: the call only reads the allocator's counts.
        let mapped = || unsafe { libc::mallinfo() }.hblkhd;
        let (block, held) = (Malloc.allocate(BYTES as usize, 8).unwrap(), mapped());
        // SAFETY: the block is ours.
        unsafe { Malloc.free(block) };
        assert!(held - mapped() > BYTES / 2);
    }

    #[test]
    fn malloc_aligns_and_runs_out() {
        let block = Malloc.allocate(100, 4096).unwrap();
        assert_eq!(block.address() % 4096, 0);
        // SAFETY: the block is ours.
        unsafe { Malloc.free(block) };
        assert_eq!(Malloc.allocate(usize::MAX / 2, 8), Err(Status::System));
    }
}
