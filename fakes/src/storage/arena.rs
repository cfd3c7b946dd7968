//! GPU addresses. They are unique in the process, and the CPU faults if it uses one.

use std::collections::BTreeMap;
use std::ops::Range;

use super::pages::Pages;

/// Many small ranges share a chunk, since a process may have only 65,000 mappings.
const CHUNK: usize = 4 << 30;

/// Lies between ranges, so that running off the end of one doesn't land in the next.
const GAP: usize = 4096;

/// Hands out each address once, so that a stale pointer is never a valid one.
#[derive(Default)]
pub(crate) struct Arena {
    chunks: BTreeMap<u64, Pages>,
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
        if let Some((&chunk, pages)) = self.chunks.range(..=start).next_back()
            && pages.len() > CHUNK
        {
            self.chunks.remove(&chunk);
        }
    }

    /// Whether `address` is one of ours, in use or not.
    pub fn contains(&self, address: u64) -> bool {
        let chunk = self.chunks.range(..=address).next_back();
        chunk.is_some_and(|(start, pages)| address - start < pages.len() as u64)
    }

    fn add_chunk(&mut self, bytes: usize) -> Option<u64> {
        let pages = Pages::reserve(bytes)?;
        let start = pages.start().address();
        self.chunks.insert(start, pages);
        Some(start)
    }
}
