//! GPU addresses. They are unique in the process, and the CPU faults if it uses one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::pages::Pages;

/// Many small ranges share a chunk, since a process may have only 65,000 mappings.
const CHUNK: usize = 4 << 30;

/// Lies between ranges, so that running off the end of one doesn't land in the next.
const GAP: usize = 4096;

/// Hands out each address once, so that a stale pointer is never a valid one.
#[derive(Default)]
pub(crate) struct Arena {
    chunks: BTreeMap<u64, Arc<Pages>>,
    unused: Range<u64>,
}

impl Arena {
    /// The start of `bytes` new addresses. `alignment` must be a power of two.
    pub fn take(&mut self, bytes: usize, alignment: usize) -> Option<u64> {
        let alignment = alignment.max(GAP);
        let needed = bytes.checked_add(alignment)?.checked_add(GAP)?;
        if needed > CHUNK {
            return Some(self.add_chunk(needed)?.next_multiple_of(alignment as u64));
        }
        if self.unused.end - self.unused.start < needed as u64 {
            let start = self.add_chunk(CHUNK)?;
            self.unused = start..start + CHUNK as u64;
        }
        let start = self.unused.start.next_multiple_of(alignment as u64);
        self.unused.start = start + (bytes + GAP) as u64;
        Some(start)
    }

    /// Lets go of a range that has a chunk to itself: a few dozen of the largest would
    /// use up the address space.
    pub fn give_back(&mut self, start: u64) {
        if let Some(pages) = self.chunk_of(start).filter(|pages| pages.len() > CHUNK) {
            self.chunks.remove(&pages.start().address());
        }
    }

    /// Whether `address` is one of ours, in use or not.
    pub fn contains(&self, address: u64) -> bool {
        self.chunk_of(address).is_some()
    }

    pub fn chunk_of(&self, address: u64) -> Option<&Arc<Pages>> {
        let (start, pages) = self.chunks.range(..=address).next_back()?;
        (address - start < pages.len() as u64).then_some(pages)
    }

    /// Takes over addresses that were a block's, so that nothing else gets them.
    pub fn keep(&mut self, pages: &Arc<Pages>) {
        self.chunks
            .insert(pages.start().address(), Arc::clone(pages));
    }

    fn add_chunk(&mut self, bytes: usize) -> Option<u64> {
        let pages = Pages::reserve(bytes)?;
        let start = pages.start().address();
        self.chunks.insert(start, Arc::new(pages));
        Some(start)
    }
}
