//! One symmetric memory: mapped by the team, and registered with the network (stages 4 to 9).

use std::mem;
use std::sync::Arc;

use ginproof_seams::hip::Vendor;
use ginproof_seams::registry::Registry;
use ginproof_seams::rma::MrFlags;
use ginproof_seams::{DevicePtr, Failed, Owner, PointerType, Region};

use super::directory::{Directory, DirectoryEntry};
use super::flat::{FlatRange, Slices};
use super::layout::Layout;
use super::network::{Network, Registrations};
use super::physical::{PhysicalMemory, PhysicalSegment, Summary};
use crate::error::{Attempt, Result, or_warn, require};
use crate::export::ExportDescriptor;
use crate::heap::Boxed;
use crate::{Communicator, Error};

/// The tag of the barrier after which the whole team has imported, so that any rank may release
/// its handles.
const MAPPED_TAG: u32 = 0xBEEF;

/// The fields are in the order that they are undone (W12).
pub(super) struct Memory {
    /// For each registered segment.
    pub gin: Vec<Registrations>,
    pub rma: Registrations,
    entry: Option<DirectoryEntry>,
    binding: Option<Owner>,
    pub slices: Slices,
    pub physical: Boxed<PhysicalMemory>,
    pub summary: Summary,
    team_rank: usize,
    flags: MrFlags,
}

impl Memory {
    /// Takes an offset, and maps each rank of the team there.
    pub fn map(
        comm: &Communicator,
        layout: &Layout,
        flat: &Arc<FlatRange>,
        physical: Boxed<PhysicalMemory>,
        flags: MrFlags,
    ) -> Result<Self> {
        let summary = physical.compare(comm, layout)?;
        let placed = Slices::allocate(flat, summary.largest_in_team);
        let exported =
            placed.and_then(|slices| Ok((slices, encode_exports(comm, &physical, summary)?)));
        let (mut slices, own) = comm.agree(exported)?;
        let all = comm.gather(layout.team.clone(), &own)?;
        let mut ranks = all.iter().enumerate();
        comm.agree(ranks.try_for_each(|(team_rank, exports)| {
            map_slice(comm, layout, &physical, &mut slices, team_rank, exports)
        }))?;
        comm.barrier(layout.team.clone(), MAPPED_TAG)?;
        Ok(Self {
            gin: Vec::new(),
            rma: Registrations::default(),
            entry: None,
            binding: None,
            slices,
            physical,
            summary,
            team_rank: layout.team_rank,
            flags,
        })
    }

    /// The address by which the network knows the memory (W2).
    pub fn primary(&self) -> DevicePtr {
        self.physical.base.unwrap_or(self.own_slice())
    }

    fn own_slice(&self) -> DevicePtr {
        self.slices.of(self.team_rank)
    }

    pub fn bind(&mut self, registry: &Arc<dyn Registry>) -> Result<()> {
        let (registry, slice) = (Arc::clone(registry), self.own_slice());
        let bound = registry.bind(slice, self.physical.bytes);
        bound.trying_to("bind to the multicast teams")?;
        let unbind = move || registry.unbind(slice).map_err(Failed::to("unbind memory"));
        self.binding = Some(Owner::new(unbind));
        Ok(())
    }

    /// This has to come before any registration, for a plugin may look the memory up (W5).
    pub fn enter(&mut self, directory: &Directory, serial: u64) {
        let parts = self
            .physical
            .parts
            .iter()
            .map(|part| (part.offset, part.bytes));
        self.entry = Some(directory.enter(serial, self.primary(), self.own_slice(), parts));
    }

    pub fn register_gin(
        &mut self,
        comm: &Communicator,
        layout: &Layout,
        gin: &Network,
    ) -> Result<()> {
        self.check_gin(comm, layout, gin)?;
        let vendor = comm.process.runtime().vendor;
        for part in &self.physical.parts {
            let mut registrations = Registrations::default();
            let registered = gin.register(
                comm,
                self.region(part, vendor),
                self.flags,
                &mut registrations,
            );
            self.gin.push(registrations);
            registered?;
        }
        Ok(())
    }

