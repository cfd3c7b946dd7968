//! What kernels read: each window's descriptor and segments, and the table of windows
//! (stage 10). `docs/memory.md` has the layouts.

use std::collections::BTreeSet;
use std::ops::Range;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Location, Stream};

use super::layout::{Layout, STRIDE_UNIT};
use super::memory::Memory;
use super::network::{MAX_CONNECTIONS, Registrations};
use super::physical::WINDOW_UNIT;
use crate::communicator::to_bytes;
use crate::error::{Result, or_warn};
use crate::{Communicator, ShadowPool};

const DESCRIPTOR_BYTES: usize = 88;
const SEGMENT_BYTES: usize = 48;
const ENTRY_BYTES: usize = 24;
const BLOCK_ENTRIES: usize = 32;
/// The entries, and then the address of the next block.
const NEXT_BLOCK_AT: usize = BLOCK_ENTRIES * ENTRY_BYTES;
const BLOCK_BYTES: usize = NEXT_BLOCK_AT + size_of::<u64>();

/// One window's objects on the device, as far as they have been made.
#[derive(Default)]
pub(super) struct DeviceObjects {
    pub descriptor: DevicePtr,
    segments: DevicePtr,
    entry: Option<usize>,
}

pub(super) struct DeviceTable {
    comm: Communicator,
    layout: Layout,
    pool: ShadowPool,
    blocks: Vec<DevicePtr>,
    free_entries: BTreeSet<usize>,
}

impl DeviceTable {
    pub fn new(comm: &Communicator, layout: &Layout) -> Self {
        Self {
            comm: comm.clone(),
            layout: layout.clone(),
            pool: ShadowPool::new(&comm.process),
            blocks: Vec::new(),
            free_entries: BTreeSet::new(),
        }
    }

    pub fn first_block(&self) -> DevicePtr {
        self.blocks.first().copied().unwrap_or_default()
    }

    /// After a failure, `objects` has what [`DeviceTable::remove`] must undo.
    pub fn add(
        &mut self,
        objects: &mut DeviceObjects,
        memory: &Memory,
        range: &Range<DevicePtr>,
        stream: Stream,
    ) -> Result<()> {
        objects.descriptor = self.pool.alloc(DESCRIPTOR_BYTES, stream)?;
        let segment_bytes = memory.physical.parts.len() * SEGMENT_BYTES;
        objects.segments = self.pool.alloc(segment_bytes, stream)?;
        self.describe(objects, memory, range, stream)?;
        if self.free_entries.is_empty() {
            self.add_block(stream)?;
        }
        objects.entry = self.free_entries.pop_first();
        let words = [
            range.start.0,
            range.end.0 - range.start.0,
            objects.descriptor.0,
        ];
        self.write_entry(objects, words, stream)
    }

    /// Writes every byte of the descriptor and the segments, because a reused slot holds old data.
    pub fn describe(
        &mut self,
        objects: &DeviceObjects,
        memory: &Memory,
        range: &Range<DevicePtr>,
        stream: Stream,
    ) -> Result<()> {
        let mut segments = Vec::new();
        for (index, part) in memory.physical.parts.iter().enumerate() {
            segments.extend(handles(memory.gin.get(index)));
            segments.extend([part.bytes as u64, location_type(part.properties.location)]);
        }
        let segments = to_bytes(&segments);
        self.pool.write(objects.segments, 0, &segments, stream)?;

        let in_memory = (range.start.0 - memory.primary().0) as usize;
        let small = [
            self.layout.team_rank,
            self.comm.rank as usize,
            self.layout.stride / STRIDE_UNIT,
            (memory.slices.offset + in_memory) / WINDOW_UNIT,
            in_memory / WINDOW_UNIT,
            0,
        ];
        let mut descriptor = to_bytes(&[0, memory.slices.of(0).offset(in_memory).0]);
        descriptor.extend(small.iter().flat_map(|&field| (field as u32).to_le_bytes()));
        descriptor.extend(to_bytes(&handles(memory.gin.first())));
        // Until GIN is active, the memory counts as one segment (W6).
        descriptor.extend(to_bytes(&[
            objects.segments.0,
            memory.gin.len().max(1) as u64,
        ]));
        self.pool.write(objects.descriptor, 0, &descriptor, stream)
    }

    /// Goes on after a failure, and returns the first. It waits for `stream`.
    pub fn remove(&mut self, objects: &DeviceObjects, stream: Stream) -> Result<()> {
        self.free_entries.extend(objects.entry);
        self.write_entry(objects, [0; 3], stream)
            .and(self.pool.free(objects.segments, stream))
            .and(self.pool.free(objects.descriptor, stream))
            .and(self.comm.process.wait_for(stream))
    }

    pub fn clear(&mut self) -> Result<()> {
        self.blocks.clear();
        self.free_entries.clear();
        self.pool.clear(Stream::NULL)
    }

    fn write_entry(
        &mut self,
        objects: &DeviceObjects,
        words: [u64; 3],
        stream: Stream,
    ) -> Result<()> {
        objects.entry.map_or(Ok(()), |entry| {
            let (block, at) = (entry / BLOCK_ENTRIES, entry % BLOCK_ENTRIES * ENTRY_BYTES);
            self.pool
                .write(self.blocks[block], at, &to_bytes(&words), stream)
        })
    }

    /// A block is chained only once it is known to be empty, and then stays.
    fn add_block(&mut self, stream: Stream) -> Result<()> {
        let (pool, process) = (&mut self.pool, &self.comm.process);
        let block = pool.alloc(BLOCK_BYTES, stream)?;
        let chained = pool
            .write(block, 0, &[0; BLOCK_BYTES], stream)
            .and_then(|()| {
                process.wait_for(stream)?;
                let link = |&last| pool.write(last, NEXT_BLOCK_AT, &block.0.to_le_bytes(), stream);
                self.blocks.last().map_or(Ok(()), link)
            });
        chained.inspect_err(|_| {
            or_warn(pool.free(block, stream));
        })?;
        let first = self.blocks.len() * BLOCK_ENTRIES;
        self.free_entries.extend((first..).take(BLOCK_ENTRIES));
        self.blocks.push(block);
        Ok(())
    }
}

fn handles(registrations: Option<&Registrations>) -> Vec<u64> {
    let handles = registrations
        .map(Registrations::handles)
        .unwrap_or_default();
    let padded = handles
        .iter()
        .map(|handle| handle.0)
        .chain(std::iter::repeat(0));
    padded.take(MAX_CONNECTIONS).collect()
}

/// A `hipMemLocationType`, which CUDA numbers alike.
fn location_type(location: Location) -> u64 {
    match location {
        Location::Device(_) => 1,
        Location::Host => 2,
        Location::HostNuma(_) => 3,
    }
}
