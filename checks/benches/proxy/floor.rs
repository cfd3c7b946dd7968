//! The least that any proxy must do: notice a descriptor, call the plugin, clear the slot,
//! test the request, and count it. It decodes nothing and checks nothing.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ginproof_fakes::memory::View;
use ginproof_gpucontext::slot;
use ginproof_seams::abi::tables::{Table, V17};

use crate::kernel::{Kernel, QUEUE_SIZE, SLOT_WORDS, first_index};

/// Serves peer 0, and only looks at the other rings.
pub struct Floor {
    plugin: Table<V17>,
    rings: View,
    consumed: View,
    counter: View,
    /// By slot; null once it is done.
    requests: [*mut c_void; QUEUE_SIZE],
    oldest: usize,
    next: usize,
}

impl Floor {
    pub fn over(kernel: &Kernel, plugin: Table<V17>) -> Self {
        Self {
            plugin,
            rings: kernel.rings.clone(),
            consumed: kernel.consumed.clone(),
            counter: kernel.counter.clone(),
            requests: [null_mut(); QUEUE_SIZE],
            oldest: 0,
            next: 0,
        }
    }

    pub fn tick(&mut self) {
        let (Some(put), Some(test), Some(progress)) =
            (self.plugin.iput, self.plugin.test, self.plugin.rma_progress)
        else {
            panic!("the plugin lacks a call");
        };
        let (rings, counter, none) = (self.rings.u64s(), &self.counter.u64s()[0], null_mut());

        // This plugin finishes its requests in order.
        let before = self.oldest;
        for index in before..self.next {
            let mut done = 0;
            // SAFETY: the null plugin reads no handle, and writes only the output.
            unsafe { test(none, self.requests[index % QUEUE_SIZE], &mut done) };
            if done != 0 {
                counter.store(counter.load(Relaxed) + 1, Release);
                self.oldest += 1;
            }
        }
        if self.oldest != before {
            first_index(&self.consumed).store(self.oldest as u32, Release);
        }

        while self.next - self.oldest < QUEUE_SIZE {
            let index = self.next % QUEUE_SIZE;
            let words = &rings[index * SLOT_WORDS..][..SLOT_WORDS];
            let is_short = slot::is_short(words[0].load(Acquire));
            // Our kernel writes in order, so the last word stands for all.
            if words[if is_short { 7 } else { 15 }].load(Acquire) == 0 {
                break;
            }
            words[..8].iter().for_each(|word| word.store(0, Relaxed));
            if !is_short {
                words[8..].iter().for_each(|word| word.store(0, Relaxed));
            }
            // SAFETY: as above.
            unsafe {
                put(
                    none,
                    0,
                    0,
                    none,
                    8,
                    0,
                    none,
                    0,
                    0,
                    &mut self.requests[index],
                )
            };
            self.next += 1;
        }
        for head in rings.iter().step_by(QUEUE_SIZE * SLOT_WORDS).skip(1) {
            assert_eq!(head.load(Acquire), 0);
        }
        // SAFETY: as above.
        unsafe { progress(none) };
    }
}
