//! The fake GPU: the kernel's side of a context, one step at a time.
//!
//! It knows only what a kernel knows. It finds its rings through the published
//! context bytes, and an address that a GPU couldn't reach fails the test.
//!
//! ```
//! use ginproof_fakes::Rig;
//! use ginproof_fakes::gpu::{Gpu, put};
//! use ginproof_seams::DevicePtr;
//!
//! // What a proxy publishes for one rank and a ring of one slot, in layout 1.
//! let rig = Rig::new();
//! let memory = rig.device_buffer("context", 256);
//! let start = memory.region().address();
//! let fields = [1 | 1 << 32, start + 128, start + 64, start + 68];
//! memory.write(fields.map(u64::to_le_bytes).as_flattened());
//!
//! let gpu = Gpu::attach(&rig, DevicePtr(start), 1, 0);
//! gpu.post(0, put(8).signal_inc(3));
//! assert_eq!((gpu.produced(0), gpu.consumed(0)), (1, 0));
//! assert!(!gpu.try_post(0, put(8)));
//! ```

mod descriptor;
mod published;
mod slots;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use ginproof_seams::DevicePtr;

pub use descriptor::{
    DESTINATION, Gfd, SOURCE, flush, get, put, put_inline, va_signal_add, va_signal_inc,
};
pub use published::PublishedContext;
pub use slots::Slots;

use crate::Rig;
use crate::memory::{Memory, View};

/// The kernel's side of one context. Any number of threads may post through it.
#[derive(Clone)]
pub struct Gpu {
    memory: Arc<Memory>,
    published: PublishedContext,
    slots: Slots,
    rings: View,
    produced: View,
    consumed: View,
}

impl Gpu {
    /// Finds context `index` of the array `contexts`, with the stride of `layout`.
    #[track_caller]
    pub fn attach(rig: &Rig, contexts: DevicePtr, layout: i32, index: usize) -> Self {
        Self::attach_with(rig, contexts, layout, index, Slots::Versioned)
    }

    /// As [`Gpu::attach`], for the device code of a release with those `slots`.
    #[track_caller]
    pub fn attach_with(
        rig: &Rig,
        contexts: DevicePtr,
        layout: i32,
        index: usize,
        slots: Slots,
    ) -> Self {
        let memory = rig.memory();
        let published = PublishedContext::read(&memory, contexts, layout, index);
        let ranks = published.ranks as usize;
        let ring_bytes = ranks * published.queue_size as usize * slots.words() * 8;
        Self {
            rings: view_of(&memory, "rings", published.rings, ring_bytes),
            produced: view_of(&memory, "produced indices", published.produced, ranks * 4),
            consumed: view_of(&memory, "consumed indices", published.consumed, ranks * 4),
            published,
            slots,
            memory,
        }
    }

    /// What the context's bytes say.
    pub fn published(&self) -> &PublishedContext {
        &self.published
    }

    /// How it lays out a descriptor.
    pub fn slots(&self) -> Slots {
        self.slots
    }

    /// Starts every ring at `index`, to match a proxy that was told the same.
    pub fn start_at(&self, index: u32) {
        for word in indices(&self.produced)
            .iter()
            .chain(indices(&self.consumed))
        {
            word.store(index, Relaxed);
        }
    }

    /// Posts a whole descriptor to `peer`.
    ///
    /// # Panics
    ///
    /// If the ring is full, where a kernel would wait.
    #[track_caller]
    pub fn post(&self, peer: u32, descriptor: Gfd) {
        self.begin(peer, descriptor).finish();
    }

    /// Posts a whole descriptor unless the ring is full, and says whether it did.
    pub fn try_post(&self, peer: u32, descriptor: Gfd) -> bool {
        self.try_begin(peer, descriptor.words())
            .map(Posting::finish)
            .is_some()
    }

