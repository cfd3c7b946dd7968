//! How long a batch waits for a descriptor that is half written (P10, G10).

use std::cell::Cell;
use std::convert::Infallible;
use std::sync::atomic::Ordering;

use ginproof_fakes::gpu::put;
use ginproof_proxy::ring::{QueueSize, Ring, RingMemory, SlotWord};
use rstest::rstest;

const NEVER: usize = usize::MAX;

/// A word that reads as 0 for the first `late_by` reads.
#[derive(Default)]
struct Word {
    value: Cell<u64>,
    late_by: usize,
    reads: Cell<usize>,
}

impl SlotWord for Word {
    fn get(&self, _: Ordering) -> u64 {
        let has_arrived = self.reads.replace(self.reads.get() + 1) >= self.late_by;
        if has_arrived { self.value.get() } else { 0 }
    }

    fn clear(&self, _: Ordering) {
        self.value.set(0);
    }
}

struct Memory([[Word; 16]; 2]);

impl RingMemory for &Memory {
    type Word = Word;

    fn slots(&self) -> &[[Word; 16]] {
        &self.0
    }

    fn publish(&self, _: u32, _: Ordering) {}
}

impl Memory {
    /// A whole descriptor, and then one whose header and other words are that late.
    fn with_second(header: usize, others: usize) -> Self {
        let words = put(8).version(3).words();
        Self([(0, 0), (header, others)].map(|(header, others)| {
            std::array::from_fn(|word| Word {
                value: words.get(word).copied().unwrap_or(0).into(),
                late_by: if word == 0 { header } else { others },
                ..Word::default()
            })
        }))
    }

    /// The hints of each batch, one batch for each of `limits`.
    fn drain<const N: usize>(&self, limits: [u64; N]) -> [Vec<bool>; N] {
        let size = QueueSize::checked(2).unwrap();
        let mut ring = Ring::<_, ()>::new(0, size, size, self);
        limits.map(|limit| {
            let mut hints = Vec::new();
            let Ok(()) = ring.drain(limit, |taken| {
                hints.push(taken.more_follows);
                Ok::<_, Infallible>(None)
            });
            hints
        })
    }

    fn looks_at_second(&self) -> usize {
        self.0[1][7].reads.get()
    }
}

#[rstest]
#[case(1, [vec![true, false], vec![]])]
#[case(128, [vec![true, false], vec![]])]
#[case(129, [vec![false], vec![false]])]
fn a_descriptor_that_is_begun_has_128_more_looks_to_join_the_batch(
    #[case] late_by: usize,
    #[case] batches: [Vec<bool>; 2],
) {
    assert_eq!(Memory::with_second(0, late_by).drain([2, 2]), batches);
}

#[test]
fn one_that_stays_half_written_holds_up_only_the_batch_before_it() {
    let memory = Memory::with_second(0, NEVER);
    assert_eq!(memory.drain([2, 2, 2]), [vec![false], vec![], vec![]]);
    assert_eq!(memory.looks_at_second(), 128 + 3);
}

#[test]
fn a_slot_with_no_header_is_not_waited_for() {
    let memory = Memory::with_second(NEVER, 0);
    assert_eq!(memory.drain([2]), [vec![false]]);
    assert_eq!(memory.looks_at_second(), 1);
}

#[test]
fn a_full_batch_does_not_look_further() {
    let memory = Memory::with_second(0, NEVER);
    assert_eq!(memory.drain([1]), [vec![false]]);
    assert!(memory.0[1].iter().all(|word| word.reads.get() == 0));
}
