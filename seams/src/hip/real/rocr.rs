//! Where a range lies in its DMA-BUF. HIP drops that offset, so we ask ROCr, the runtime
//! beneath it.

use libloading::os::unix::{Library, RTLD_NOW};

use super::RealHip;
use crate::DevicePtr;
use crate::hip::{DmaBuf, DmaBufMapping, Hip, HipError};
use crate::os::{Fd, Os, System};

const FILE: &str = "libhsa-runtime64.so.1";
const EXPORT: &str = "hsa_amd_portable_export_dmabuf";

const SUCCESS: u32 = 0;
/// `HSA_STATUS_ERROR_INVALID_ALLOCATION`: no block of ROCr's has the address.
const NO_BLOCK: u32 = 0x1003;

type Export = extern "C" fn(start: u64, bytes: usize, fd: &mut i32, offset: &mut u64) -> u32;

impl RealHip {
    pub(super) fn export_through_rocr(
        &self,
        start: DevicePtr,
        bytes: usize,
        mapping: DmaBufMapping,
    ) -> Result<DmaBuf, HipError> {
        let (base, size) = self.address_range(start)?;
        // The next mapping is another object, which this descriptor would not hold.
        let room = (base.0 + size as u64).next_multiple_of(System.page_size() as u64) - start.0;
        if !(1..=room).contains(&(bytes as u64)) || mapping != DmaBufMapping::Default {
            return Err(HipError::INVALID_VALUE);
        }
        let export = self.rocr_export().ok_or(HipError::NOT_SUPPORTED)?;
        let (mut fd, mut base_offset) = (-1, 0);
        let (fd, base_offset) = match export(base.0, size, &mut fd, &mut base_offset) {
            SUCCESS => (Fd(fd), base_offset),
            // It is VMM memory. HIP exports that only by the first address of a mapping,
            // and a mapping begins where its object does.
            NO_BLOCK => (self.export_dmabuf(base, size, mapping)?, 0),
            _ => return Err(HipError::INVALID_VALUE),
        };
        let offset = base_offset + (start.0 - base.0);
        Ok(DmaBuf { fd, offset })
    }

    /// HIP is either linked with ROCr, or has loaded it by its first call.
    fn rocr_export(&self) -> Option<Export> {
        // SAFETY: the symbol has this type, and HIP keeps ROCr loaded for good.
        let find = |library: &Library| unsafe { library.get(EXPORT) }.ok().map(|found| *found);
        // SAFETY: this opens only what is loaded already, so no code runs.
        let loaded = || unsafe { Library::open(Some(FILE), RTLD_NOW | libc::RTLD_NOLOAD) }.ok();
        find(self.library).or_else(|| find(&loaded()?))
    }
}
