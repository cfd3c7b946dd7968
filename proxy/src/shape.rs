//! The sizes of a set of contexts, checked before anything is acquired.

use std::ops::RangeInclusive;

use ginproof_gpucontext::Layout;
use ginproof_seams::gin::Config;

use crate::Error;
use crate::ring::QueueSize;
use crate::settings::Settings;

const CONTEXTS: RangeInclusive<i32> = 1..=65_536;
/// As many as a descriptor's 24 bits can name.
const SIGNALS: RangeInclusive<i32> = 0..=0x100_0000;
/// As many as a descriptor's 23 bits can name.
const COUNTERS: RangeInclusive<i32> = 0..=0x80_0000;
/// 64 GiB of rings.
const MAX_SLOTS: u128 = 0x2000_0000;

/// Within these limits no product of the counts overflows, even in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub layout: Layout,
    pub contexts: usize,
    pub ranks: usize,
    pub queue_size: QueueSize,
    /// How many of a ring's descriptors may be with the plugin.
    pub max_in_flight: QueueSize,
    /// In each context.
    pub signals: usize,
    /// In each context.
    pub counters: usize,
}

impl Shape {
    pub fn check(
        config: &Config,
        ranks: usize,
        settings: Settings,
        max_recvs: i32,
    ) -> Result<Self, Error> {
        let max_in_flight = settings.queue_size(max_recvs)?;
        let contexts = count("contexts", config.contexts, CONTEXTS)?;
        let rings = contexts as u64 * ranks as u64;
        let queue_size = settings.ring_slots(max_in_flight, rings);
        let slots = u128::from(rings) * u128::from(queue_size);
        let checked = |size| {
            let size = QueueSize::checked(size).filter(|_| slots <= MAX_SLOTS);
            size.ok_or(Error::Slots {
                slots,
                max: MAX_SLOTS,
            })
        };
        Ok(Self {
            layout: Layout::from_version(config.layout)?,
            contexts,
            ranks,
            queue_size: checked(queue_size)?,
            max_in_flight: checked(max_in_flight)?,
            signals: count("signals", config.signals, SIGNALS)?,
            counters: count("counters", config.counters, COUNTERS)?,
        })
    }

    /// The slots of one context's rings.
    pub fn slots(self) -> usize {
        self.ranks * self.queue_size.slots()
    }
}

fn count(what: &'static str, count: i32, range: RangeInclusive<i32>) -> Result<usize, Error> {
    if range.contains(&count) {
        Ok(count as usize)
    } else {
        Err(Error::Count {
            what,
            count,
            min: *range.start(),
            max: *range.end(),
        })
    }
}
