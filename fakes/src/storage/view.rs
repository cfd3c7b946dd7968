//! Views of fake memory, which any thread may read and write.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::pages::Pages;

const WORD: usize = size_of::<u64>();

/// Some bytes of fake memory. They stay mapped while a view lives, even once freed.
///
/// Every access is a relaxed atomic one to an aligned 64-bit word, so threads may share
/// the bytes. As with DMA, a read during a write can see some new words and some old.
///
/// A real plugin that is given the memory copies it as a NIC would, with no atomics. So a
/// test must not touch bytes that such a plugin is moving on another thread.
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
            len: pages.len(),
            pages: Arc::new(pages),
        }
    }

    pub(crate) fn pages(&self) -> &Arc<Pages> {
        &self.pages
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
        let words =
            &self.pages.words()[self.offset / WORD..(self.offset + self.len).div_ceil(WORD)];
        let mut copy = vec![[0; WORD]; words.len()];
        for (bytes, word) in copy.iter_mut().zip(words) {
            *bytes = word.load(Relaxed).to_ne_bytes();
        }
        let mut bytes = copy.into_flattened();
        bytes.drain(..self.offset % WORD);
        bytes.truncate(self.len);
        bytes
    }

    /// Overwrites the first bytes.
    ///
    /// # Panics
    ///
    /// If `bytes` is longer than the view.
    pub fn write(&self, bytes: &[u8]) {
        let (len, room) = (bytes.len(), self.len);
        assert!(len <= room, "{len} bytes don't fit in {room}");
        let (middle, words) = self.whole_words(len);
        self.patch(0, &bytes[..middle.start]);
        for (word, bytes) in words.iter().zip(bytes[middle.clone()].as_chunks().0) {
            word.store(u64::from_ne_bytes(*bytes), Relaxed);
        }
        self.patch(middle.end, &bytes[middle.end..]);
    }

    /// Sets every byte.
    pub fn fill(&self, byte: u8) {
        let (middle, words) = self.whole_words(self.len);
        let (bytes, value) = ([byte; WORD], u64::from_ne_bytes([byte; WORD]));
        self.patch(0, &bytes[..middle.start]);
        for word in words {
            word.store(value, Relaxed);
        }
        self.patch(middle.end, &bytes[..self.len - middle.end]);
    }

    /// The words that lie wholly in the first `len` bytes, and which bytes those are.
    fn whole_words(&self, len: usize) -> (Range<usize>, &[AtomicU64]) {
        let first = self.offset.div_ceil(WORD);
        let start = (first * WORD - self.offset).min(len);
        let count = (len - start) / WORD;
        (
            start..start + count * WORD,
            &self.pages.words()[first..][..count],
        )
    }

    /// Writes part of one word at `at`. The rest may be another thread's, and is kept.
    fn patch(&self, at: usize, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let at = self.offset + at;
        self.pages.words()[at / WORD].update(Relaxed, Relaxed, |word| {
            let mut word = word.to_ne_bytes();
            word[at % WORD..][..bytes.len()].copy_from_slice(bytes);
            u64::from_ne_bytes(word)
        });
    }

    /// Replaces the pages under a whole view by those of `file`, which must be as long.
    pub(crate) fn share(&self, file: &File) -> Option<()> {
        self.pages.share(file)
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

    /// The bytes as 64-bit words.
    ///
    /// # Panics
    ///
    /// If the view is not aligned for them.
    pub fn u64s(&self) -> &[AtomicU64] {
        self.assert_aligned(WORD);
        &self.pages.words()[self.offset / WORD..][..self.len / WORD]
    }

    /// The bytes as 32-bit words.
    ///
    /// # Safety
    ///
    /// Atomics of different sizes must not race. While one thread uses these, no other
    /// may reach the same 64-bit words through a view's safe methods, unless both only read.
    ///
    /// # Panics
    ///
    /// If the view is not aligned for them.
    pub unsafe fn u32s(&self) -> &[AtomicU32] {
        self.assert_aligned(size_of::<u32>());
        // SAFETY: aligned, and inside a mapping that lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), self.len / size_of::<u32>()) }
    }

    fn assert_aligned(&self, bytes: usize) {
        assert!(
            self.offset.is_multiple_of(bytes),
            "fake memory is not aligned to {bytes} bytes"
        );
    }

    /// Where the CPU has the first byte, for as long as the view lives.
    pub fn as_ptr(&self) -> *mut u8 {
        self.pages.start().0.as_ptr().wrapping_add(self.offset)
    }
}
