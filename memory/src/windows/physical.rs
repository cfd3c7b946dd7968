//! The physical segments of one memory, and how the ranks' memories compare (stages 2, 3).

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{AllocationProperties, Granularity, Handle, Location};

use super::layout::Layout;
use crate::error::{Result, require, round_up};
use crate::heap::Boxed;
use crate::resource::Owned;
use crate::{Communicator, Error};

/// A descriptor counts a window's place in its memory in these.
pub(super) const WINDOW_UNIT: usize = 4096;

pub(super) struct PhysicalMemory {
    /// Where the user has the memory, unless it is our own.
    pub base: Option<DevicePtr>,
    pub bytes: usize,
    pub parts: Vec<PhysicalSegment>,
}

/// One segment.
pub(super) struct PhysicalSegment {
    /// Where it starts in the memory.
    pub offset: usize,
    pub bytes: usize,
    pub properties: AllocationProperties,
    pub handle: Owned<Handle>,
}

impl PhysicalSegment {
    pub fn on_host(&self) -> bool {
        !matches!(self.properties.location, Location::Device(_))
    }
}

/// What every rank knows about the memories of all.
#[derive(Clone, Copy)]
pub(super) struct Summary {
    pub fewest_parts: usize,
    pub most_parts: usize,
    pub any_on_host: bool,
    pub largest_in_team: u64,
}

impl PhysicalMemory {
    /// The whole segments under the user's buffer (W1).
    pub fn under(
        comm: &Communicator,
        layout: &Layout,
        start: DevicePtr,
        bytes: usize,
    ) -> Result<Boxed<Self>> {
        let process = &comm.process;
        let span = process.span(start, bytes)?;
        let base = span.start();
        let offset_of = |address: DevicePtr| (address.0 - base.0) as usize;
        let is_aligned = offset_of(start).is_multiple_of(WINDOW_UNIT);
        let message = "a window must start a multiple of 4096 bytes into its memory";
        require(is_aligned, Error::Argument(message))?;
        let mut parts = Vec::new();
        for segment in span.segments() {
            let handle = process.retain(segment.start)?;
            let part = PhysicalSegment {
                offset: offset_of(segment.start),
                bytes: segment.bytes,
                properties: process.properties_of(handle.get())?,
                handle,
            };
            let message = "a segment is in host memory, and NCCL_ELASTIC_BUFFER_REGISTER is 0";
            require(
                layout.host_segments || !part.on_host(),
                Error::Argument(message),
            )?;
            parts.push(part);
        }
        let (base, bytes) = (Some(base), span.bytes());
        process.boxed(Self { base, bytes, parts })
    }

    /// New memory, which is mapped nowhere yet.
    pub fn create(comm: &Communicator, bytes: usize) -> Result<Boxed<Self>> {
        let process = &comm.process;
        let properties = process.device_memory(comm.own_peer().device, process.handle_type());
        let granularity = process.granularity(properties, Granularity::Recommended)?;
        let bytes = round_up(bytes, granularity)?;
        let parts = vec![PhysicalSegment {
            offset: 0,
            bytes,
            properties,
            handle: process.create(bytes, properties)?,
        }];
        let base = None;
        process.boxed(Self { base, bytes, parts })
    }

    pub fn compare(&self, comm: &Communicator, layout: &Layout) -> Result<Summary> {
        let on_host = self.parts.iter().any(PhysicalSegment::on_host);
        let own = [self.parts.len() as u64, on_host.into(), self.bytes as u64];
        let all = comm.gather_words(comm.world(), &own)?;
        let counts = || all.iter().map(|shape| shape[0] as usize);
        let sizes = layout.team.clone().map(|rank| all[rank as usize][2]);
        Ok(Summary {
            fewest_parts: counts().fold(usize::MAX, usize::min),
            most_parts: counts().fold(0, usize::max), // ginproof: skip no memory is empty
            any_on_host: all.iter().any(|shape| shape[1] == 1),
            largest_in_team: sizes.fold(0, u64::max), // ginproof: skip no memory is empty
        })
    }
}
