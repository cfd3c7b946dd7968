//! A fake NIC's access to registered memory, on either side of the bus.

use std::ptr;
use std::sync::Arc;

use ginproof_seams::os::Fd;
use ginproof_seams::{DevicePtr, PointerType, Region};

use super::blocks::Memory;
use crate::show::name_of;
use crate::storage::{Backing, View};
use crate::{Finding, Show};

/// What a NIC reaches through one registration.
#[derive(Clone)]
pub(crate) struct DmaTarget {
    pub region: Region,
    /// An object, and the offset in it. With these a NIC takes no notice of the address.
    dmabuf: Option<(Arc<Backing>, usize)>,
}

impl DmaTarget {
    pub fn by_address(region: Region) -> Self {
        let dmabuf = None;
        Self { region, dmabuf }
    }

    fn holds(&self, offset: u64, size: usize) -> Option<()> {
        (offset.checked_add(size as u64)? <= self.region.size() as u64).then_some(())
    }
}

impl Memory {
    /// What a NIC reaches when it is told that `region` lies `offset` bytes into `fd`. A
    /// wrong offset is a finding, and as on a real NIC the bytes then go to the wrong place.
    ///
    /// `None`, with a finding, where the kernel would refuse.
    pub(crate) fn dmabuf_target(&self, region: Region, fd: Fd, offset: u64) -> Option<DmaTarget> {
        let ledger = self.world.ledger();
        let report = |problem: &str| {
            let (name, fd) = (name_of(ledger, region.address()), fd.show(ledger));
            let message = format!("{name} was registered at offset {offset} of {fd}, {problem}");
            ledger.report(Finding::misuse(message));
        };
        let Some(backing) = self.os.backing_of(fd) else {
            report("which is no DMA-BUF");
            return None;
        };
        if offset.saturating_add(region.size() as u64) > backing.len() as u64 {
            report("and runs past its end");
            return None;
        }
        let offset = offset as usize;
        let is_there = |index: usize| {
            let intended = self.device_view(DevicePtr(region.address()).offset(index), 1);
            let found = backing
                .views(offset + index, 1)
                .and_then(|mut views| views.pop());
            intended
                .zip(found)
                .is_some_and(|(intended, (_, found))| intended.as_ptr() == found.as_ptr())
        };
        if region.size() != 0 && !(is_there(0) && is_there(region.size() - 1)) {
            report("where other memory lies");
        }
        let dmabuf = Some((backing, offset));
        Some(DmaTarget { region, dmabuf })
    }

    /// The bytes at `offset` in `target`, which must be registered. `None` if they
    /// are not all inside it.
    pub(crate) fn dma_read(&self, target: &DmaTarget, offset: u64, size: usize) -> Option<Vec<u8>> {
        target.holds(offset, size)?;
        if let Some((backing, start)) = &target.dmabuf {
            return backing.read(start + offset as usize, size);
        }
        match self.addressed(target.region, offset, size)? {
            Addressed::Fake(view) => Some(view.read()),
            Addressed::Foreign(source) => {
                let mut bytes = vec![0; size];
                // SAFETY: `Region` promises that the range is readable while it is registered.
                unsafe { ptr::copy_nonoverlapping(source, bytes.as_mut_ptr(), size) };
                Some(bytes)
            }
        }
    }

    /// Writes `bytes` at `offset` in `target`, on the same terms.
    pub(crate) fn dma_write(&self, target: &DmaTarget, offset: u64, bytes: &[u8]) -> Option<()> {
        target.holds(offset, bytes.len())?;
        if let Some((backing, start)) = &target.dmabuf {
            return backing.write(start + offset as usize, bytes);
        }
        match self.addressed(target.region, offset, bytes.len())? {
            Addressed::Fake(view) => view.write(bytes),
            // SAFETY: `Region` promises that the range is writable while it is registered.
            Addressed::Foreign(to) => unsafe { to.copy_from(bytes.as_ptr(), bytes.len()) },
        }
        Some(())
    }

    fn addressed(&self, region: Region, offset: u64, size: usize) -> Option<Addressed> {
        let address = region.address() + offset;
        if region.pointer_type() != PointerType::HOST {
            return self
                .device_view(DevicePtr(address), size)
                .map(Addressed::Fake);
        }
        let foreign = Addressed::Foreign(ptr::with_exposed_provenance_mut(address as usize));
        Some(
            self.block_view(address, size)
                .map_or(foreign, Addressed::Fake),
        )
    }
}

enum Addressed {
    /// Safe code may hold a view of it too, so the access has to be atomic.
    Fake(View),
    /// Host memory that no fake allocated. The maker of the `Region` vouches for it.
    Foreign(*mut u8),
}
