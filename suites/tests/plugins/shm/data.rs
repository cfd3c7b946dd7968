//! Bytes and signals, with no chaos.

use ginproof_fakes::Rig;
use ginproof_seams::rma::*;
use rstest::rstest;

use super::*;
use crate::rig;

type Make = fn(&Rig, usize) -> Pair;

/// The last takes more than one lap of the ring.
#[rstest]
fn a_transfer_changes_exactly_its_range(
    rig: Rig,
    #[values(Pair::on_host, Pair::on_gpu)] make: Make,
    #[values(false, true)] is_get: bool,
) {
    for size in [1, PIECE, 2 * PIECE + 1, SLOTS * PIECE + 3 * PIECE - 1] {
        let pair = make(&rig, size + 8);
        let (transfer, before) = (pair.transfer(3, 5, size), pair.near.read());
        match is_get {
            true => pair.finish(&pair.theirs, pair.get(transfer)),
            false => pair.finish(&pair.ours, pair.put(transfer)),
        }
        assert!(
            pair.far.read() == [&[0; 5], &before[3..][..size], &[0; 3]].concat(),
            "{size} bytes"
        );
        assert!(pair.near.read() == before);
    }
}

#[rstest]
fn a_put_is_done_once_its_target_has_been_given_time(rig: Rig) {
    let pair = Pair::on_host(&rig, 8);
    let request = pair.put(pair.transfer(0, 0, 8));
    let state = || (pair.ours.test(request), pair.has_arrived(0, 8));
    assert_eq!(state(), (Ok(false), false));
    pair.theirs.progress();
    assert_eq!(state(), (Ok(true), true));
    assert_eq!(
        refusal(&rig, pair.ours.test(request)),
        "InvalidArgument: there is no such request"
    );
}

#[rstest]
fn a_ring_holds_one_lap_of_steps(rig: Rig) {
    let pair = Pair::on_host(&rig, SLOTS + 1);
    for at in 0..=SLOTS {
        pair.put(pair.transfer(at, at, 1));
    }
    pair.theirs.progress();
    pair.theirs.progress();
    assert!(pair.has_arrived(0, SLOTS) && !pair.has_arrived(SLOTS, 1));
    (0..2).for_each(|_| pair.turn());
    assert!(pair.has_arrived(0, SLOTS + 1));
}

#[rstest]
fn one_call_posts_serves_or_reaps_a_whole_lap(rig: Rig) {
    let pair = Pair::on_host(&rig, SLOTS);
    let puts: Vec<_> = (0..SLOTS).map(|at| pair.put(pair.hinted(at, 1))).collect();
    pair.turn();
    assert!(pair.has_arrived(0, SLOTS));
    assert_eq!(pair.ours.test(puts[SLOTS - 1]), Ok(true));
}

#[rstest]
fn a_long_put_starts_with_its_first_bytes(rig: Rig) {
    let pair = Pair::on_host(&rig, SLOTS * PIECE + 1);
    pair.put(pair.transfer(0, 0, SLOTS * PIECE + 1));
    pair.theirs.progress();
    assert!(pair.has_arrived(0, 1) && !pair.has_arrived(SLOTS * PIECE, 1));
}

#[rstest]
fn inc_adds_one_and_add_its_value(rig: Rig, #[values(Pair::on_host, Pair::on_gpu)] make: Make) {
    let pair = make(&rig, 24);
    let add = |value| Signal {
        op: SignalOp::Add,
        value,
        ..pair.inc(8, false)
    };
    pair.put_signal(Transfer::default(), pair.inc(8, false));
    pair.put_signal(Transfer::default(), add(1 << 40));
    pair.finish(
        &pair.ours,
        pair.put_signal(pair.transfer(0, 0, 8), add(u64::MAX - 2)),
    );
    assert_eq!((pair.word(8), pair.word(16)), ((1 << 40) - 2, 0));
    assert!(pair.has_arrived(0, 8));
}

#[rstest]
fn a_signal_comes_after_the_last_of_its_bytes(rig: Rig) {
    let pair = Pair::on_host(&rig, 8 + SLOTS * PIECE);
    let request = pair.put_signal(pair.transfer(8, 8, SLOTS * PIECE), pair.inc(0, false));
    pair.theirs.progress();
    assert_eq!((pair.ours.test(request), pair.word(0)), (Ok(false), 0));
    pair.finish(&pair.ours, request);
    assert_eq!(pair.word(0), 1);
}

#[rstest]
fn a_put_of_nothing_is_done_without_the_peer(rig: Rig) {
    let pair = Pair::on_host(&rig, 8);
    assert_eq!(pair.ours.test(pair.put(Transfer::default())), Ok(true));
}

#[rstest]
fn a_hinted_put_is_held_until(
    rig: Rig,
    #[values("put", "flush", "test", "progress")] release: &str,
) {
    let pair = Pair::on_host(&rig, 16);
    let request = pair.put(pair.hinted(0, 8));
    pair.theirs.progress();
    assert!(!pair.has_arrived(0, 8));
    match release {
        "put" => _ = pair.put(pair.transfer(8, 8, 8)),
        "flush" => assert_eq!(pair.ours.flush(0), Ok(None)),
        "test" => assert_eq!(pair.ours.test(request), Ok(false)),
        _ => pair.ours.progress(),
    }
    pair.theirs.progress();
    assert!(pair.has_arrived(0, 8));
}

