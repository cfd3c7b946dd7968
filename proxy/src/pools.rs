//! Which memory a set of contexts has, and what a kernel is told of it (P4).

use std::sync::atomic::AtomicU64;

use ginproof_gpucontext::{GpuContext, Layout};
use ginproof_seams::DevicePtr;
use ginproof_seams::rma::{CollProperties, Mr, MrFlags, Rma};

use crate::Error;
use crate::channel::{Channel, PeerMemory, Targets, WORD_BYTES};
use crate::resources::{Resources, Shared};
use crate::ring::Ring;
use crate::shape::Shape;

/// The blocks of which each context has a part.
pub(crate) struct Pools {
    shape: Shape,
    counters: Shared<AtomicU64>,
    signals: DevicePtr,
    signal_offsets: DevicePtr,
    signal_window: Option<Mr>,
}

impl Pools {
    pub fn acquire<R: Rma + ?Sized + 'static>(
        resources: &mut Resources<R>,
        shape: Shape,
    ) -> Result<Self, Error> {
        let mut pools = Self {
            shape,
            counters: Shared::none(),
            signals: DevicePtr::NULL,
            signal_offsets: DevicePtr::NULL,
            signal_window: None,
        };
        if shape.counters != 0 {
            pools.counters = resources.cpu_writable(shape.contexts * shape.counters)?;
        }
        if shape.signals != 0 {
            let bytes = shape.contexts * shape.signals * WORD_BYTES;
            // Kernels of layout 1 reset a signal by writing it; later ones move its offset.
            let signal_never_reset = shape.layout != Layout::V1;
            let flags = MrFlags::NONE
                .force_strong_order(true)
                .signal_never_reset(signal_never_reset);
            let (signals, window) = resources.registered_device(bytes, flags)?;
            (pools.signals, pools.signal_window) = (signals, Some(window));
            pools.signal_offsets = resources.device(bytes)?;
        }
        Ok(pools)
    }

    /// Context number `index`: the proxy's side of it, and the kernel's.
    pub fn channel<R: Rma + ?Sized + 'static>(
        &self,
        resources: &mut Resources<R>,
        index: usize,
        first_index: u32,
        guarantees: CollProperties,
    ) -> Result<(Channel, GpuContext), Error> {
        let Shape {
            ranks,
            queue_size,
            max_in_flight,
            signals,
            counters,
            ..
        } = self.shape;
        let slots = resources.pinned(self.shape.slots())?;
        let consumed = resources.cpu_writable(ranks)?;
        let (staging, staging_window) = resources.registered_heap(self.shape.slots())?;
        let index_bytes = ranks * size_of::<u32>();
        // A null pool stays null, because its part is empty.
        let part = |pool: DevicePtr, words: usize| pool.offset(index * words * WORD_BYTES).0;
        let published = GpuContext {
            ranks: ranks as i32,
            queue_size: queue_size.slots() as u32,
            rings: slots.device.0,
            // Device code caches the consumed indices behind the produced ones.
            produced: resources.device(2 * index_bytes)?.0,
            consumed: consumed.device.0,
            counters: part(self.counters.device, counters),
            signals: part(self.signals, signals),
            signal_offsets: part(self.signal_offsets, signals),
            last_issued_get: resources.device(index_bytes)?.0,
            last_visible_get: resources.device(index_bytes)?.0,
            flushes_all_puts_on_any_signal: guarantees.flushes_all_puts_on_any_signal,
        };
        let ring = |peer| {
            let slots = slots.host.part(peer, queue_size.slots());
            let memory = PeerMemory {
                slots,
                consumed: consumed.host.part(peer, 1),
                fence: resources.fence(),
            };
            Ring::new(first_index, queue_size, max_in_flight, memory)
        };
        let targets = Targets {
            context: index as u32,
            counters: self.counters.host.part(index, counters),
            fence: resources.fence(),
            signals,
            signal_window: self.signal_window,
            staging,
            staging_window,
            queue_size: queue_size.slots(),
        };
        let rings = (0..ranks).map(ring).collect();
        Ok((Channel::new(slots.host, rings, targets), published))
    }
}
