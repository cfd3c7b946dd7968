//! One symmetric memory: mapped by the team, and registered with the network (stages 4 to 9).

use std::mem;
use std::sync::Arc;

use ginproof_seams::hip::Vendor;
use ginproof_seams::registry::Registry;
use ginproof_seams::rma::MrFlags;
use ginproof_seams::{DevicePtr, Failed, Owner, PointerType, Region};

use super::directory::{Directory, Link};
use super::flat::{Flat, Slices};
use super::layout::Layout;
use super::network::{Network, Slots};
use super::record::{Part, Record, Shapes};
use crate::alloc::Boxed;
use crate::error::{Attempt, Result, or_warn, require};
use crate::offer::Offer;
use crate::{Communicator, Error};

/// The team's barrier: every rank has imported, so any may release its handles.
const MAPPED: u32 = 0xBEEF;

/// The fields are in the order that they are undone (W12).
pub(super) struct Memory {
    /// For each registered segment.
    pub gin: Vec<Slots>,
    pub rma: Slots,
    link: Option<Link>,
    binding: Option<Owner>,
    pub slices: Slices,
    pub record: Boxed<Record>,
    pub shapes: Shapes,
    team_rank: usize,
    flags: MrFlags,
}

impl Memory {
    /// Takes an offset, and maps each rank of the team there.
    pub fn map(
        comm: &Communicator,
        layout: &Layout,
        flat: &Arc<Flat>,
        record: Boxed<Record>,
        flags: MrFlags,
    ) -> Result<Self> {
        let shapes = record.compare(comm, layout)?;
        let placed = Slices::allocate(flat, shapes.largest_in_team);
        let offered = placed.and_then(|slices| Ok((slices, offers(comm, &record, shapes)?)));
        let (mut slices, own) = comm.agree(offered)?;
        let all = comm.gather(layout.team.clone(), &own)?;
        let mut ranks = all.iter().enumerate();
        comm.agree(ranks.try_for_each(|(team_rank, offers)| {
            map_slice(comm, layout, &record, &mut slices, team_rank, offers)
        }))?;
        comm.barrier(layout.team.clone(), MAPPED)?;
        Ok(Self {
            gin: Vec::new(),
            rma: Slots::default(),
            link: None,
            binding: None,
            slices,
            record,
            shapes,
            team_rank: layout.team_rank,
            flags,
        })
    }

    /// The address by which the network knows the memory (W2).
    pub fn primary(&self) -> DevicePtr {
        self.record.base.unwrap_or(self.own_slice())
    }

    fn own_slice(&self) -> DevicePtr {
        self.slices.of(self.team_rank)
    }

    pub fn bind(&mut self, registry: &Arc<dyn Registry>) -> Result<()> {
        let (registry, slice) = (Arc::clone(registry), self.own_slice());
        let bound = registry.bind(slice, self.record.bytes);
        bound.trying_to("bind to the multicast teams")?;
        let unbind = move || registry.unbind(slice).map_err(Failed::to("unbind memory"));
        self.binding = Some(Owner::new(unbind));
        Ok(())
    }

    /// This has to come before any registration, for a plugin may look the memory up (W5).
    pub fn link(&mut self, directory: &Directory, serial: u64) {
        let parts = self
            .record
            .parts
            .iter()
            .map(|part| (part.offset, part.bytes));
        self.link = Some(directory.link(serial, self.primary(), self.own_slice(), parts));
    }

    pub fn register_gin(
        &mut self,
        comm: &Communicator,
        layout: &Layout,
        gin: &Network,
    ) -> Result<()> {
        self.check_gin(comm, layout, gin)?;
        let vendor = comm.process.runtime().vendor;
        for part in &self.record.parts {
            let mut slots = Slots::default();
            let registered = gin.register(comm, self.region(part, vendor), self.flags, &mut slots);
            self.gin.push(slots);
            registered?;
        }
        Ok(())
    }

    /// An offset must fall in the same segment on every rank (W7, W8, W10).
    fn check_gin(&self, comm: &Communicator, layout: &Layout, gin: &Network) -> Result<()> {
        let shapes = self.shapes;
        if !shapes.any_on_host {
            let complaint = "GIN takes several segments only if one is in host memory";
            return require(shapes.most_parts == 1, Error::Usage(complaint));
        }
        let unlike = Error::Usage("with host segments, GIN needs the same segments on every rank");
        require(shapes.fewest_parts == shapes.most_parts, unlike)?;
        let sizes: Vec<_> = self
            .record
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

    /// One-sided calls from the host know nothing of segments.
    pub fn register_rma(&mut self, comm: &Communicator, rma: &Network) -> Result<()> {
        if self.shapes.most_parts != 1 {
            return Ok(());
        }
        let region = self.region(&self.record.parts[0], comm.process.runtime().vendor);
        rma.register(comm, region, self.flags, &mut self.rma)
    }

    /// HIP exports a DMA-BUF for a host segment as it does for any other (W9).
    fn region(&self, part: &Part, vendor: Vendor) -> Region {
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

    fn close_all(&mut self, registered: Vec<Slots>) -> Result<()> {
        let mut result = Ok(());
        for slots in registered {
            result = result.and(slots.close());
        }
        // The user's memory is the user's to keep. Ours has only this mapping.
        if result.is_err() && self.record.base.is_none() {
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
fn offers(comm: &Communicator, record: &Record, shapes: Shapes) -> Result<Vec<u8>> {
    let mut encoded = Vec::new();
    for part in &record.parts {
        let (range, about) = ((DevicePtr(part.offset as u64), part.bytes), part.properties);
        let offer = comm.offer(range, part.handle.get(), about.location, about.handle_type)?;
        encoded.extend(offer.encode());
    }
    encoded.resize(shapes.most_parts * Offer::BYTES, 0);
    Ok(encoded)
}

/// An offer's address is where its segment starts in the memory.
fn map_slice(
    comm: &Communicator,
    layout: &Layout,
    record: &Record,
    slices: &mut Slices,
    team_rank: usize,
    offers: &[u8],
) -> Result<()> {
    let offers = Offer::decode_all(offers).take_while(|offer| offer.bytes != 0);
    for (index, offer) in offers.enumerate() {
        let stands_in = |own: &&Part| {
            let is_alike = own.on_host() && offer.on_host() && own.bytes == offer.bytes;
            offer.rank == comm.rank || (layout.reuses_host_handles && is_alike)
        };
        let imported;
        let handle = match record.parts.get(index).filter(stands_in) {
            Some(own) => &own.handle,
            None => {
                imported = comm.accept(&offer)?;
                &imported
            }
        };
        slices.map(
            team_rank,
            offer.address.0 as usize,
            offer.bytes,
            handle.get(),
        )?;
    }
    Ok(())
}
