//! The one call of ROCr's that users of HIP need: it gives a DMA-BUF with its offset.

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{DmaBufMapping, Feature, Hip, Location};

use super::arguments::{INVALID, Out};
use crate::entry::{Refusal, enter};
use crate::session::Session;

const NAME: &str = "hsa_amd_portable_export_dmabuf";

const SUCCESS: u32 = 0;
const INVALID_ALLOCATION: u32 = 0x1003;
const OUT_OF_RESOURCES: u32 = 0x1008;

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_amd_portable_export_dmabuf(
    start: u64,
    bytes: usize,
    fd: Out<i32>,
    offset: Out<u64>,
) -> u32 {
    let (session, start) = (Session::current(), DevicePtr(start));
    // It knows nothing of VMM memory.
    if session.hip.access(start, Location::Host).is_some() {
        return INVALID_ALLOCATION;
    }
    let last_error = session.hip.replace_last_error(None);
    let code = enter(NAME, &|_| SUCCESS, &|hip| {
        if !hip.current_runtime().has(Feature::DmaBufExport) {
            return Err(Refusal::NotFaked(format!("{NAME} before HIP 7.0")));
        }
        Ok(fd.set(|| {
            let dmabuf = hip.export_dmabuf_with_offset(start, bytes, DmaBufMapping::Default)?;
            offset.set_if_wanted(dmabuf.offset);
            Ok(dmabuf.fd.0)
        })?)
    });
    // It is no call of HIP's, so it leaves HIP's last error alone.
    session.hip.replace_last_error(last_error);
    match code {
        0 => SUCCESS,
        code if code == INVALID.0 => INVALID_ALLOCATION,
        _ => OUT_OF_RESOURCES,
    }
}
