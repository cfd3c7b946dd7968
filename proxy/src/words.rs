//! The proxy's view of memory that it shares with a GPU or a NIC.

use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ginproof_seams::HostPtr;

/// An integer that others may write at any time.
///
/// # Safety
///
/// It must be made of atomic integers, and aligned to at most 8 bytes.
pub(crate) unsafe trait Word: Sync {}

// SAFETY: it is one.
unsafe impl Word for AtomicU32 {}
// SAFETY: it is one.
unsafe impl Word for AtomicU64 {}
// SAFETY: its elements are.
unsafe impl<T: Word, const N: usize> Word for [T; N] {}

/// A slice of shared words, without the lifetime that would make a context, which
/// holds both the views and their memory, refer to itself.
pub(crate) struct Words<T>(NonNull<[T]>);

// SAFETY: this is a shared reference to atomics in all but name.
unsafe impl<T: Word> Send for Words<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Word> Sync for Words<T> {}

impl<T: Word> Words<T> {
    /// # Safety
    ///
    /// `start` must be an aligned, initialised block of `len` words, and neither
    /// this view nor a part of it may be read or written once the block is freed.
    pub unsafe fn at(start: HostPtr, len: usize) -> Self {
        Self(NonNull::slice_from_raw_parts(start.0.cast(), len))
    }

    pub fn empty() -> Self {
        Self(NonNull::from_ref(&[]))
    }

    /// Part number `index`, when the view is cut into parts of `len` words.
    pub fn part(&self, index: usize, len: usize) -> Self {
        self.slice(index * len, len)
    }

    pub fn slice(&self, first: usize, len: usize) -> Self {
        Self(NonNull::from(&self[first..][..len]))
    }
}

impl<T: Word> Deref for Words<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `at` was promised that the block is live whenever a view is used.
        unsafe { self.0.as_ref() }
    }
}
