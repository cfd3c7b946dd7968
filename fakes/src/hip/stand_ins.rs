//! Lets the CPU reach device memory while host code stands in for a kernel.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::FakeHip;
use super::state::State;
use crate::storage::{Pages, Physical, unalias};

/// How many stand-ins that are running can reach each range, by its start.
pub(super) type Reached = Arc<Mutex<BTreeMap<u64, usize>>>;

/// The device memory that was live when a kernel was launched.
pub(super) struct DeviceMemory {
    /// With the part of the arena that each lies in, which must stay ours.
    ranges: Vec<(u64, usize, Arc<Physical>, Arc<Pages>)>,
    reached: Reached,
}

impl FakeHip {
    /// How many kernels were launched with no code to stand in for them.
    pub fn empty_launches(&self) -> usize {
        self.state.lock().empty_launches
    }

    pub(super) fn device_memory(&self, state: &State) -> DeviceMemory {
        let blocks = state.blocks.iter();
        let blocks =
            blocks.filter_map(|(&start, it)| Some((start, it.bytes, it.physical.clone()?)));
        let mapped = state.mappings.mapped.iter();
        let mapped = mapped.filter(|(_, it)| it.has_a_device() && !it.is_mapped_on_host());
        let mapped =
            mapped.map(|(&start, it)| (start, it.bytes, state.handles.physical(it.handle)));
        // What lies outside the arena is in reach already.
        let ranges = blocks.chain(mapped).filter_map(|(start, bytes, physical)| {
            Some((start, bytes, physical, state.arena.chunk_of(start)?.clone()))
        });
        DeviceMemory {
            ranges: ranges.collect(),
            reached: Arc::clone(&state.reached),
        }
    }
}

impl DeviceMemory {
    /// A range that the system won't map stays out of reach, and the stand-in faults on it.
    pub fn in_reach(self, stand_in: impl FnOnce()) {
        for (start, bytes, physical, _) in &self.ranges {
            let mut reached = self.reached.lock();
            let count = reached.entry(*start).or_default();
            *count += 1;
            if let Some(pages) = physical.shared().filter(|_| *count == 1) {
                // SAFETY: the range is in our arena, and the CPU could not use it before.
                pages
                    .part(0, *bytes)
                    .map(|it| unsafe { it.alias_at(*start) });
            }
        }
        stand_in();
        for (start, bytes, ..) in &self.ranges {
            let mut reached = self.reached.lock();
            reached.entry(*start).and_modify(|count| *count -= 1);
            if reached[start] == 0 {
                reached.remove(start);
                // SAFETY: the range is in our arena, and no stand-in is running on it.
                unsafe { unalias(*start, *bytes) };
            }
        }
    }
}
