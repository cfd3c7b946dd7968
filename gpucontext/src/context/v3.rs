//! Version 3: kernels learn whether any signal flushes every put.

use std::mem::offset_of;

use super::fields::GpuContext;
use super::v2::{self, V2};

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
pub(super) struct V3 {
    v2: V2,
    flushes_all_puts_on_any_signal: bool,
    padding: [u8; 7],
}

const _: () = {
    assert!(size_of::<V3>() == 80);
    assert!(offset_of!(V3, v2) == 0);
    assert!(offset_of!(V3, flushes_all_puts_on_any_signal) == 72);
};

pub(super) fn write(context: &GpuContext) -> V3 {
    V3 {
        v2: v2::write(context),
        flushes_all_puts_on_any_signal: context.flushes_all_puts_on_any_signal,
        padding: [0; 7],
    }
}
