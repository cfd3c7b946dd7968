//! The work requests that operations become, and when they are posted.

use std::sync::atomic::Ordering::Relaxed;

use ginproof_fakes::Rig;
use ginproof_fakes::verbs::PollCq;
use ginproof_seams::rma::SignalOp::{self, Add, Inc};
use ginproof_seams::rma::{Mr, MrFlags, Rma, Transfer};
use rstest::rstest;

use crate::cluster::*;
use crate::rig;

const BATCH: &str = "NCCL_RMA_IB_WR_BATCHSIZE";

fn with(mut bytes: Vec<u8>, at: usize, part: &[u8]) -> Vec<u8> {
    bytes[at..][..part.len()].copy_from_slice(part);
    bytes
}

/// R11, R19.
#[rstest]
fn a_put_is_one_write_to_exactly_its_range(rig: Rig, #[values(0, 1, 2)] peer: usize) {
    let bench = Bench::of(&rig, 3);
    bench.finish(bench.put_to(peer as u32, bench.transfer(3, 59, 5)));
    assert_eq!(bench.chains(), ["Write 5 signaled"]);
    let mut expected: Vec<_> = (0..3).map(initial).collect();
    expected[peer] = with(initial(peer), 59, &[3, 4, 5, 6, 7]);
    let found: Vec<_> = bench.buffers.iter().map(|it| it.read()).collect();
    assert_eq!(found, expected);
}

#[rstest]
fn a_get_is_one_read(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    bench.finish(bench.get(bench.transfer(1, 10, 2)));
    assert_eq!(bench.chains(), ["Read 2 signaled"]);
    assert_eq!(bench.buffers[0].read(), with(initial(0), 10, &[65, 66]));
    assert_eq!(bench.buffers[1].read(), initial(1));
}

/// R12, R14, R16.
#[rstest]
#[case(Inc, 1)]
#[case(Add, 40)]
fn a_signal_is_an_addition_behind_its_put(rig: Rig, #[case] op: SignalOp, #[case] added: u64) {
    let bench = Bench::of(&rig, 2);
    let word = &bench.buffers[1].u64s()[7];
    word.store(2, Relaxed);
    let (transfer, signal) = (bench.transfer(0, 0, 4), bench.signal(56, op, 40));
    let request = bench.put_signal(transfer, signal).unwrap();
    let chain = format!("Write 4, FetchAdd({added}) 8 signaled");
    assert_eq!(bench.chains(), [chain]);
    let state = || (bench.test(request), word.load(Relaxed));
    bench.allow(1);
    assert_eq!(state(), (Ok(false), 2));
    bench.allow(1);
    assert_eq!(state(), (Ok(true), 2 + added));
    assert_eq!(bench.buffers[0].read(), initial(0));
}

/// R18.
#[rstest]
fn no_bytes_need_no_memory(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    let (verbs, lane, nothing) = (bench.verbs(), bench.lane(1), Transfer::default());
    bench.finish(verbs.put_signal(lane, nothing, bench.signal(0, Inc, 0)));
    bench.finish(verbs.put(lane, nothing));
    bench.finish(verbs.get(lane, nothing));
    let empty = "Write 0 signaled";
    assert_eq!(bench.chains(), ["FetchAdd(1) 8 signaled", empty, empty]);
}

#[rstest]
fn a_transfer_longer_than_a_message_goes_in_pieces(rig: Rig) {
    first_card(&rig, |card| card.ports[0].info.max_message = 16);
    let bench = Bench::of(&rig, 2);
    bench.finish(Ok(bench.put(bench.transfer(1, 2, 37))));
    let expected = with(initial(1), 2, &initial(0)[1..38]);
    assert_eq!(bench.buffers[1].read(), expected);
    bench.finish(bench.get(bench.transfer(0, 0, 32)));
    let put = "Write 16, Write 16, Write 5 signaled";
    assert_eq!(bench.chains(), [put, "Read 16, Read 16 signaled"]);
}

#[rstest]
#[case(60, 0, 5, "5 bytes at offset 60")]
#[case(0, 64, 1, "1 bytes at offset 64")]
#[case(0, u64::MAX, 2, "2 bytes at offset 18446744073709551615")]
fn an_overrun_is_refused_before_the_card_sees_it(
    rig: Rig,
    #[case] from: u64,
    #[case] to: u64,
    #[case] size: u64,
    #[case] what: &str,
) {
    let bench = Bench::of(&rig, 2);
    let refused = bench.put_to(1, bench.transfer(from, to, size));
    assert_eq!(refused, Err(InvalidArgument));
    assert_warnings(&rig, [&format!("{what} do not fit in a region of 64")]);
    bench.finish(Ok(bench.put(bench.transfer(0, 0, 64))));
}

#[rstest]
fn a_bad_signal_takes_its_put_with_it(rig: Rig, #[values(4, 64)] offset: u64) {
    let bench = Bench::of(&rig, 2);
    let signal = bench.signal(offset, Inc, 0);
    let refused = bench.put_signal(bench.transfer(0, 0, 8), signal);
    assert_eq!(refused, Err(InvalidArgument));
    bench.progress().unwrap();
    assert_eq!(bench.chains(), [""; 0]);
}

/// R25.
#[rstest]
fn hinted_work_waits_for_the_end_of_its_run(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    let first = bench.put(bench.hinted(1));
    let signal = bench.signal(8, Inc, 0);
    bench.put_signal(bench.hinted(2), signal).unwrap();
    bench.get(bench.hinted(3)).unwrap();
    assert_eq!(bench.chains(), [""; 0]);
    bench.put(bench.transfer(0, 0, 4));
    let chain = "Write 1, Write 2, FetchAdd(1) 8, Read 3, Write 4 signaled";
    assert_eq!(bench.chains(), [chain]);
    bench.finish(Ok(first));
}

