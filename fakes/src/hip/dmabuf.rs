//! DMA-BUF export. CUDA's descriptor is the range that was asked for, and HIP's is the
//! whole backing object.

use std::sync::Arc;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{DmaBufMapping, Feature, HipError};
use ginproof_seams::os::Fd;

use super::support::require;
use super::{ExportDmaBuf, FakeHip};
use crate::storage::Backing;

impl FakeHip {
    pub(super) fn on_export_dmabuf(&self, call: ExportDmaBuf) -> Result<Fd, HipError> {
        let runtime = self.current_runtime();
        if !runtime.dmabuf_export || !runtime.has(Feature::DmaBufExport) {
            self.misuse("this runtime has no DMA-BUF export".to_owned());
            return Err(HipError::NOT_SUPPORTED);
        }
        require(call.bytes > 0)?;
        let backing = if self.is_cuda() {
            self.cuda_range(call.start, call.bytes)?
        } else {
            require(call.mapping == DmaBufMapping::Default || runtime.has(Feature::PcieDmaBuf))?;
            let range = self.range_of(call.start.0);
            require(
                range.is_some_and(|it| !it.place.is_on_host()) || runtime.has(Feature::HostDmaBuf),
            )?;
            // HIP checks the size only for a block.
            require(self.is_mapped(call.start) || self.in_one_piece(call.start, call.bytes))?;
            self.backing_at(call.start)?.0
        };
        let fd = self.os.open_dmabuf(backing);
        fd.ok_or(HipError::OUT_OF_MEMORY)
    }

    /// Where an export of this range would have its first byte.
    pub(super) fn dmabuf_offset(&self, start: DevicePtr, bytes: usize) -> Result<u64, HipError> {
        if self.is_cuda() {
            return Ok(0);
        }
        require(self.in_one_piece(start, bytes))?;
        Ok(self.backing_at(start)?.1 as u64)
    }

    fn cuda_range(&self, start: DevicePtr, bytes: usize) -> Result<Arc<Backing>, HipError> {
        require((start.0 as usize | bytes).is_multiple_of(self.os.current_page_size()))?;
        // The last page of a block may end after the block does.
        let rest = || self.rest(start).filter(|_| self.in_one_piece(start, bytes));
        let extent = self.memory.extent(start.0, bytes);
        let extent = extent.or_else(|| self.memory.extent(start.0, rest()?));
        Ok(Backing::of(extent.ok_or(HipError::INVALID_VALUE)?, bytes))
    }

    fn backing_at(&self, address: DevicePtr) -> Result<(Arc<Backing>, usize), HipError> {
        let found = self.memory.backing_at(address.0);
        found.ok_or(HipError::INVALID_VALUE)
    }

    fn is_mapped(&self, address: DevicePtr) -> bool {
        self.state.lock().mappings.holding(address.0).is_some()
    }

    /// Whether the range lies in the pages of one block or mapping.
    fn in_one_piece(&self, start: DevicePtr, bytes: usize) -> bool {
        let (start_at, page) = (start.0 as usize, self.os.current_page_size());
        self.rest(start)
            .is_some_and(|rest| bytes <= (start_at + rest).next_multiple_of(page) - start_at)
    }

    /// The bytes from `address` to the end of its block or mapping.
    fn rest(&self, address: DevicePtr) -> Option<usize> {
        Some(self.range_of(address.0)?.rest(address.0))
    }
}
