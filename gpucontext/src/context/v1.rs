//! Version 1: the rings, their indices, counters and signals.

use std::mem::offset_of;

use super::fields::GpuContext;

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
pub(super) struct V1 {
    ranks: i32,
    queue_size: u32,
    rings: u64,
    produced: u64,
    consumed: u64,
    counters: u64,
    signals: u64,
}

const _: () = {
    assert!(size_of::<V1>() == 48);
    assert!(offset_of!(V1, ranks) == 0);
    assert!(offset_of!(V1, queue_size) == 4);
    assert!(offset_of!(V1, rings) == 8);
    assert!(offset_of!(V1, produced) == 16);
    assert!(offset_of!(V1, consumed) == 24);
    assert!(offset_of!(V1, counters) == 32);
    assert!(offset_of!(V1, signals) == 40);
};

pub(super) fn write(context: &GpuContext) -> V1 {
    V1 {
        ranks: context.ranks,
        queue_size: context.queue_size,
        rings: context.rings,
        produced: context.produced,
        consumed: context.consumed,
        counters: context.counters,
        signals: context.signals,
    }
}
