//! A fake NIC's access to registered memory, on either side of the bus.

use std::ptr;

use ginproof_seams::{DevicePtr, PointerType, Region};

use super::Memory;

impl Memory {
    /// The bytes at `offset` in `region`, which must be registered. `None` if they
    /// are not all inside it.
    pub(crate) fn dma_read(&self, region: Region, offset: u64, size: usize) -> Option<Vec<u8>> {
        let address = inside(region, offset, size)?;
        if region.pointer_type() != PointerType::HOST {
            return Some(self.device_view(DevicePtr(address), size)?.read());
        }
        let (source, mut bytes) = (
            ptr::with_exposed_provenance(address as usize),
            vec![0; size],
        );
        // SAFETY: `Region` promises that the range is readable while it is registered.
        unsafe { ptr::copy_nonoverlapping(source, bytes.as_mut_ptr(), size) };
        Some(bytes)
    }

    /// Writes `bytes` at `offset` in `region`, on the same terms.
    pub(crate) fn dma_write(&self, region: Region, offset: u64, bytes: &[u8]) -> Option<()> {
        let address = inside(region, offset, bytes.len())?;
        if region.pointer_type() == PointerType::HOST {
            let destination = ptr::with_exposed_provenance_mut(address as usize);
            // SAFETY: `Region` promises that the range is writable while it is registered.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), destination, bytes.len()) };
        } else {
            self.device_view(DevicePtr(address), bytes.len())?
                .write(bytes);
        }
        Some(())
    }
}

fn inside(region: Region, offset: u64, size: usize) -> Option<u64> {
    (offset.checked_add(size as u64)? <= region.size() as u64).then(|| region.address() + offset)
}
