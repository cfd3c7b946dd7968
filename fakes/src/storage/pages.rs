//! Real pages behind fake memory.

use std::ffi::CStr;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use ginproof_seams::HostPtr;
use parking_lot::Mutex;

const READ_WRITE: i32 = libc::PROT_READ + libc::PROT_WRITE;
const ANONYMOUS: i32 = libc::MAP_PRIVATE + libc::MAP_ANONYMOUS + libc::MAP_NORESERVE;

/// No page is smaller.
const PAGE: usize = 4096;

/// Single pages that are kept for the next small block: the system calls and the fault of a new one
/// cost ten times the rest of its life. Nothing waits for the lock, since a fork may inherit it held.
static SPARE: Mutex<Vec<HostPtr>> = Mutex::new(Vec::new());

/// The 512 blocks of one backing object are dropped together.
const MAX_SPARE: usize = 1024;

/// A mapping, unmapped on drop.
pub(crate) struct Pages {
    start: HostPtr,
    len: usize,
    is_reusable: AtomicBool,
}

impl Pages {
    /// Zeroed memory.
    pub fn map(len: usize) -> Option<Self> {
        Self::with_protection(len, READ_WRITE)
    }

    /// As [`Pages::map`], for memory whose host address the program never gets.
    pub fn reusable(len: usize) -> Option<Self> {
        let is_small = (1..=PAGE).contains(&len);
        let spare = is_small.then(|| SPARE.try_lock()?.pop()).flatten();
        let Some(start) = spare else {
            return Self::map(len).inspect(|it| it.is_reusable.store(is_small, Relaxed));
        };
        let pages = Self {
            start,
            len,
            is_reusable: true.into(),
        };
        pages.words().iter().for_each(|it| it.store(0, Relaxed));
        Some(pages)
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
            is_reusable: false.into(),
        })
    }

    pub fn start(&self) -> HostPtr {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// All of the pages, which must be writable by now. The last word may end past `len`.
    pub fn words(&self) -> &[AtomicU64] {
        let (first, count) = (self.start.0.as_ptr().cast(), self.len.div_ceil(8));
        // SAFETY: a mapping is whole pages, and lives as long as `self`. Any bytes are a
        // valid `AtomicU64`, which may be shared.
        unsafe { std::slice::from_raw_parts(first, count) }
    }

    /// Replaces the pages by those of `file`, which must be as long.
    pub fn share(&self, file: &File) -> Option<()> {
        self.is_reusable.store(false, Relaxed);
        let (start, flags) = (
            self.start.0.as_ptr().cast(),
            libc::MAP_SHARED + libc::MAP_FIXED,
        );
        // SAFETY: the range is our own mapping, and stays readable and writable.
        let mapped = unsafe { libc::mmap(start, self.len, READ_WRITE, flags, file.as_raw_fd(), 0) };
        (mapped == start).then_some(())
    }
}

/// A file of zeroes in memory.
pub(crate) fn new_file(name: &CStr, bytes: usize) -> Option<File> {
    // SAFETY: the name ends with a NUL.
    let fd = unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    let file = (fd >= 0).then(|| unsafe { File::from_raw_fd(fd) })?;
    file.set_len(bytes as u64).ok().map(|()| file)
}

/// Undoes [`View::alias_at`](super::View::alias_at): the CPU faults on the range again.
///
/// # Safety
///
/// The caller must own the range, and nothing may use what was there.
pub(crate) unsafe fn unalias(address: u64, len: usize) {
    let (start, flags) = (address as *mut _, ANONYMOUS + libc::MAP_FIXED);
    // SAFETY: the caller owns the range, and nothing uses what was there.
    unsafe { libc::mmap(start, len, libc::PROT_NONE, flags, -1, 0) };
}

impl Drop for Pages {
    fn drop(&mut self) {
        if *self.is_reusable.get_mut()
            && let Some(mut spare) = SPARE.try_lock().filter(|it| it.len() < MAX_SPARE)
        {
            return spare.push(self.start);
        }
        // SAFETY: the mapping is ours, and every `View` of it has gone.
        unsafe { libc::munmap(self.start.0.as_ptr().cast(), self.len) };
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn a_page_that_is_used_again_is_zero_and_is_not_shared() {
        let file = new_file(c"test", 64).unwrap();
        Pages::reusable(64).unwrap().share(&file).unwrap();
        for len in [8, 64, 61, PAGE, PAGE + 1] {
            let pages = Pages::reusable(len).unwrap();
            assert!(pages.words().iter().all(|it| it.swap(!0, Relaxed) == 0));
        }
        let mut bytes = [1; 64];
        file.read_exact_at(&mut bytes, 0).unwrap();
        assert_eq!(bytes, [0; 64]);
    }
}
