//! Version 2: signals are reset by an offset, and gets are tracked for flushing.

use std::mem::offset_of;

use super::fields::GpuContext;
use super::v1::{self, V1};

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
pub(super) struct V2 {
    v1: V1,
    signal_offsets: u64,
    last_issued_get: u64,
    last_visible_get: u64,
}

const _: () = {
    assert!(size_of::<V2>() == 72);
    assert!(offset_of!(V2, v1) == 0);
    assert!(offset_of!(V2, signal_offsets) == 48);
    assert!(offset_of!(V2, last_issued_get) == 56);
    assert!(offset_of!(V2, last_visible_get) == 64);
};

pub(super) fn write(context: &GpuContext) -> V2 {
    V2 {
        v1: v1::write(context),
        signal_offsets: context.signal_offsets,
        last_issued_get: context.last_issued_get,
        last_visible_get: context.last_visible_get,
    }
}