#[rstest]
fn a_rank_is_its_own_peer(rig: Rig) {
    let pair = Pair::on_host(&rig, 4);
    let request = pair.ours.put(0, pair.transfer(0, 2, 2));
    assert_eq!(pair.ours.test(request), Ok(true));
    assert_eq!(pair.near.read(), [1, 2, 1, 2]);
}

#[rstest]
fn each_of_three_ranks_reaches_each_window_of_the_others(rig: Rig) {
    let ends = connect::<3>(Shm::default);
    let windows = [0, 1].map(|_| [0, 1, 2].map(|_| rig.host_buffer("window", 3)));
    let regions = windows
        .each_ref()
        .map(|parts| parts.each_ref().map(Buffer::region));
    let [source, destination] =
        regions.map(|parts| together::<_, 3>(|rank| ends[rank].register(parts[rank]))[0].unwrap());
    for (rank, end) in (0..).zip(&ends) {
        windows[0][rank as usize].write(&[10 + rank as u8]);
        let at = |mr, offset| Place { mr, offset };
        let transfer = Transfer::new(at(source, 0), at(destination, rank), 1);
        (0..3).for_each(|peer| _ = end.put(peer, transfer));
    }
    ends.iter().for_each(Rank::progress);
    assert_eq!(
        windows[1].each_ref().map(|part| part.read()),
        [[10, 11, 12]; 3]
    );
}

#[rstest]
fn ranges_are_checked_against_the_rank_that_holds_them(rig: Rig) {
    let pair = Pair::of(
        Shm::default,
        [rig.host_buffer("near", 32), rig.host_buffer("far", 16)],
    );
    let (shm, lane) = (&pair.ours.shm, pair.ours.to(1));
    let signal = |offset| shm.put_signal(lane, Transfer::default(), pair.inc(offset, false));
    let refusals = [
        refusal(&rig, shm.put(lane, pair.transfer(25, 0, 8))),
        refusal(&rig, shm.put(lane, pair.transfer(0, 9, 8))),
        refusal(&rig, shm.put(lane, pair.transfer(usize::MAX, 0, 8))),
        refusal(&rig, shm.get(lane, pair.transfer(9, 0, 8))),
        refusal(&rig, signal(16)),
        refusal(&rig, signal(4)),
        refusal(
            &rig,
            shm.put(lane, Transfer::new(Place::default(), Place::default(), 1)),
        ),
    ];
    insta::assert_snapshot!(refusals.join("\n"), @r"
    InvalidArgument: 8 bytes at offset 25 do not fit in a region of 32
    InvalidArgument: 8 bytes at offset 9 do not fit in a region of 16
    InvalidArgument: 8 bytes at offset 18446744073709551615 do not fit in a region of 32
    InvalidArgument: 8 bytes at offset 9 do not fit in a region of 16
    InvalidArgument: 8 bytes at offset 16 do not fit in a region of 16
    InvalidArgument: a signal must be aligned to 8 bytes
    InvalidArgument: there is no such registration
    ");
    pair.finish(&pair.ours, shm.get(lane, pair.transfer(8, 24, 8)).unwrap());
    pair.finish(&pair.ours, pair.put(pair.transfer(24, 8, 8)));
}

#[rstest]
fn a_lane_must_exist(rig: Rig) {
    let pair = Pair::on_host(&rig, 8);
    let put = |lane| pair.ours.shm.put(lane, pair.transfer(0, 0, 8));
    let on = |context| Lane {
        context,
        ..pair.ours.to(1)
    };
    assert!(put(on(1)).is_ok());
    assert_eq!(
        refusal(&rig, put(on(2))),
        "InvalidArgument: there is no such context"
    );
    assert_eq!(
        refusal(&rig, put(pair.ours.to(2))),
        "InvalidArgument: there is no such rank"
    );
}

#[rstest]
fn destroying_a_context_ends_its_requests_and_no_others(rig: Rig) {
    let pair = Pair::on_host(&rig, 32);
    let Rank { shm, coll, .. } = &pair.theirs;
    let set = shm
        .create_context(*coll, config(1, Peers::Stride(1)))
        .unwrap();
    let (context, peer) = (0, 0);
    let doomed = |transfer| shm.get(Lane { set, context, peer }, transfer).unwrap();
    let (posted, _) = (
        doomed(pair.transfer(0, 0, 8)),
        pair.get(pair.transfer(8, 8, 8)),
    );
    let (_, last) = (doomed(pair.hinted(16, 8)), pair.get(pair.hinted(24, 8)));
    shm.destroy_context(set).unwrap();
    pair.finish(&pair.theirs, last);
    assert_eq!(
        [0, 8, 16, 24].map(|at| pair.has_arrived(at, 8)),
        [false, true, false, true]
    );
    assert_eq!(
        refusal(&rig, pair.theirs.test(posted)),
        "InvalidArgument: there is no such request"
    );
}

#[rstest]
fn what_is_in_the_ring_lands_before_its_window_goes(rig: Rig) {
    let pair = Pair::on_host(&rig, 8);
    pair.put(pair.transfer(0, 0, 8));
    pair.theirs.deregister(pair.mr);
    assert!(pair.has_arrived(0, 8));
}
