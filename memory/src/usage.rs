//! How much is allocated on each device (A21).

use std::collections::BTreeMap;

use parking_lot::Mutex;

const COUNTED_DEVICES: i32 = 128;

/// What is allocated on one device. A free counts against the device that is current,
/// so a figure can be negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Live blocks.
    pub blocks: i64,
    /// Their bytes; for VMM, as rounded up.
    pub bytes: i64,
}

#[derive(Default)]
pub(crate) struct UsageCounter(Mutex<BTreeMap<i32, Usage>>);

impl UsageCounter {
    pub fn of(&self, device: i32) -> Usage {
        self.0.lock().get(&device).copied().unwrap_or_default()
    }

    pub fn count(&self, device: i32, bytes: usize) {
        self.add(device, 1, bytes);
    }

    pub fn uncount(&self, device: i32, bytes: usize) {
        self.add(device, -1, bytes);
    }

    fn add(&self, device: i32, blocks: i64, bytes: usize) {
        if device < COUNTED_DEVICES {
            let mut devices = self.0.lock();
            let usage = devices.entry(device).or_default();
            usage.blocks += blocks;
            usage.bytes += blocks * bytes as i64;
        }
    }
}
