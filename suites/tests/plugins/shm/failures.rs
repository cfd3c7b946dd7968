//! A peer that fails, leaves or dies gives an error, and never a hang.
//!
//! These tests are serial with those that start a compiler. A new process holds a copy of
//! every socket for a moment, and would hide a hang-up.

use ginproof_fakes::Rig;
use ginproof_fakes::hip::MemcpyAsync;
use ginproof_seams::hip::HipError;
use ginproof_seams::rma::*;
use rstest::rstest;
use serial_test::serial;

use super::*;
use crate::rig;

/// Tests `request` until that fails, as it must within one look at the peer's socket.
fn failure_of(rig: &Rig, end: &Rank, request: Request) -> String {
    let ended = (0..=256)
        .map(|_| end.test(request))
        .find(|answer| *answer != Ok(false));
    refusal(rig, ended.expect("the request does not stay pending"))
}

#[rstest]
#[serial]
fn a_dead_peer_fails_requests_new_calls_and_the_context(rig: Rig) {
    let pair = Pair::on_host(&rig, 8);
    let (transfer, request) = (pair.transfer(0, 0, 8), pair.put(pair.transfer(0, 0, 8)));
    let Pair {
        ours, theirs, near, ..
    } = pair;
    assert!(!ours.has_failed());
    drop(theirs);
    let dead = "Remote: rank 1 has died or failed";
    assert_eq!(failure_of(&rig, &ours, request), dead);
    assert_eq!(refusal(&rig, ours.shm.put(ours.to(1), transfer)), dead);
    assert_eq!(refusal(&rig, ours.register(near.region())), dead);
    assert!(ours.has_failed());
}

#[rstest]
#[serial]
fn a_peer_that_closes_fails_only_what_it_had_not_served(rig: Rig) {
    let pair = Pair::on_host(&rig, 8);
    let served = pair.put(pair.transfer(0, 0, 8));
    pair.theirs.progress();
    let unserved = pair.put(pair.hinted(0, 8));
    pair.theirs.shm.close_coll(pair.theirs.coll).unwrap();
    assert!(!pair.ours.has_failed());
    assert_eq!(pair.ours.test(served), Ok(true));
    assert_eq!(
        failure_of(&rig, &pair.ours, unserved),
        "Remote: rank 1 has closed its connection"
    );
}

#[rstest]
#[serial]
fn a_target_that_cannot_store_shows_no_later_signal_and_tells_the_sender(rig: Rig) {
    let pair = Pair::on_gpu(&rig, 16);
    let request = pair.put_signal(pair.transfer(8, 8, 8), pair.inc(0, false));
    let _fail = rig.on::<MemcpyAsync>().once().fail(HipError::INVALID_VALUE);
    (0..2).for_each(|_| pair.theirs.progress());
    assert_eq!(pair.word(0), 0);
    let flushed = pair.theirs.flush(1);
    assert_eq!(
        refusal(&rig, flushed),
        "Hip: the GPU runtime failed: HIP error 1"
    );
    assert_eq!(
        failure_of(&rig, &pair.ours, request),
        "Remote: rank 1 has died or failed"
    );
}

#[rstest]
#[serial]
fn a_rank_that_has_failed_does_not_close_as_if_all_were_well(rig: Rig) {
    let pair = Pair::on_host(&rig, 8);
    pair.theirs.deregister(pair.mr);
    pair.put(pair.transfer(0, 0, 8));
    pair.theirs.progress();
    pair.theirs.shm.close_coll(pair.theirs.coll).unwrap();
    assert!(pair.ours.has_failed() && !pair.has_arrived(0, 8));
}

#[rstest]
#[serial]
fn a_signal_in_a_window_that_starts_unaligned_is_not_applied(rig: Rig) {
    let ([end], buffer) = (connect(Shm::default), rig.host_buffer("buf", 16));
    // SAFETY: it is a part of the buffer, which outlives its use.
    let unaligned = unsafe { Region::new(buffer.region().address() + 4, 8, PointerType::HOST) };
    let mr = end.register(unaligned).unwrap();
    let signal = crate::increment(Place { mr, offset: 0 }, false);
    let request = end.put_signal(0, Transfer::default(), signal);
    assert_eq!(
        failure_of(&rig, &end, request),
        "InvalidArgument: a signal must be aligned to 8 bytes"
    );
    assert_eq!(buffer.read(), [0; 16]);
}

#[rstest]
#[serial]
fn a_put_whose_bytes_cannot_be_read_fails_and_sends_nothing(rig: Rig) {
    let pair = Pair::on_gpu(&rig, 8);
    pair.far.fill(9);
    let _fail = rig.on::<MemcpyAsync>().once().fail(HipError::INVALID_VALUE);
    let request = pair.put(pair.transfer(0, 0, 8));
    pair.theirs.progress();
    let why = "Hip: the GPU runtime failed: HIP error 1";
    assert_eq!(failure_of(&rig, &pair.ours, request), why);
    assert_eq!(pair.far.read(), [9; 8]);
}

#[rstest]
#[serial]
fn a_signal_whose_word_cannot_be_read_is_not_overwritten(rig: Rig) {
    let pair = Pair::on_gpu(&rig, 8);
    pair.far.fill(9);
    pair.put_signal(Transfer::default(), pair.inc(0, false));
    let _fail = rig.on::<MemcpyAsync>().once().fail(HipError::INVALID_VALUE);
    assert!(pair.theirs.has_failed());
    assert_eq!(pair.far.read(), [9; 8]);
}

#[rstest]
#[serial]
fn a_get_whose_bytes_cannot_be_read_fails(rig: Rig) {
    let pair = Pair::on_host(&rig, 8);
    pair.ours.deregister(pair.mr);
    let request = pair.get(pair.transfer(0, 0, 8));
    pair.ours.progress();
    let why = "Remote: rank 0 has died or failed";
    assert_eq!(failure_of(&rig, &pair.theirs, request), why);
}

#[rstest]
#[serial]
fn a_get_whose_bytes_cannot_be_stored_fails(rig: Rig) {
    let pair = Pair::on_host(&rig, 8);
    let request = pair.get(pair.transfer(0, 0, 8));
    pair.theirs.deregister(pair.mr);
    pair.ours.progress();
    assert_eq!(
        failure_of(&rig, &pair.theirs, request),
        "InvalidArgument: there is no such registration"
    );
}
