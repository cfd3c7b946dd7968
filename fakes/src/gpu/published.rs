//! One GPU context, read from device memory as a kernel would read it.

use ginproof_seams::DevicePtr;

use crate::memory::Memory;

/// The fields of a GPU context. Those that its layout lacks are null or false.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PublishedContext {
    /// Ranks, and so rings.
    pub ranks: u32,
    /// Slots in each ring.
    pub queue_size: u32,
    /// The rings, peer by peer.
    pub rings: DevicePtr,
    /// The produced index of each ring.
    pub produced: DevicePtr,
    /// The consumed index of each ring.
    pub consumed: DevicePtr,
    /// The context's counters.
    pub counters: DevicePtr,
    /// The context's signals.
    pub signals: DevicePtr,
    /// What each signal was at its last reset.
    pub signal_offsets: DevicePtr,
    /// The last get on each ring.
    pub last_issued_get: DevicePtr,
    /// The last flushed get on each ring.
    pub last_visible_get: DevicePtr,
    /// Whether any signal exposes every put already received.
    pub flushes_all_puts_on_any_signal: bool,
}

impl PublishedContext {
    /// Reads element `index` of `array`, as device code compiled for `layout` does.
    #[track_caller]
    pub(super) fn read(memory: &Memory, array: DevicePtr, layout: i32, index: usize) -> Self {
        let stride = match layout {
            1 => 48,
            2 => 72,
            3 => 80,
            _ => panic!("no device code has layout {layout}"),
        };
        let view = memory.device_view(array.offset(index * stride), stride);
        let mut bytes = view
            .unwrap_or_else(|| panic!("context {index} is not in GPU memory"))
            .read();
        bytes.resize(80, 0);
        let field = |offset: usize, size: usize| {
            bytes[offset..offset + size]
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u64::from(byte))
        };
        let pointer = |offset| DevicePtr(field(offset, 8));
        Self {
            ranks: field(0, 4) as u32,
            queue_size: field(4, 4) as u32,
            rings: pointer(8),
            produced: pointer(16),
            consumed: pointer(24),
            counters: pointer(32),
            signals: pointer(40),
            signal_offsets: pointer(48),
            last_issued_get: pointer(56),
            last_visible_get: pointer(64),
            flushes_all_puts_on_any_signal: field(72, 1) != 0,
        }
    }
}
