//! Real pages behind fake memory, and views of them that any thread may hold.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ginproof_seams::HostPtr;

const READ_WRITE: i32 = libc::PROT_READ + libc::PROT_WRITE;
const ANONYMOUS: i32 = libc::MAP_PRIVATE + libc::MAP_ANONYMOUS + libc::MAP_NORESERVE;

/// A mapping, unmapped on drop.
pub(crate) struct Pages {
    start: HostPtr,
    len: usize,
}

impl Pages {
    /// Zeroed memory.
    pub fn map(len: usize) -> Option<Self> {
        Self::with_protection(len, READ_WRITE)
    }

    /// Addresses that nothing else will get, and that fault if the CPU follows them.
    pub fn reserve(len: usize) -> Option<Self> {
        Self::with_protection(len, libc::PROT_NONE)
    }

    fn with_protection(len: usize, protection: i32) -> Option<Self> {
        // SAFETY: an anonymous mapping at an address of the kernel's choice replaces nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, protection, ANONYMOUS, -1, 0) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)?;
        Some(Self {
            start: HostPtr(start),
            len,
        })
    }

    pub fn start(&self) -> HostPtr {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }
}

/// Undoes [`View::alias_at`]: the CPU faults on the range again.
///
/// # Safety
///
/// As for [`View::alias_at`].
pub(crate) unsafe fn unalias(address: u64, len: usize) {
    let (start, flags) = (address as *mut _, ANONYMOUS + libc::MAP_FIXED);
    // SAFETY: the caller owns the range, and nothing uses what was there.
    unsafe { libc::mmap(start, len, libc::PROT_NONE, flags, -1, 0) };
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and every `View` of it has gone.
        unsafe { libc::munmap(self.start.0.as_ptr().cast(), self.len) };
    }
}

/// Some bytes of fake memory. They stay mapped while a view lives, even once freed.
///
/// `read` and `write` stand for DMA: as on hardware, the code under test has to order
/// them with its own accesses, and only the atomic words may be raced for.
#[derive(Clone)]
pub struct View {
    pages: Arc<Pages>,
    offset: usize,
    len: usize,
}

impl View {
    /// All of `pages`, which must be writable before the view is used.
    pub(crate) fn of(pages: Pages) -> Self {
        Self {
            offset: 0,
            len: pages.len,
            pages: Arc::new(pages),
        }
    }

    /// The length in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the view has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// `len` bytes from `offset`, if the view holds them all.
    pub fn part(&self, offset: usize, len: usize) -> Option<Self> {
        (offset.checked_add(len)? <= self.len).then(|| Self {
            pages: Arc::clone(&self.pages),
            offset: self.offset + offset,
            len,
        })
    }

    /// A copy of the bytes.
    pub fn read(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        // SAFETY: the view lies in a live mapping, and `bytes` is as long and is elsewhere.
        unsafe { ptr::copy_nonoverlapping(self.as_ptr(), bytes.as_mut_ptr(), self.len) };
        bytes
    }

    /// Overwrites the first bytes.
    ///
    /// # Panics
    ///
    /// If `bytes` is longer than the view.
    pub fn write(&self, bytes: &[u8]) {
        assert!(
            bytes.len() <= self.len,
            "{} bytes don't fit in {}",
            bytes.len(),
            self.len
        );
        // SAFETY: the view lies in a live, writable mapping, and is long enough.
        unsafe { ptr::copy(bytes.as_ptr(), self.as_ptr(), bytes.len()) };
    }

    /// Overwrites the first bytes with those of `source`, which may overlap them.
    pub(crate) fn copy_from(&self, source: &Self) {
        // SAFETY: both views lie in live mappings, and neither is shorter than the copy.
        unsafe { ptr::copy(source.as_ptr(), self.as_ptr(), self.len.min(source.len)) };
    }

    /// Replaces the pages under a whole view by those of `file`, which must be as long.
    pub(crate) fn share(&self, file: &File) -> Option<()> {
        let (start, flags) = (self.as_ptr().cast(), libc::MAP_SHARED + libc::MAP_FIXED);
        // SAFETY: the range is our own mapping, and stays readable and writable.
        let mapped = unsafe { libc::mmap(start, self.len, READ_WRITE, flags, file.as_raw_fd(), 0) };
        (mapped == start).then_some(())
    }

    /// Maps shared pages a second time, at `address`.
    ///
    /// # Safety
    ///
    /// The caller must own the range at `address`, and nothing may use what was there.
    pub(crate) unsafe fn alias_at(&self, address: u64) -> Option<()> {
        let (to, flags) = (address as *mut _, libc::MREMAP_MAYMOVE + libc::MREMAP_FIXED);
        // SAFETY: an old size of 0 leaves our mapping as it is; the caller vouches for `to`.
        let mapped = unsafe { libc::mremap(self.as_ptr().cast(), 0, self.len, flags, to) };
        (mapped == to).then_some(())
    }

    /// Sets every byte.
    pub fn fill(&self, byte: u8) {
        // SAFETY: the view lies in a live, writable mapping.
        unsafe { self.as_ptr().write_bytes(byte, self.len) };
    }

    /// The bytes as 64-bit words.
    ///
    /// # Panics
    ///
    /// If the view is not aligned for them.
    pub fn u64s(&self) -> &[AtomicU64] {
        // SAFETY: any bytes are a valid `AtomicU64`, which may be shared.
        unsafe { self.words() }
    }

    /// The bytes as 32-bit words.
    ///
    /// # Panics
    ///
    /// If the view is not aligned for them.
    pub fn u32s(&self) -> &[AtomicU32] {
        // SAFETY: any bytes are a valid `AtomicU32`, which may be shared.
        unsafe { self.words() }
    }

    /// # Safety
    ///
    /// `T` must be an atomic integer.
    unsafe fn words<T>(&self) -> &[T] {
        let start = self.as_ptr().cast::<T>();
        assert!(
            start.is_aligned(),
            "fake memory is not aligned to {} bytes",
            align_of::<T>()
        );
        // SAFETY: aligned, and inside a mapping that lives as long as `self`.
        unsafe { std::slice::from_raw_parts(start, self.len / size_of::<T>()) }
    }

    /// Where the CPU has the first byte, for as long as the view lives.
    pub fn as_ptr(&self) -> *mut u8 {
        self.pages.start.0.as_ptr().wrapping_add(self.offset)
    }
}
