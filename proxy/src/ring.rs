//! The proxy's end of one ring: taking descriptors, and giving their slots back.
//!
//! The memory is behind a trait only so that a model checker can run this very code.
//! Every ordering is chosen here.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use ginproof_gpucontext::slot::{self, FIELD_WORDS};

/// What one ring shares with the GPU. Each method is one atomic access.
pub trait RingMemory {
    /// Reads word `word` of slot `slot`.
    fn load(&self, slot: usize, word: usize, order: Ordering) -> u64;

    /// Zeroes word `word` of slot `slot`.
    fn clear(&self, slot: usize, word: usize, order: Ordering);

    /// Writes the consumed index.
    fn publish(&self, consumed: u32, order: Ordering);
}

/// The slots in a ring: a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueSize(u32);

impl QueueSize {
    /// `slots`, if that is a power of two that fits in 32 bits.
    pub fn checked(slots: u64) -> Option<Self> {
        u32::try_from(slots)
            .ok()
            .filter(|slots| slots.is_power_of_two())
            .map(Self)
    }

    /// The number of slots.
    #[inline]
    pub fn slots(self) -> usize {
        self.0 as usize
    }
}

/// A position in a ring. It wraps at 2^32, so two of them have no order (G7).
#[derive(Clone, Copy, PartialEq, Eq)]
struct Index(u32);

impl Index {
    #[inline]
    fn plus(self, steps: u32) -> Self {
        Self(self.0.wrapping_add(steps))
    }

    #[inline]
    fn slot(self, size: QueueSize) -> usize {
        (self.0 & (size.0 - 1)) as usize
    }
}

/// A whole descriptor, copied out of its slot.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Taken {
    /// The slot, which stays the proxy's until [`Ring::reap`] gives it back.
    pub slot: usize,
    /// The words that hold its fields.
    pub words: [u64; FIELD_WORDS],
}

/// One ring, with a `T` for each descriptor whose request is unfinished.
pub struct Ring<M, T> {
    memory: M,
    size: QueueSize,
    /// The oldest slot that the GPU has not been given back.
    consumed: Index,
    /// How many slots from there on have been taken; at most `size`.
    taken: u32,
    /// By slot.
    unfinished: Box<[Option<T>]>,
}

impl<M: RingMemory, T: Copy> Ring<M, T> {
    /// An empty ring, whose first descriptor will have the index `first`.
    pub fn starting_at(first: u32, size: QueueSize, memory: M) -> Self {
        let unfinished = vec![None; size.slots()].into();
        Self {
            memory,
            size,
            consumed: Index(first),
            taken: 0,
            unfinished,
        }
    }

    /// Takes the next descriptor and clears its slot, if all its words are there.
    /// One that is half written is left for a later call (G10).
    ///
    /// Unless [`Ring::hold`] follows, the next [`Ring::reap`] counts it as finished.
    #[inline]
    pub fn take(&mut self) -> Option<Taken> {
        // A kernel that ignores its credits must not overwrite a live request's state.
        if self.taken == self.size.0 {
            return None;
        }
        let slot = self.consumed.plus(self.taken).slot(self.size);
        // Acquire: the NIC must see the data that the kernel wrote before the descriptor.
        let written =
            |word| Some(self.memory.load(slot, word, Acquire)).filter(|&w| slot::is_written(w));

        let mut words = [written(0)?; FIELD_WORDS];
        let length = slot::written_words(words[0]);
        for word in 1..length {
            let value = written(word)?;
            if let Some(field) = words.get_mut(word) {
                *field = value;
            }
        }
        // Relaxed: the GPU writes here again only after the credit, which is a release.
        (0..length).for_each(|word| self.memory.clear(slot, word, Relaxed));
        self.taken += 1;
        Some(Taken { slot, words })
    }

    /// Keeps a taken slot from the GPU until `request` has finished.
    #[inline]
    pub fn hold(&mut self, slot: usize, request: T) {
        self.unfinished[slot] = Some(request);
    }

    /// Asks `has_finished` about every unfinished request, oldest first. Then gives
    /// the GPU back the slots before the oldest that is still unfinished (P9).
    #[inline]
    pub fn reap<E>(&mut self, mut has_finished: impl FnMut(T) -> Result<bool, E>) -> Result<(), E> {
        let mut credits = self.taken;
        for age in 0..self.taken {
            let state = &mut self.unfinished[self.consumed.plus(age).slot(self.size)];
            if let Some(request) = *state {
                if has_finished(request)? {
                    *state = None;
                } else {
                    credits = credits.min(age);
                }
            }
        }
        if credits != 0 {
            self.consumed = self.consumed.plus(credits);
            self.taken -= credits;
            // Release: the GPU must find these slots cleared, and their counters bumped.
            self.memory.publish(self.consumed.0, Release);
        }
        Ok(())
    }

    /// Whether any request is unfinished.
    pub fn has_unfinished(&self) -> bool {
        self.unfinished.iter().any(Option::is_some)
    }
}