#[rstest]
#[case("", &[63, 63])]
#[case("1000", &[63, 63])]
#[case("51", &[50, 50])]
#[case("2", &[1; 130])]
#[case("-5", &[1; 130])]
fn a_chain_goes_once_it_has_no_room_for_a_put_with_a_signal(
    rig: Rig,
    #[case] batch: &str,
    #[case] lengths: &[usize],
) {
    rig.set_param(BATCH, batch);
    let bench = Bench::of(&rig, 2);
    (0..130).for_each(|_| _ = bench.put(bench.hinted(1)));
    assert_eq!(bench.chain_lengths(), lengths);
}

/// R25, R26.
#[rstest]
fn held_work_is_released_by_any_other_call(
    rig: Rig,
    #[values("test", "progress", "flush")] call: &str,
) {
    let bench = Bench::of(&rig, 2);
    let held = bench.put(bench.hinted(8));
    match call {
        "test" => assert_eq!(bench.test(held), Ok(false)),
        "progress" => bench.progress().unwrap(),
        _ => assert_eq!(bench.flush(1, Mr::NULL), Ok(None)),
    }
    assert_eq!(bench.chains(), ["Write 8 signaled"]);
    bench.finish(Ok(held));
}

#[rstest]
fn lanes_keep_their_own_chains_and_counts(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    let mut other_context = bench.lane(1);
    other_context.context = 0;
    let held = bench.put(bench.hinted(1));
    bench.finish(bench.verbs().put(other_context, bench.transfer(0, 0, 2)));
    bench.finish(bench.put_to(0, bench.transfer(0, 8, 3)));
    assert_eq!(bench.chains(), ["Write 2 signaled", "Write 3 signaled"]);
    assert_eq!(bench.test(held), Ok(false));
}

/// R13, R23.
#[rstest]
fn a_request_is_done_once_the_card_says_so_whatever_the_order_of_the_tests(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    let puts = [(); 5].map(|()| bench.put(bench.transfer(0, 0, 8)));
    bench.allow(0);
    assert_eq!(puts.map(|put| bench.test(put)), [Ok(false); 5]);
    bench.allow(3);
    let done = [4, 2, 3, 0, 1].map(|put| bench.test(puts[put]).unwrap());
    assert_eq!(done, [false, true, false, true, true]);
}

/// R22, R24.
#[rstest]
#[case::by_default(32_768, 65_536, 512)]
#[case::short_queue_pair(5, 65_536, 5)]
#[case::short_completion_queue(32_768, 7, 7)]
fn work_past_the_depth_of_the_queue_pair_waits_its_turn(
    rig: Rig,
    #[case] work_requests: u32,
    #[case] completions: u32,
    #[case] depth: usize,
) {
    configure(&rig, |machine| {
        let info = &mut machine.cards[0].info;
        (info.max_work_requests, info.max_completions) = (work_requests, completions);
    });
    rig.set_param(BATCH, 4);
    let bench = Bench::of(&rig, 2);
    let word = &bench.buffers[1].u64s()[0];
    word.store(0, Relaxed);
    let signal = || bench.put_signal(Transfer::default(), bench.signal(0, Inc, 0));
    (0..depth + 5).for_each(|_| _ = signal().unwrap());
    assert_eq!(bench.chain_lengths().len(), depth);
    bench.progress().unwrap();
    assert_eq!(bench.chain_lengths(), [4, 1]);
    bench.progress().unwrap();
    assert_eq!(word.load(Relaxed), depth as u64 + 5);
}

#[rstest]
fn an_idle_queue_is_not_polled(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    bench.finish(Ok(bench.put(bench.transfer(0, 0, 8))));
    let _idle = rig.on::<PollCq>().never();
    bench.progress().unwrap();
    assert_eq!(bench.verbs().last_error(bench.sets[0]), Ok(false));
}

/// R20.
#[rstest]
#[case::the_window_named(true)]
#[case::that_of_the_last_get(false)]
fn a_flush_reads_a_byte_of_our_own(rig: Rig, #[case] named: bool) {
    let bench = Bench::of(&rig, 2);
    if !named {
        bench.finish(bench.get(bench.transfer(8, 8, 8)));
    }
    bench.chains();
    let mr = if named { bench.windows[0] } else { Mr::NULL };
    let flush = bench.flush(1, mr).unwrap().unwrap();
    let chains = bench.ibv.take_chains();
    assert_eq!(chains[0].to_string(), "Read 1 signaled");
    let own = bench.buffers[0].region().address();
    assert_eq!(chains[0][0].remote.address, own);
    bench.finish(Ok(flush));
}

#[rstest]
fn a_window_of_one_byte_is_enough_for_a_flush(rig: Rig) {
    let buffers = [rig.device_buffer("byte", 1)];
    let bench = Bench::of(&rig, 1);
    let mr = bench.cluster.register(&buffers, MrFlags::NONE)[0].unwrap();
    bench.finish(bench.flush(0, mr).map(Option::unwrap));
    assert_eq!(bench.chains(), ["Read 1 signaled"]);
}

#[rstest]
fn a_flush_releases_the_held_work_of_its_own_lane(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    bench.put_to(0, bench.hinted(8)).unwrap();
    assert_eq!(bench.flush(0, Mr::NULL), Ok(None));
    assert_eq!(bench.chains(), ["Write 8 signaled"]);
}

#[rstest]
fn a_flush_with_no_window_and_no_get_is_done_at_once(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    bench.finish(Ok(bench.put(bench.transfer(0, 0, 8))));
    assert_eq!(bench.flush(0, Mr::NULL), Ok(None));
    assert_eq!(bench.flush(0, Mr(999)), Err(InvalidArgument));
}
