//! A peer that fails, leaves or dies gives an error, and never a hang.

use ginproof_fakes::Rig;
use ginproof_fakes::hip::MemcpyAsync;
use ginproof_seams::hip::HipError;
use ginproof_seams::rma::*;
use ginproof_suites::child::{Child, Patience};
use rstest::rstest;

use super::*;
use crate::rig;

/// Tests `request` until that fails, as it must within one look at the peer's socket.
fn failure_of(rig: &Rig, end: &End, request: Request) -> String {
    let ended = (0..=256)
        .map(|_| end.test(request))
        .find(|answer| *answer != Ok(false));
    refusal(rig, ended.expect("the request does not stay pending"))
}

#[rstest]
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
fn a_target_that_cannot_store_shows_no_later_signal_and_tells_the_sender(rig: Rig) {
    let pair = Pair::on_gpu(&rig, 16);
    let request = pair.put_signal(pair.transfer(8, 8, 8), pair.inc(0, false));
    let _fail = rig.on::<MemcpyAsync>().once().fail(HipError::INVALID_VALUE);
    (0..2).for_each(|_| pair.theirs.progress());
    assert_eq!(pair.word(0), 0);
    let flushed = pair.theirs.shm.flush(pair.theirs.to(1), Mr::NULL);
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
fn a_rank_that_has_failed_does_not_close_as_if_all_were_well(rig: Rig) {
    let pair = Pair::on_host(&rig, 8);
    pair.theirs
        .shm
        .deregister(pair.theirs.coll, pair.mr)
        .unwrap();
    pair.put(pair.transfer(0, 0, 8));
    pair.theirs.progress();
    pair.theirs.shm.close_coll(pair.theirs.coll).unwrap();
    assert!(pair.ours.has_failed() && !pair.has_arrived(0, 8));
}

#[rstest]
fn a_signal_in_a_window_that_starts_unaligned_is_not_applied(rig: Rig) {
    let ([end], buffer) = (connect(Shm::default), rig.host_buffer("buf", 16));
    // SAFETY: it is a part of the buffer, which outlives its use.
    let unaligned = unsafe { Region::new(buffer.region().address() + 4, 8, PointerType::HOST) };
    let place = Place {
        mr: end.register(unaligned).unwrap(),
        offset: 0,
    };
    let signal = Signal {
        place,
        op: SignalOp::Inc,
        value: 1,
        strong: false,
    };
    let request = end
        .shm
        .put_signal(end.to(0), Transfer::default(), signal)
        .unwrap();
    assert_eq!(
        failure_of(&rig, &end, request),
        "InvalidArgument: a signal must be aligned to 8 bytes"
    );
    assert_eq!(buffer.read(), [0; 16]);
}

#[rstest]
fn a_process_that_is_killed_is_noticed_and_had_no_file(rig: Rig) {
    assert_set_up_ends();
    let mut peer = Child::fork(|test| {
        let shm = Shm::default();
        let (listener, address) = shm.listen(0).unwrap();
        test.send(&address.0.to_vec());
        let theirs: Vec<u8> = test.receive().unwrap();
        shm.connect(
            listener,
            &[Address(theirs.try_into().unwrap()), address],
            1,
            None,
        )
        .unwrap();
        let open = std::fs::read_dir("/proc/self/fd").unwrap();
        let open =
            open.filter_map(|fd| Some(fd.ok()?.path().read_link().ok()?.display().to_string()));
        let mapped = std::fs::read_to_string("/proc/self/maps").unwrap();
        // A mutation sweep maps a file of its own, to see what this test reaches.
        let shared = mapped
            .lines()
            .filter(|line| line.contains(" rw-s ") && !line.contains("/mutants.work/"));
        let files = open
            .filter(|name| name.contains("shm"))
            .chain(shared.map(String::from));
        test.send(&files.collect::<Vec<_>>());
        test.receive::<()>();
    })
    .unwrap();
    let shm = Shm::default();
    let (listener, address) = shm.listen(0).unwrap();
    peer.send(&address.0.to_vec());
    let theirs: Vec<u8> = peer.receive(Patience::DEFAULT).unwrap();
    let coll = shm
        .connect(
            listener,
            &[address, Address(theirs.try_into().unwrap())],
            0,
            None,
        )
        .unwrap();
    let set = shm
        .create_context(coll, config(1, Peers::Stride(1)))
        .unwrap();
    let files: Vec<String> = peer.receive(Patience::DEFAULT).unwrap();
    assert!(
        files.len() >= 4 && files.iter().all(|file| file.ends_with("(deleted)")),
        "{files:?}"
    );

    assert_eq!(shm.last_error(set), Ok(false));
    drop(peer);
    assert_eq!(shm.last_error(set), Ok(true));
    assert_eq!(
        rig.take_logs().warnings(),
        ["RMA/Shm: rank 1 has died or failed"]
    );
}

#[rstest]
#[ignore = "only root can be another user; scripts/real/plugin-users.sh runs it"]
fn a_process_of_another_user_cannot_attach(rig: Rig) {
    const NOBODY: u32 = 65534;
    let shm = Shm::default();
    let (listener, ours) = shm.listen(0).unwrap();
    let mut stranger = Child::fork(|test| {
        // SAFETY: it changes only this process.
        assert_eq!(unsafe { libc::setuid(NOBODY) }, 0);
        let (listener, address) = shm.listen(0).unwrap();
        let status = shm
            .connect(listener, &[ours, address], 1, Some(&RAISED))
            .map(drop);
        test.send(&(Status::code(status), address.0.to_vec()));
        test.receive::<()>();
    })
    .unwrap();
    let (code, theirs): (u32, Vec<u8>) = stranger.receive(Patience::DEFAULT).unwrap();
    assert_eq!(Status::check(code), Err(Status::InvalidUsage));
    let addresses = [ours, Address(theirs.try_into().unwrap())];
    let refused = shm.connect(listener, &addresses, 0, Some(&RAISED));
    assert_eq!(
        refusal(&rig, refused),
        "InvalidUsage: rank 1 belongs to another user"
    );
}
