//! The kernel's side of a context, without the fake GPU's checks, which would be the
//! slowest part of a threaded run.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use ginproof_fakes::Rig;
use ginproof_fakes::gpu::Gpu;
use ginproof_fakes::memory::View;
use ginproof_seams::DevicePtr;

/// What a plugin with a `maxRecvs` of 1 gets.
pub const QUEUE_SIZE: usize = 32;
pub const SLOT_WORDS: usize = 16;

/// Peer 0's entry in an array of indices.
pub fn first_index(indices: &View) -> &AtomicU32 {
    // SAFETY: the kernel and every proxy use the indices only as 32-bit words.
    unsafe { &indices.u32s()[0] }
}

/// Posts to peer 0.
pub struct Kernel {
    pub rings: View,
    pub consumed: View,
    pub counter: View,
    produced: u32,
}

impl Kernel {
    pub fn attach(rig: &Rig, contexts: DevicePtr) -> Self {
        let published = *Gpu::attach(rig, contexts, 3, 0).published();
        assert_eq!(published.queue_size as usize, QUEUE_SIZE);
        let view = |start, bytes| {
            rig.memory()
                .device_view(start, bytes)
                .expect("it is mapped")
        };
        let ranks = published.ranks as usize;
        Self {
            rings: view(published.rings, ranks * QUEUE_SIZE * SLOT_WORDS * 8),
            consumed: view(published.consumed, ranks * 4),
            counter: view(published.counters, 8),
            produced: 0,
        }
    }

    /// Posts each descriptor, waiting for a credit where it must.
    pub fn post<'a>(&mut self, descriptors: impl Iterator<Item = &'a Vec<u64>>) {
        let (ring, consumed) = (self.rings.u64s(), first_index(&self.consumed));
        // Device code also looks at the real index only when its copy shows a full ring.
        let mut known = consumed.load(Acquire);
        for words in descriptors {
            let is_full = |known| self.produced.wrapping_sub(known) as usize == QUEUE_SIZE;
            if is_full(known) {
                spin_until(|| {
                    known = consumed.load(Acquire);
                    !is_full(known)
                });
            }
            let slot = &ring[self.produced as usize % QUEUE_SIZE * SLOT_WORDS..];
            for (word, &value) in slot.iter().zip(words) {
                word.store(value, Release);
            }
            self.produced = self.produced.wrapping_add(1);
        }
    }

    /// Every descriptor has a counter, so a proxy that skipped work would show here.
    pub fn assert_all_done(&self) {
        assert_eq!(first_index(&self.consumed).load(Acquire), self.produced);
        assert_eq!(
            self.counter.u64s()[0].load(Acquire),
            u64::from(self.produced)
        );
    }
}

/// Spins, but lets the other thread in if the scheduler has put both on one core.
pub fn spin_until(mut is_done: impl FnMut() -> bool) {
    while !(0..10_000).any(|_| is_done()) {
        std::thread::yield_now();
    }
}
