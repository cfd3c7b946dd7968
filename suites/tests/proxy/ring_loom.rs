//! The hand-over of slots and credits, on the real ring code, under loom's memory model.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use ginproof_fakes::gpu::put;
use ginproof_proxy::ring::{QueueSize, Ring, RingMemory, SlotWord};
use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU32, AtomicU64};

/// The second descriptor wraps the index.
const FIRST: u32 = u32::MAX;

/// A ring of one slot, and the buffer that its puts send.
struct Shared {
    slot: [Word; 16],
    consumed: AtomicU32,
    weakened: Weakened,
    /// Not atomic, so loom fails unless the ring orders every access to it.
    source: UnsafeCell<u64>,
}

/// loom runs all its threads on one of ours.
struct Memory(Rc<Shared>);

/// An ordering of the ring's that the model treats as relaxed, to show that it is needed.
#[derive(Clone, Copy)]
struct Weakened(Option<Ordering>);

impl Weakened {
    fn apply(self, order: Ordering) -> Ordering {
        if self.0 == Some(order) {
            Relaxed
        } else {
            order
        }
    }
}

struct Word(AtomicU64, Weakened);

impl SlotWord for Word {
    fn get(&self, order: Ordering) -> u64 {
        self.0.load(self.1.apply(order))
    }

    fn clear(&self, order: Ordering) {
        self.0.store(0, order);
    }
}

impl RingMemory for Memory {
    type Word = Word;

    fn slots(&self) -> &[[Word; 16]] {
        std::slice::from_ref(&self.0.slot)
    }

    fn publish(&self, consumed: u32, order: Ordering) {
        self.0
            .consumed
            .store(consumed, self.0.weakened.apply(order));
    }
}

fn words(number: u64) -> Vec<u64> {
    put(number).version(3).noise(number).words()
}

/// The kernel: fills the buffer and posts it, if the slot is its own.
fn try_post(shared: &Shared, number: u64) -> bool {
    if shared.consumed.load(Acquire) != FIRST.wrapping_add(number as u32) {
        return false;
    }
    assert!(
        shared.slot[..8].iter().all(|word| word.get(Relaxed) == 0),
        "a credit for a dirty slot"
    );
    // SAFETY: loom checks that no other access races with this one.
    shared.source.with_mut(|source| unsafe { *source = number });
    shared
        .slot
        .iter()
        .zip(words(number))
        .for_each(|(word, value)| word.0.store(value, Release));
    true
}

/// The proxy: takes a descriptor if there is one, sends its buffer, and gives credit.
fn try_send(ring: &mut Ring<Memory, ()>, shared: &Shared, number: u64) -> bool {
    let mut sent = false;
    let Ok(()) = ring.drain(1, |taken| {
        assert_eq!(taken.words[..], words(number), "a torn descriptor");
        // SAFETY: loom checks that no other access races with this one.
        assert_eq!(shared.source.with(|source| unsafe { *source }), number);
        sent = true;
        Ok::<_, Infallible>(Some(()))
    });
    let Ok(()) = ring.reap(|()| Ok::<_, Infallible>(true));
    sent
}

/// P9, P10, G10.
#[test]
fn no_interleaving_tears_loses_or_repeats_a_descriptor() {
    check(Weakened(None));
}

#[test]
#[should_panic(expected = "Causality violation")]
fn without_its_acquire_the_ring_would_send_stale_data() {
    check(Weakened(Some(Acquire)));
}

#[test]
#[should_panic(expected = "a credit for a dirty slot")]
fn without_its_release_the_ring_would_give_back_a_dirty_slot() {
    check(Weakened(Some(Release)));
}

fn check(weakened: Weakened) {
    static OVERLAPS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        let shared = Rc::new(Shared {
            slot: std::array::from_fn(|_| Word(AtomicU64::new(0), weakened)),
            consumed: AtomicU32::new(FIRST),
            weakened,
            source: UnsafeCell::new(0),
        });
        let size = QueueSize::checked(1).unwrap();
        let mut ring = Ring::new(FIRST, size, size, Memory(shared.clone()));
        let kernel = loom::thread::spawn({
            let shared = shared.clone();
            move || {
                (0..2)
                    .take_while(|&number| try_post(&shared, number))
                    .count() as u64
            }
        });
        loom::thread::yield_now();
        let mut sent = u64::from(try_send(&mut ring, &shared, 0));
        let posted = kernel.join().unwrap();
        if posted == 2 {
            OVERLAPS.fetch_add(1, Relaxed);
        }
        if sent < posted {
            sent += u64::from(try_send(&mut ring, &shared, sent));
        }
        assert_eq!(sent, posted);
        assert!(!try_send(&mut ring, &shared, sent));
        assert_eq!(
            shared.consumed.load(Relaxed),
            FIRST.wrapping_add(posted as u32)
        );
    });
    assert!(
        OVERLAPS.load(Relaxed) > 0,
        "no run used the slot again while the proxy was at work"
    );
}
