//! Finding room for the ranges of one round, none of which may overlap.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;

use crate::plugin::random::program::Placement;

/// The bytes that are taken, for each rank and area.
#[derive(Default)]
pub struct Space(BTreeMap<(u32, usize), Vec<Range<usize>>>);

impl Space {
    /// Takes `size` bytes at `offset` of a rank's window, if they are there and free.
    pub fn take(&mut self, rank: u32, window: Placement, offset: usize, size: usize) -> bool {
        let wanted = window.start + offset..window.start + offset + size;
        let taken = self.0.entry((rank, window.area)).or_default();
        let overlaps = |range: &Range<usize>| range.start < wanted.end && wanted.start < range.end;
        let is_free = offset + size <= window.size && (size == 0 || !taken.iter().any(overlaps));
        taken.extend((is_free && size > 0).then_some(wanted));
        is_free
    }

    pub fn give_back(&mut self, rank: u32, window: Placement, offset: usize, size: usize) {
        let range = window.start + offset..window.start + offset + size;
        let taken = self.0.entry((rank, window.area)).or_default();
        taken.retain(|other| *other != range);
    }

    /// Just after some range that is taken, so that large ranges leave no wide gaps.
    pub fn after_any(&self, rng: &mut Rng, rank: u32, window: Placement) -> usize {
        let taken = self.0.get(&(rank, window.area));
        let end = taken.and_then(|taken| taken.iter().map(|range| range.end).max());
        end.unwrap_or(0).saturating_sub(window.start) + rng.usize(..5000)
    }
}

/// Where to try `size` bytes in a window: often at an end or on a boundary, and else anywhere.
pub fn any_offset(rng: &mut Rng, window: Placement, size: usize) -> usize {
    let last = window.size.saturating_sub(size);
    let anywhere = rng.usize(..=last);
    let unit = [4, 8, 16, 64, 4096][rng.usize(..5)];
    match rng.u8(..10) {
        0 | 1 => 0,
        2 | 3 => last,
        4 => anywhere / unit * unit,
        5 | 6 => ((window.start + anywhere) / unit * unit).saturating_sub(window.start),
        _ => anywhere,
    }
}
