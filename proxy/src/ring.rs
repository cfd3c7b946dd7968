//! The proxy's end of one ring: taking descriptors, and giving their slots back.
//!
//! The module is public, and the memory behind a trait, so that a model checker can run this code.
//! Every ordering is chosen here.

use std::hint::{cold_path, spin_loop};
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use ginproof_gpucontext::slot::{self, FIELD_WORDS};

/// How often a batch looks at a half-written descriptor before it ends without it. With a pause
/// after each look this is a few microseconds, and a warp's descriptors arrive within about one.
const LOOKS: usize = 128;

/// What one ring shares with the GPU.
pub trait RingMemory {
    /// One word of a slot.
    type Word: SlotWord;

    /// The slots: as many as the ring's size says.
    fn slots(&self) -> &[[Self::Word; slot::WORDS]];

    /// Writes the consumed index.
    fn publish(&self, consumed: u32, order: Ordering);
}

/// An atomic word.
pub trait SlotWord {
    /// Reads it.
    fn get(&self, order: Ordering) -> u64;

    /// Zeroes it.
    fn clear(&self, order: Ordering);
}

/// The slots in a ring: a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0)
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
    /// Whether the same [`Ring::drain`] has another descriptor after this one.
    pub more_follows: bool,
}

/// One ring, with a `T` for each descriptor whose request is unfinished.
///
/// Once a call has failed, only [`Ring::has_unfinished`] means anything.
pub struct Ring<M, T> {
    memory: M,
    size: QueueSize,
    /// How many slots may be taken and not yet given back; at most `size`.
    max_in_flight: QueueSize,
    /// The oldest slot that the GPU has not been given back.
    consumed: Index,
    /// The next descriptor to take; at most `max_in_flight` past `consumed`.
    next: Index,
    /// Oldest first. Its capacity is `max_in_flight`, so it never grows.
    unfinished: Vec<(Index, T)>,
}

impl<M: RingMemory, T: Copy> Ring<M, T> {
    /// An empty ring, whose first descriptor will have the index `first`. Descriptors
    /// beyond the first `max_in_flight` wait in their slots.
    pub fn new(first: u32, size: QueueSize, max_in_flight: QueueSize, memory: M) -> Self {
        let max_in_flight = max_in_flight.min(size);
        Self {
            memory,
            size,
            max_in_flight,
            consumed: Index(first),
            next: Index(first),
            unfinished: Vec::with_capacity(max_in_flight.slots()),
        }
    }

    /// The slot that the next descriptor will be in.
    #[inline]
    pub fn next_slot(&self) -> usize {
        self.next.slot(self.size)
    }

    /// Whether it has slots that the GPU is yet to be given back.
    #[inline]
    pub fn holds_slots(&self) -> bool {
        self.next != self.consumed
    }

    /// Clears up to `batch` whole descriptors from their slots, and gives each to
    /// `submit`, which returns its request unless it is finished already. A descriptor
    /// that stays half written is left for a later call (G10).
    #[inline]
    pub fn drain<E>(
        &mut self,
        batch: u64,
        mut submit: impl FnMut(Taken) -> Result<Option<T>, E>,
    ) -> Result<(), E> {
        let size = self.size;
        let slots = &self.memory.slots()[..size.slots()];
        // The plugin has no room for more, and a kernel that ignores its credits must not
        // overwrite a live request's staging.
        let room = self.max_in_flight.0 - self.next.since(self.consumed);
        let limit = self.next.plus(batch.min(room.into()) as u32);
        // A whole run is claimed first, so that the cache misses of a burst overlap.
        let mut index = self.next;
        self.next = claim_run(slots, size, index, limit);
        let mut more_follows = index != self.next;
        while more_follows {
            let (slot, next) = (index.slot(size), index.plus(1));
            if next == self.next {
                cold_path();
                self.next = claim_stragglers(slots, size, next, limit);
                more_follows = next != self.next;
            }
            let request = submit(Taken {
                slot,
                words: take_fields(&slots[slot]),
                more_follows,
            })?;
            if let Some(request) = request {
                // This lets the compiler leave out the code that grows the vector.
                assert!(self.unfinished.len() != self.unfinished.capacity());
                self.unfinished.push((index, request));
            }
            index = next;
        }
        Ok(())
    }

    /// Asks `has_finished` about every unfinished request, oldest first. Then gives
    /// the GPU back the slots before the oldest that is still unfinished (P9).
    #[inline]
    pub fn reap<E>(&mut self, mut has_finished: impl FnMut(T) -> Result<bool, E>) -> Result<(), E> {
        // Not `Vec::retain`, which costs a call for each request.
        let (unfinished, mut kept) = (&mut self.unfinished[..], 0);
        for asked in 0..unfinished.len() {
            if !has_finished(unfinished[asked].1)? {
                unfinished[kept] = unfinished[asked];
                kept += 1;
            }
        }
        self.unfinished.truncate(kept);
        let oldest = self
            .unfinished
            .first()
            .map_or(self.next, |&(index, _)| index);
        if oldest != self.consumed {
            self.consumed = oldest;
            // Release: the GPU must find these slots cleared, and their counters bumped.
            self.memory.publish(oldest.0, Release);
        }
        Ok(())
    }

    /// Whether any request is unfinished.
    pub fn has_unfinished(&self) -> bool {
        !self.unfinished.is_empty()
    }
}

/// Claims the whole descriptors from `first` up to `limit`, and returns where they end.
#[inline(never)]
fn claim_run<W: SlotWord>(
    slots: &[[W; slot::WORDS]],
    size: QueueSize,
    first: Index,
    limit: Index,
) -> Index {
    let mut end = first;
    while end != limit && claim(&slots[end.slot(size)]) {
        end = end.plus(1);
    }
    end
}

/// As [`claim_run`], but gives a descriptor that the GPU has begun a moment to become whole.
///
/// A batch that ends inside a warp gives that warp its credits in two parts. Its threads then
/// stay apart, and each part reads the credits across the bus, which halves a full ring's rate.
#[inline(never)]
fn claim_stragglers<W: SlotWord>(
    slots: &[[W; slot::WORDS]],
    size: QueueSize,
    first: Index,
    limit: Index,
) -> Index {
    let is_begun = || first != limit && slot::is_written(slots[first.slot(size)][0].get(Relaxed));
    for _ in (0..LOOKS).take_while(|_| is_begun()) {
        let end = claim_run(slots, size, first, limit);
        if end != first {
            return end;
        }
        spin_loop();
    }
    first
}

/// Whether the slot holds a whole descriptor. If so, only its fields are left to clear.
///
/// Clearing is relaxed: the GPU writes here again only after the credit, which is a release.
#[inline]
fn claim<W: SlotWord>(words: &[W; slot::WORDS]) -> bool {
    // Acquire: the NIC must see the data that the kernel wrote before the descriptor.
    let common_bits = |words: &[W]| words.iter().fold(!0, |all, word| all & word.get(Acquire));
    let (fields, padding) = words.split_at(FIELD_WORDS);
    if !slot::is_written(common_bits(fields)) {
        return false;
    }
    if !slot::is_short(fields[0].get(Relaxed)) {
        cold_path();
        if !slot::is_written(common_bits(padding)) {
            return false;
        }
        padding.iter().for_each(|word| word.clear(Relaxed));
    }
    true
}

#[inline]
fn take_fields<W: SlotWord>(words: &[W; slot::WORDS]) -> [u64; FIELD_WORDS] {
    std::array::from_fn(|word| {
        let value = words[word].get(Relaxed);
        words[word].clear(Relaxed);
        value
    })
}