    /// Takes a slot for a descriptor, and writes none of it yet.
    ///
    /// # Panics
    ///
    /// If the ring is full.
    #[track_caller]
    pub fn begin(&self, peer: u32, descriptor: Gfd) -> Posting<'_> {
        match self.try_begin(peer, descriptor.words()) {
            Some(posting) => posting,
            None => panic!("the ring to peer {peer} is full"),
        }
    }

    /// Takes a slot for any `words` of a versioned descriptor, unless the ring is full.
    ///
    /// # Panics
    ///
    /// If the proxy gave the slot back with flags still set.
    pub fn try_begin(&self, peer: u32, words: Vec<u64>) -> Option<Posting<'_>> {
        let (queue_size, words) = (self.published.queue_size, self.slots.encode(words));
        let has_credit = |index: u32| index.wrapping_sub(self.consumed(peer)) < queue_size;
        let produced = &indices(&self.produced)[peer as usize];
        let take = |index: u32| has_credit(index).then(|| index.wrapping_add(1));
        let index = produced.fetch_update(Relaxed, Relaxed, take).ok()?;

        // Device code masks the index, so a size that is no power of two goes wrong here too.
        let slot = peer as usize * queue_size as usize + (index & (queue_size - 1)) as usize;
        let slot = &self.rings.u64s()[slot * self.slots.words()..][..words.len()];
        let is_clear = slot.iter().all(|word| word.load(Relaxed) & 1 == 0);
        assert!(
            is_clear,
            "the slot for index {index} of peer {peer} still has flags set"
        );
        Some(Posting {
            slot,
            unwritten: words.into_iter().map(Some).collect(),
        })
    }

    /// The index that the next descriptor to `peer` will get.
    pub fn produced(&self, peer: u32) -> u32 {
        indices(&self.produced)[peer as usize].load(Relaxed)
    }

    /// The index of the oldest descriptor to `peer` that is not done.
    pub fn consumed(&self, peer: u32) -> u32 {
        indices(&self.consumed)[peer as usize].load(Acquire)
    }

    /// The value of counter `id`.
    #[track_caller]
    pub fn counter(&self, id: u32) -> u64 {
        self.word("counters", self.published.counters, id).u64s()[0].load(Acquire)
    }

    /// The value of signal `id`: its word, less what that was at the last reset.
    #[track_caller]
    pub fn signal(&self, id: u32) -> u64 {
        let word = self.word("signals", self.published.signals, id).u64s()[0].load(Acquire);
        word.wrapping_sub(
            self.signal_offset(id)
                .map_or(0, |at| at.u64s()[0].load(Relaxed)),
        )
    }

    /// Makes signal `id` read 0. Only layout 1, which has no offsets, writes the word.
    #[track_caller]
    pub fn reset_signal(&self, id: u32) {
        let word = self.word("signals", self.published.signals, id);
        match self.signal_offset(id) {
            Some(offset) => offset.write(&word.read()),
            None => word.fill(0),
        }
    }

    fn signal_offset(&self, id: u32) -> Option<View> {
        let offsets = self.published.signal_offsets;
        (offsets != DevicePtr::NULL).then(|| self.word("signal offsets", offsets, id))
    }

    #[track_caller]
    fn word(&self, what: &str, array: DevicePtr, index: u32) -> View {
        view_of(&self.memory, what, array.offset(8 * index as usize), 8)
    }
}

/// A descriptor that has its slot and is not yet whole.
#[must_use = "the descriptor stays half written until `finish`"]
pub struct Posting<'gpu> {
    slot: &'gpu [AtomicU64],
    unwritten: Vec<Option<u64>>,
}

impl Posting<'_> {
    /// Writes the words with these numbers, in this order, each at most once.
    pub fn write(&mut self, numbers: impl IntoIterator<Item = usize>) {
        for number in numbers {
            if let Some(word) = self.unwritten[number].take() {
                self.slot[number].store(word, Release);
            }
        }
    }

    /// Writes the rest.
    pub fn finish(mut self) {
        self.write(0..self.slot.len());
    }
}

fn indices(view: &View) -> &[AtomicU32] {
    // SAFETY: the indices belong to the kernel and the proxy, which both use 32-bit words.
    unsafe { view.u32s() }
}

#[track_caller]
fn view_of(memory: &Memory, what: &str, start: DevicePtr, bytes: usize) -> View {
    match memory.device_view(start, bytes) {
        Some(view) => view,
        None => panic!("the GPU can't reach {bytes} bytes of the {what}"),
    }
}
