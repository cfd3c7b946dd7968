//! Seeded random runs of a ring against a model, from just before its indices wrap.

use std::collections::VecDeque;

use ginproof_fakes::gpu::Posting;
use ginproof_fakes::rma::Put;
use ginproof_seams::rma::Request;
use ginproof_suites::proxy::prelude::*;
use rstest::rstest;

const STEPS: usize = 150;

/// Descriptors are numbered from 0, and number `n` is a put of `n` bytes.
#[derive(Default)]
struct Model {
    /// Whether each posted descriptor is whole.
    whole: Vec<bool>,
    /// Whether the NIC has finished each submitted one.
    finished: Vec<bool>,
    consumed: usize,
    counter: u64,
}

impl Model {
    /// What a tick submits: each descriptor's number, and whether it is hinted.
    fn tick(&mut self, batch: usize, queue_size: usize) -> Vec<(u64, bool)> {
        self.counter = self.finished.iter().filter(|&&finished| finished).count() as u64;
        self.consumed = self
            .finished
            .iter()
            .take_while(|&&finished| finished)
            .count();
        let first = self.finished.len();
        let ready = self.whole[first..]
            .iter()
            .take_while(|&&whole| whole)
            .count()
            .min(batch)
            .min(self.consumed + queue_size - first);
        self.finished.resize(first + ready, false);
        (0..ready)
            .map(|nth| ((first + nth) as u64, nth + 1 < ready))
            .collect()
    }
}

fn run(seed: u64, queue_size: usize, slots: usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (batch, first) = (random.usize(1..6), u32::MAX - random.u32(..6));
    let rig = Rig::new();
    rig.set_param("NCCL_GIN_PROXY_QUEUE_SIZE", queue_size);
    rig.set_param("GINPROOF_RING_SLOTS", slots);
    rig.set_param("NCCL_GIN_PROXY_POLL_BATCH", batch);
    let mut ctx = rig.context(Config::default().counters(1).first_index(first));
    let gpu = ctx.gpu().clone();
    let mut model = Model::default();
    let mut half_written: VecDeque<(usize, Posting)> = VecDeque::new();
    let mut in_flight: Vec<(usize, Request)> = Vec::new();

    for step in 0..STEPS {
        let number = model.whole.len();
        let gfd = put(number as u64)
            .counter(0)
            .version(random.u8(2..=3))
            .noise(random.u64(..));
        let mut order: Vec<usize> = (0..gfd.words().len()).collect();
        match gpu.try_begin(PEER, gfd.words()) {
            Some(mut posting) => {
                random.shuffle(&mut order);
                posting.write(order.into_iter().skip(1));
                half_written.push_back((number, posting));
                model.whole.push(false);
            }
            None => assert_eq!(number - model.consumed, slots, "seed {seed}, step {step}"),
        }
        if let Some((number, posting)) = half_written.remove(random.usize(..2)) {
            posting.finish();
            model.whole[number] = true;
        }
        while !in_flight.is_empty() && random.bool() {
            let (number, request) = in_flight.swap_remove(random.usize(..in_flight.len()));
            rig.nic().complete(request);
            model.finished[number] = true;
        }
        if random.bool() {
            let ops = ctx.tick();
            let size = |op: &Op| op.transfer().unwrap().size;
            in_flight.extend(
                ops.iter()
                    .map(|op| (size(op) as usize, op.request.unwrap())),
            );
            let submitted: Vec<_> = ops.iter().map(|op| (size(op), op.is_hinted())).collect();
            let expected = model.tick(batch, queue_size);
            assert_eq!(submitted, expected, "seed {seed}, step {step}");
            let expected = (first.wrapping_add(model.consumed as u32), model.counter);
            assert_eq!(
                (gpu.consumed(PEER), gpu.counter(0)),
                expected,
                "seed {seed}, step {step}"
            );
        }
    }
    assert!(
        gpu.consumed(PEER) < first,
        "seed {seed} never reached the wrap"
    );
}

/// P6, P9, P10, P11, G7, G10.
#[rstest]
fn the_ring_does_what_the_model_does(
    #[values(1, 2, 8, 32)] queue_size: usize,
    #[values(1, 8)] deepened_by: usize,
) {
    (0..8).for_each(|seed| run(seed, queue_size, queue_size * deepened_by));
}

/// P10, P11.
#[test]
fn a_descriptor_that_arrives_during_a_batch_joins_it() {
    let rig = Rig::new();
    let mut ctx = rig.context(Config::default());
    let gpu = ctx.gpu().clone();
    (0..2).for_each(|_| gpu.post(PEER, put(8)));
    let _late = rig.on::<Put>().once().with(move |call, next| {
        gpu.post(PEER, put(8));
        next(call)
    });
    let hints: Vec<bool> = ctx.tick().iter().map(Op::is_hinted).collect();
    assert_eq!(hints, [true, true, false]);
}
