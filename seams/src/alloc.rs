//! The allocators that the proxy takes its memory from.

use crate::{DevicePtr, HostPtr, Status};

/// Memory that both the CPU and the GPU can reach, each by its own address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapped {
    /// The CPU's address.
    pub host: HostPtr,
    /// The GPU's address.
    pub device: DevicePtr,
}

/// Four kinds of memory, each with its own call to free it. No request is for 0 bytes.
///
/// # Safety
///
/// Every block must be zeroed, aligned to at least 128 bytes, as long as was
/// asked, disjoint from every other, and valid until it is freed.
pub unsafe trait Allocator: Send + Sync {
    /// Ordinary host memory.
    fn heap(&self, bytes: usize) -> Result<HostPtr, Status>;

    /// Pinned host memory that the GPU can reach.
    fn pinned(&self, bytes: usize) -> Result<Mapped, Status>;

    /// GPU memory.
    fn device(&self, bytes: usize) -> Result<DevicePtr, Status>;

    /// Whether [`Allocator::gdr`] may be called.
    fn has_gdrcopy(&self) -> bool;

    /// GPU memory that GDRCopy has mapped for the CPU.
    fn gdr(&self, bytes: usize) -> Result<Mapped, Status>;

    /// Makes this thread's earlier stores visible to the GPU before its later ones.
    ///
    /// Memory from [`Allocator::gdr`] is write-combined: a store to it can pass earlier
    /// stores, and can wait in the CPU indefinitely. No atomic ordering prevents either.
    // ginproof: skip only a GPU that reads write-combined memory can see the fence
    fn store_fence(&self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the instruction only orders stores.
        unsafe {
            std::arch::asm!("sfence", options(nostack, preserves_flags));
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: the instruction only orders stores.
        unsafe {
            std::arch::asm!("dsb st", options(nostack, preserves_flags));
        }
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    }

    /// Copies `bytes` into GPU memory, and waits until they are there.
    fn upload(&self, to: DevicePtr, bytes: &[u8]) -> Result<(), Status>;

    /// Frees a block from [`Allocator::heap`].
    ///
    /// # Safety
    ///
    /// The caller must own the block, and nothing may use it afterwards.
    unsafe fn free_heap(&self, block: HostPtr) -> Result<(), Status>;

    /// Frees a block from [`Allocator::pinned`].
    ///
    /// # Safety
    ///
    /// As for [`Allocator::free_heap`].
    unsafe fn free_pinned(&self, block: Mapped) -> Result<(), Status>;

    /// Frees a block from [`Allocator::device`].
    ///
    /// # Safety
    ///
    /// As for [`Allocator::free_heap`].
    unsafe fn free_device(&self, block: DevicePtr) -> Result<(), Status>;

    /// Frees a block from [`Allocator::gdr`].
    ///
    /// # Safety
    ///
    /// As for [`Allocator::free_heap`].
    unsafe fn free_gdr(&self, block: Mapped) -> Result<(), Status>;
}
