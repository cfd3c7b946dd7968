//! Ticks: completion, credits, batches and the aggregation hint.

use ginproof_fakes::rma::{Progress, Test};
use ginproof_suites::proxy::prelude::*;

fn hints(ops: &[Op]) -> Vec<bool> {
    ops.iter().map(Op::is_hinted).collect()
}

fn batching(rig: &Rig, batch: u32) -> Session<'_> {
    rig.needs(Feature::Batching);
    rig.set_param("NCCL_GIN_PROXY_POLL_BATCH", batch);
    rig.context(rig.config().contexts(2).signals(1))
}

cases!(
    #[rules(P9)]
    fn credit_waits_for_the_oldest_request(rig: &Rig) {
        let mut ctx = rig.context(rig.config());
        let [older, newer] = ctx.issue(PEER, [put(8), put(16)]);
        rig.nic().complete(newer);
        ctx.tick();
        assert_eq!(ctx.gpu().consumed(PEER), 0);
        rig.nic().complete(older);
        ctx.tick();
        assert_eq!(ctx.gpu().consumed(PEER), 2);
    }

    #[rules(P9)]
    fn credit_stops_at_the_first_unfinished_request(rig: &Rig) {
        let mut ctx = rig.context(rig.config());
        let [first, second, _, fourth, _] = ctx.issue(PEER, [put(8); 5]);
        [first, second, fourth]
            .into_iter()
            .for_each(|request| rig.nic().complete(request));
        ctx.tick();
        assert_eq!([0, 1, PEER].map(|peer| ctx.gpu().consumed(peer)), [0, 0, 2]);
    }

    #[rules(P9)]
    fn a_counter_is_bumped_once_as_soon_as_its_request_finishes(rig: &Rig) {
        let mut ctx = rig.context(rig.config().counters(3));
        let [_, newer] = ctx.issue(PEER, [put(8).counter(1), put(8).counter(2)]);
        rig.nic().complete(newer);
        ctx.tick();
        ctx.tick();
        assert_eq!([0, 1, 2].map(|id| ctx.gpu().counter(id)), [0, 0, 1]);
    }

    #[rules(P9)]
    fn a_counter_adds_up_in_its_own_context(rig: &Rig) {
        let mut ctx = rig.context(rig.config().contexts(3).counters(4));
        (0..RANKS).for_each(|peer| ctx.gpus()[2].post(peer, put(8).counter(3)));
        ctx.settle().unwrap();
        assert_eq!(
            ctx.gpus()
                .iter()
                .map(|gpu| gpu.counter(3))
                .collect::<Vec<_>>(),
            [0, 0, 3]
        );
    }

    #[rules(G6)]
    fn a_counter_id_keeps_all_its_bits(rig: &Rig) {
        rig.needs(Feature::WideIds);
        let mut ctx = rig.context(rig.config().counters(65_538));
        ctx.issue(PEER, [put(8).counter(65_537)]);
        ctx.settle().unwrap();
        assert_eq!((ctx.gpu().counter(1), ctx.gpu().counter(65_537)), (0, 1));
    }

    #[rules(P9)]
    fn every_unfinished_request_is_tested_and_no_other(rig: &Rig) {
        let mut ctx = rig.context(rig.config());
        let [first, second, third] = ctx.issue(PEER, [put(8); 3]);
        rig.nic().complete(second);
        ctx.tick();
        let (_, calls) = rig.record(|| ctx.tick());
        assert_eq!(
            calls
                .of::<Test>()
                .iter()
                .map(|call| call.request)
                .collect::<Vec<_>>(),
            [first, third]
        );
    }

    #[rules(P9)]
    fn a_flush_with_no_request_is_credited_untested(rig: &Rig) {
        rig.needs(Feature::Gets);
        rig.nic().configure(|nic| nic.flush_returns_request = false);
        let _untested = rig.on::<Test>().never();
        let mut ctx = rig.context(rig.config().signals(1));
        ctx.submit(0, [flush()]);
        assert_eq!(ctx.gpu().consumed(0), 0);
        ctx.tick();
        assert_eq!(ctx.gpu().consumed(0), 1);
    }

    #[rules(P9, P10, P12)]
    fn each_context_reaps_and_then_submits_and_the_plugin_progresses_last(rig: &Rig) {
        rig.needs(Feature::OneProgress);
        let mut ctx = rig.context(rig.config().contexts(2));
        ctx.issue(PEER, [put(8)]);
        ctx.gpus()[1].post(0, put(8));
        ctx.tick();
        ctx.gpus().iter().for_each(|gpu| gpu.post(0, get(8)));
        let (_, calls) = rig.record(|| ctx.tick());
        let order = ["rma.test", "rma.get", "rma.test", "rma.get", "rma.progress"];
        assert_eq!(calls.only(&["rma."]).names(), order);
    }

    #[rules(P10)]
    fn slots_are_used_again_and_again(rig: &Rig, #[values(1, 4)] queue_size: u32) {
        rig.set_param("NCCL_GIN_PROXY_QUEUE_SIZE", queue_size);
        let mut ctx = rig.context(rig.config());
        for size in 1..=9 {
            let [op] = ctx.submit(PEER, [put(size)]);
            ctx.settle().unwrap();
            assert_eq!(
                (op.transfer().unwrap().size, ctx.gpu().consumed(PEER)),
                (size, size as u32)
            );
        }
    }

    #[rules(G7)]
    fn a_ring_carries_on_past_the_wrap_of_its_indices(rig: &Rig) {
        let mut ctx = rig.context(rig.config().counters(1).first_index(u32::MAX - 1));
        ctx.issue(PEER, [put(8).counter(0); 5]);
        ctx.settle().unwrap();
        assert_eq!((ctx.gpu().consumed(PEER), ctx.gpu().counter(0)), (3, 5));
    }

    #[rules(G10)]
    fn a_half_written_descriptor_is_left_for_a_later_tick(
        rig: &Rig,
        #[values(7, 15)] missing: usize,
    ) {
        if missing >= 8 {
            rig.needs(Feature::LongSlots);
        }
        let mut ctx = rig.context(rig.config());
        let gpu = ctx.gpu().clone();
        let mut posting = gpu.begin(PEER, put(8));
        posting.write((0..gpu.slots().words()).filter(|&word| word != missing));
        assert_eq!(ctx.tick(), []);
        posting.finish();
        assert_eq!(ctx.tick().len(), 1);
    }

    #[rules(P10)]
    fn a_descriptor_waits_for_the_one_before_it(rig: &Rig) {
        let mut ctx = rig.context(rig.config());
        let gpu = ctx.gpu().clone();
        let mut slow = gpu.begin(PEER, put(1));
        slow.write(1..gpu.slots().words());
        gpu.post(PEER, put(2));
        assert_eq!(ctx.tick(), []);
        slow.finish();
        let sizes = [ctx.tick(), ctx.tick()]
            .concat()
            .into_iter()
            .map(|op| op.transfer().unwrap().size);
        assert_eq!(sizes.collect::<Vec<_>>(), [1, 2]);
    }

    #[rules(P10)]
    fn every_ring_has_a_batch_of_its_own(rig: &Rig) {
        let mut ctx = batching(rig, 2);
        for (context, peer) in [(1, 0), (0, 2), (0, 1)].repeat(3) {
            ctx.gpus()[context].post(peer, put(8));
        }
        let lanes: Vec<_> = ctx
            .tick()
            .iter()
            .map(|op| (op.lane.context, op.lane.peer))
            .collect();
        assert_eq!(lanes, [(0, 1), (0, 1), (0, 2), (0, 2), (1, 0), (1, 0)]);
    }

    #[rules(P11)]
    fn all_but_the_last_of_a_run_are_hinted(rig: &Rig) {
        let mut ctx = batching(rig, 32);
        for gfd in [
            put(8),
            put(8).signal_inc(0),
            va_signal_inc(SOURCE, 0),
            get(8),
            put(8),
        ] {
            ctx.gpu().post(PEER, gfd);
        }
        assert_eq!(hints(&ctx.tick()), [true, true, true, true, false]);
    }

    #[rules(P11)]
    fn the_last_of_a_batch_is_not_hinted(rig: &Rig) {
        let mut ctx = batching(rig, 3);
        (0..5).for_each(|_| ctx.gpu().post(PEER, put(8)));
        assert_eq!(hints(&ctx.tick()), [true, true, false]);
        assert_eq!(hints(&ctx.tick()), [true, false]);
    }

    #[rules(P11)]
    fn work_for_another_ring_is_no_reason_to_hint(rig: &Rig) {
        let mut ctx = batching(rig, 32);
        for (context, peer) in [(0, 1), (0, 2), (1, 2)] {
            ctx.gpus()[context].post(peer, put(8));
        }
        assert_eq!(hints(&ctx.tick()), [false; 3]);
    }

    #[rules(P11)]
    fn a_flush_ends_a_hinted_run_but_not_the_batch(rig: &Rig) {
        let mut ctx = batching(rig, 32);
        [get(8), flush(), put(8)]
            .into_iter()
            .for_each(|gfd| ctx.gpu().post(0, gfd));
        assert_eq!(hints(&ctx.tick()), [true, false, false]);
    }

    #[rules(P11, G10)]
    fn a_half_written_successor_is_no_reason_to_hint(rig: &Rig) {
        let mut ctx = batching(rig, 2);
        let gpu = ctx.gpu().clone();
        gpu.post(PEER, put(8));
        gpu.begin(PEER, put(8)).write([0]);
        assert_eq!(hints(&ctx.tick()), [false]);
    }

    #[rules(P11)]
    fn a_burst_of_256_through_a_full_ring_is_hinted_by_the_batch(
        rig: &Rig,
        #[values((1, 0), (4, 192), (32, 248))] hinted_at: (u32, usize),
    ) {
        rig.use_nccl_depth();
        let mut ctx = batching(rig, hinted_at.0);
        for _ in 0..8 {
            (0..32).for_each(|_| ctx.gpu().post(PEER, put(8)));
            ctx.settle().unwrap();
        }
        let ops = rig.nic().take_ops();
        assert_eq!(
            (ops.len(), ops.iter().filter(|op| op.is_hinted()).count()),
            (256, hinted_at.1)
        );
    }

    #[rules(P10)]
    fn a_descriptor_goes_in_the_next_tick_however_many_were_idle(rig: &Rig) {
        let mut ctx = rig.context(rig.config());
        for idle in 1..=3 {
            for peer in 0..RANKS {
                (0..idle).for_each(|_| assert_eq!(ctx.tick(), []));
                ctx.gpu().post(peer, put(8));
                assert_eq!(ctx.tick().len(), 1, "to {peer}, after {idle} idle ticks");
            }
        }
    }

    #[rules(P12)]
    fn an_idle_tick_only_progresses_the_plugin_once(rig: &Rig) {
        rig.needs(Feature::OneProgress);
        let mut ctx = rig.context(rig.config().contexts(3));
        assert_eq!(rig.record(|| ctx.tick()).1.names(), ["rma.progress"]);
    }

    #[rules(P12)]
    fn a_plugin_need_not_have_progress(rig: &Rig) {
        rig.nic()
            .configure(|nic| nic.optional_calls.progress = false);
        let mut ctx = rig.context(rig.config());
        assert_eq!(rig.record(|| ctx.tick()).1.names(), [""; 0]);
    }

    #[rules(P12)]
    fn the_result_of_the_plugins_progress_is_ignored(rig: &Rig) {
        let mut ctx = rig.context(rig.config());
        let _fails = rig.on::<Progress>().fail(Status::System);
        assert_eq!((ctx.progress(), ctx.last_error()), (Ok(()), Ok(false)));
    }
);
