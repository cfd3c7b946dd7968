//! The offset allocator: NCCL's `ncclSpace` (S1 to S6).

use std::collections::BTreeMap;

use crate::Error;
use crate::error::Result;

/// Which offsets are in use, for memory that can't hold its allocator's state.
///
/// Allocations have no identity: any run of used offsets may be freed.
///
/// ```
/// # use ginproof_memory::Space;
/// let mut space = Space::default();
/// assert_eq!(space.alloc(100, 15, 1), Ok(0));
/// assert_eq!(space.alloc(100, 4, 8), Ok(16));
/// assert_eq!(space.free(5, 5), Ok(()));
/// assert_eq!(space.boundaries(), [5, 10, 15, 16, 20]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Space {
    /// The end of each used range, by its start. None is empty, and no two touch.
    used: BTreeMap<u64, u64>,
}

impl Space {
    /// The lowest multiple of `alignment` at which `size` offsets are free. `limit` bounds
    /// only the gap after the last used range. Padding stays free (B9).
    pub fn alloc(&mut self, limit: u64, size: u64, alignment: u64) -> Result<u64> {
        let starts = std::iter::once(&0).chain(self.used.values());
        let ends = self.used.keys().chain(std::iter::once(&limit));
        // With offset 0 in use there is no gap before the first range, not even an empty one.
        let mut gaps = starts.zip(ends).skip(self.used.contains_key(&0).into());
        let fit = gaps.find_map(|(start, &end)| {
            let offset = start.checked_next_multiple_of(alignment)?;
            (offset.checked_add(size)? <= end).then_some(offset)
        });
        let offset = fit.ok_or(Error::NoRoom { size, limit })?;
        let end = offset + size;
        let end = self.used.remove(&end).unwrap_or(end);
        match self.used.range_mut(..offset).next_back() {
            Some((_, before)) if *before == offset => *before = end,
            _ => self.mark(offset, end),
        }
        Ok(offset)
    }

    /// Frees `size` offsets from `offset`, which must all be in use.
    pub fn free(&mut self, offset: u64, size: u64) -> Result<()> {
        let holding = self.used.range(..=offset).next_back();
        let holding = holding.filter(|&(_, &end)| offset < end && size <= end - offset);
        let (&start, &end) = holding.ok_or(Error::NotInUse { offset, size })?;
        if size != 0 {
            self.used.remove(&start);
            self.mark(start, offset);
            self.mark(offset + size, end);
        }
        Ok(())
    }

    /// Where used ranges start and end, ascending, without 0.
    pub fn boundaries(&self) -> Vec<u64> {
        let both = self.used.iter().flat_map(|(&start, &end)| [start, end]);
        both.filter(|&boundary| boundary != 0).collect()
    }

    /// Whether no offset is in use.
    pub fn is_empty(&self) -> bool {
        self.used.is_empty()
    }

    fn mark(&mut self, start: u64, end: u64) {
        if start != end {
            self.used.insert(start, end);
        }
    }
}
