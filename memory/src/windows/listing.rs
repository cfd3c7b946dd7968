//! What kernels read: each window's descriptor and segments, and the table of windows
//! (stage 10). `docs/memory.md` has the layouts.

use std::collections::BTreeSet;
use std::ops::Range;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Location, Stream};

use super::layout::{Layout, STRIDE_UNIT};
use super::memory::Memory;
use super::network::{MAX_CONNECTIONS, Slots};
use super::record::WINDOW_UNIT;
use crate::communicator::to_bytes;
use crate::error::{Result, or_warn};
use crate::{Communicator, ShadowPool};

const DESCRIPTOR_BYTES: usize = 88;
const SEGMENT_BYTES: usize = 48;
const ENTRY_BYTES: usize = 24;
const BLOCK_ENTRIES: usize = 32;
/// The entries, and then the address of the next block.
const LINK_AT: usize = BLOCK_ENTRIES * ENTRY_BYTES;
const BLOCK_BYTES: usize = LINK_AT + size_of::<u64>();

/// One window's objects on the device, as far as they have been made.
#[derive(Default)]
pub(super) struct Listing {
    pub descriptor: DevicePtr,
    segments: DevicePtr,
    entry: Option<usize>,
}

pub(super) struct Listings {
    comm: Communicator,
    layout: Layout,
    pool: ShadowPool,
    blocks: Vec<DevicePtr>,
    free_entries: BTreeSet<usize>,
}

impl Listings {
    pub fn open(comm: &Communicator, layout: &Layout) -> Self {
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

    /// After a failure, `listing` has what [`Listings::remove`] must undo.
    pub fn add(
        &mut self,
        listing: &mut Listing,
        memory: &Memory,
        range: &Range<DevicePtr>,
        stream: Stream,
    ) -> Result<()> {
        listing.descriptor = self.pool.alloc(DESCRIPTOR_BYTES, stream)?;
        let segment_bytes = memory.record.parts.len() * SEGMENT_BYTES;
        listing.segments = self.pool.alloc(segment_bytes, stream)?;
        self.describe(listing, memory, range, stream)?;
        if self.free_entries.is_empty() {
            self.add_block(stream)?;
        }
        listing.entry = self.free_entries.pop_first();
        let words = [
            range.start.0,
            range.end.0 - range.start.0,
            listing.descriptor.0,
        ];
        self.write_entry(listing, words, stream)
    }

    /// Writes every byte of the descriptor and the segments, for their slots may be used ones.
    pub fn describe(
        &mut self,
        listing: &Listing,
        memory: &Memory,
        range: &Range<DevicePtr>,
        stream: Stream,
    ) -> Result<()> {
        let mut segments = Vec::new();
        for (index, part) in memory.record.parts.iter().enumerate() {
            segments.extend(handles(memory.gin.get(index)));
            segments.extend([part.bytes as u64, location_type(part.properties.location)]);
        }
        let segments = to_bytes(&segments);
        self.pool.write(listing.segments, 0, &segments, stream)?;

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
            listing.segments.0,
            memory.gin.len().max(1) as u64,
        ]));
        self.pool.write(listing.descriptor, 0, &descriptor, stream)
    }

    /// Goes on after a failure, and returns the first. It waits for `stream`.
    pub fn remove(&mut self, listing: &Listing, stream: Stream) -> Result<()> {
        self.free_entries.extend(listing.entry);
        self.write_entry(listing, [0; 3], stream)
            .and(self.pool.free(listing.segments, stream))
            .and(self.pool.free(listing.descriptor, stream))
            .and(self.comm.process.wait_for(stream))
    }

    pub fn clear(&mut self) -> Result<()> {
        self.blocks.clear();
        self.free_entries.clear();
        self.pool.clear(Stream::NULL)
    }

    fn write_entry(&mut self, listing: &Listing, words: [u64; 3], stream: Stream) -> Result<()> {
        listing.entry.map_or(Ok(()), |entry| {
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
                let link = |&last| pool.write(last, LINK_AT, &block.0.to_le_bytes(), stream);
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

fn handles(slots: Option<&Slots>) -> Vec<u64> {
    let handles = slots.map(Slots::handles).unwrap_or_default();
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