    /// An offset must fall in the same segment on every rank (W7, W8, W10).
    fn check_gin(&self, comm: &Communicator, layout: &Layout, gin: &Network) -> Result<()> {
        let summary = self.summary;
        if !summary.any_on_host {
            let message = "GIN takes several segments only if one is in host memory";
            return require(summary.most_parts == 1, Error::Usage(message));
        }
        let unlike = Error::Usage("with host segments, GIN needs the same segments on every rank");
        require(summary.fewest_parts == summary.most_parts, unlike)?;
        let sizes: Vec<_> = self
            .physical
            .parts
            .iter()
            .map(|part| part.bytes as u64)
            .collect();
        let all = comm.gather_words(comm.world(), &sizes)?;
        require(all.iter().all(|theirs| *theirs == sizes), unlike)?;
        let disabled = Error::Usage("host segments need DMA-BUF, and NCCL_DMABUF_ENABLE is 0");
        let lacking = Error::Argument("host segments need DMA-BUF, which a connection lacks");
        let has_dmabuf = gin.backend.iter().all(|backend| backend.dmabuf);
        comm.agree(require(layout.dmabuf, disabled).and(require(has_dmabuf, lacking)))
    }

    /// One-sided calls from the host support only memory of one segment.
    pub fn register_rma(&mut self, comm: &Communicator, rma: &Network) -> Result<()> {
        if self.summary.most_parts != 1 {
            return Ok(());
        }
        let region = self.region(&self.physical.parts[0], comm.process.runtime().vendor);
        rma.register(comm, region, self.flags, &mut self.rma)
    }

    /// HIP exports a DMA-BUF for a host segment as it does for any other (W9).
    fn region(&self, part: &PhysicalSegment, vendor: Vendor) -> Region {
        let pointer_type = if part.on_host() && vendor == Vendor::Cuda {
            PointerType::HOST
        } else {
            PointerType::DEVICE
        };
        let start = self.primary().offset(part.offset);
        // SAFETY: the segment is under a region that the user vouched for, or is our own.
        unsafe { Region::new(start.0, part.bytes, pointer_type) }
    }

    pub fn deregister_gin(&mut self) -> Result<()> {
        let registered = mem::take(&mut self.gin);
        self.close_all(registered)
    }

    /// Ends every registration. The rest goes on drop, where failures are only logged (W16).
    pub fn deregister(&mut self) -> Result<()> {
        let rma = mem::take(&mut self.rma);
        self.deregister_gin().and(self.close_all(vec![rma]))
    }

    fn close_all(&mut self, registered: Vec<Registrations>) -> Result<()> {
        let mut result = Ok(());
        for registrations in registered {
            result = result.and(registrations.close());
        }
        // A NIC may still write to the memory. If it is ours, only this mapping keeps it alive.
        if result.is_err() && self.physical.base.is_none() {
            self.slices.abandon(self.team_rank);
        }
        result
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        or_warn(self.deregister());
    }
}

/// Our segments, padded with empty ones so that every rank brings as many bytes.
fn encode_exports(
    comm: &Communicator,
    physical: &PhysicalMemory,
    summary: Summary,
) -> Result<Vec<u8>> {
    let mut encoded = Vec::new();
    for part in &physical.parts {
        let (range, about) = ((DevicePtr(part.offset as u64), part.bytes), part.properties);
        let export = comm.export(range, part.handle.get(), about.location, about.handle_type)?;
        encoded.extend(export.encode());
    }
    encoded.resize(summary.most_parts * ExportDescriptor::BYTES, 0);
    Ok(encoded)
}

/// Maps the segments of one rank. The address of each export is its offset in the memory.
fn map_slice(
    comm: &Communicator,
    layout: &Layout,
    physical: &PhysicalMemory,
    slices: &mut Slices,
    team_rank: usize,
    exports: &[u8],
) -> Result<()> {
    let exports = ExportDescriptor::decode_all(exports).take_while(|export| export.bytes != 0);
    for (index, export) in exports.enumerate() {
        let stands_in = |own: &&PhysicalSegment| {
            let is_alike = own.on_host() && export.on_host() && own.bytes == export.bytes;
            export.rank == comm.rank || (layout.reuses_host_handles && is_alike)
        };
        let imported;
        let handle = match physical.parts.get(index).filter(stands_in) {
            Some(own) => &own.handle,
            None => {
                imported = comm.import(&export)?;
                &imported
            }
        };
        slices.map(
            team_rank,
            export.address.0 as usize,
            export.bytes,
            handle.get(),
        )?;
    }
    Ok(())
}
