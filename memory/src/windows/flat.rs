//! The flat range, in which each rank of the team has a stride of addresses.

use std::sync::Arc;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Granularity, Handle, Location};
use parking_lot::Mutex;

use super::layout::Layout;
use crate::error::{Result, or_warn};
use crate::resource::{Extent, Owned};
use crate::{Allocators, Communicator, Space};

/// It is freed by [`FlatRange::free`], once every [`Slices`] has gone.
pub(super) struct FlatRange {
    process: Allocators,
    device: i32,
    pub start: DevicePtr,
    bytes: usize,
    stride: usize,
    granularity: usize,
    pub space: Mutex<Space>,
}

impl FlatRange {
    pub fn reserve(comm: &Communicator, layout: &Layout) -> Result<Arc<Self>> {
        let (process, device) = (comm.process.clone(), comm.own_peer().device);
        let properties = process.device_memory(device, process.handle_type());
        let granularity = process.granularity(properties, Granularity::Recommended)?;
        let (start, bytes) = process
            .reserve(layout.flat_bytes, granularity)?
            .into_inner();
        Ok(Arc::new(Self {
            process,
            device,
            start,
            bytes,
            stride: layout.stride,
            granularity,
            space: Mutex::default(),
        }))
    }

    /// The range is leaked if an offset is still in use, because something is still mapped there.
    pub fn free(&self) -> Result<()> {
        let process = &self.process;
        if !self.space.lock().is_empty() || process.is_exiting() || process.keeps_flat_range() {
            return Ok(());
        }
        process.free_addresses((self.start, self.bytes))
    }
}

/// One offset in every stride, and what is mapped there.
pub(super) struct Slices {
    flat: Arc<FlatRange>,
    pub offset: usize,
    bytes: u64,
    /// Each mapping, with the team rank that owns its memory.
    mappings: Vec<(usize, Owned<Extent>)>,
    /// Whether something stays mapped, so that the offset can't be used again.
    stuck: bool,
}

impl Slices {
    pub fn allocate(flat: &Arc<FlatRange>, bytes: u64) -> Result<Self> {
        let (limit, alignment) = (flat.stride as u64, flat.granularity as u64);
        let offset = flat.space.lock().alloc(limit, bytes, alignment)? as usize;
        Ok(Self {
            flat: Arc::clone(flat),
            offset,
            bytes,
            mappings: Vec::new(),
            stuck: false,
        })
    }

    pub fn of(&self, team_rank: usize) -> DevicePtr {
        let stride = self.flat.start.offset(team_rank * self.flat.stride);
        stride.offset(self.offset)
    }

    pub fn map(&mut self, team_rank: usize, at: usize, bytes: usize, handle: Handle) -> Result<()> {
        let (process, start) = (&self.flat.process, self.of(team_rank).offset(at));
        process.map(start, bytes, handle)?;
        let mapping = process.own((start, bytes), Allocators::unmap);
        self.mappings.push((team_rank, mapping));
        process.grant(start, bytes, Location::Device(self.flat.device))
    }

    /// Leaves one slice mapped for good, because a NIC may still write to it.
    pub fn abandon(&mut self, team_rank: usize) {
        for (_, mapping) in self.mappings.extract_if(.., |(of, _)| *of == team_rank) {
            mapping.into_inner();
        }
        self.stuck = true;
    }
}

impl Drop for Slices {
    fn drop(&mut self) {
        for (_, mapping) in self.mappings.drain(..) {
            self.stuck |= or_warn(mapping.close()).is_none();
        }
        if !self.stuck {
            or_warn(self.flat.space.lock().free(self.offset as u64, self.bytes));
        }
    }
}
