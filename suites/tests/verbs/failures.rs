//! Error completions, and verbs that fail.

use ginproof_fakes::verbs::*;
use ginproof_fakes::{Call, FaultMode, Rig, sweep};
use ginproof_seams::rma::{Lane, MrFlags, Place, Rma, Transfer};
use ginproof_seams::verbs::Errno;
use rstest::rstest;

use crate::cluster::*;
use crate::rig;

/// R28.
#[rstest]
fn an_error_completion_fails_its_request_and_all_after_it_but_none_before(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    let (verbs, set) = (bench.verbs(), bench.sets[0]);
    let nothing = Transfer::default();
    let before = bench.put(nothing.hinted(true));
    let (failing, after) = (bench.put(bench.hinted(8)), bench.put(nothing));
    let peer = bench.cluster.colls[1];
    verbs.deregister(peer, bench.windows[1]).unwrap();

    assert_eq!(bench.test(before), Ok(true));
    assert_eq!([bench.test(failing), bench.test(after)], [Err(Remote); 2]);
    assert_eq!(verbs.last_error(set), Ok(true));
    let why = "a work request to rank 1 ended with status 10 (the remote memory is not registered)";
    assert_warnings(&rig, [why]);

    let _dead = rig.on::<PostSend>().never();
    assert_eq!(bench.put_to(1, bench.hinted(8)), Err(Remote));
    assert_eq!(bench.flush(1, bench.windows[0]), Err(Remote));
}

#[rstest]
fn progress_finds_that_a_peer_has_gone_and_still_serves_the_others(rig: Rig) {
    let bench = Bench::of(&rig, 3);
    let (verbs, set) = (bench.verbs(), bench.sets[0]);
    bench.close(1).unwrap();
    bench.put(bench.transfer(0, 0, 8));
    bench.put_to(2, bench.transfer(0, 0, 64)).unwrap();
    assert_eq!(verbs.last_error(set), Ok(false));
    assert_eq!(verbs.progress(set), Ok(()));
    assert_eq!(verbs.last_error(set), Ok(true));
    let why = "a work request to rank 1 ended with status 12 (the peer did not answer)";
    assert_warnings(&rig, [why]);
    assert_eq!(bench.buffers[2].read(), initial(0));
}

#[rstest]
fn nothing_is_posted_after_a_post_that_failed(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    let held = bench.put(bench.hinted(8));
    let _full = rig.on::<PostSend>().once().fail(Errno::NO_MEMORY);
    let lost = bench.put_to(1, bench.transfer(0, 0, 8));
    assert_eq!((lost, bench.test(held)), (Err(System), Err(System)));
    assert_eq!(bench.chains(), [""; 0]);
}

/// Fails the `nth` call of a kind, on whichever rank makes it.
fn create_fails_everywhere<C: Call<Reply = Result<T, Errno>>, T>(nth: usize) {
    let rig = Rig::new();
    let cluster = Cluster::of(&rig, 3);
    let before = rig.ledger().live();
    let _fail = rig.on::<C>().nth(nth).fail(Errno::NO_MEMORY);
    let mut errors: Vec<_> = (cluster.create(config(2)).iter())
        .map(|set| set.unwrap_err())
        .collect();
    errors.sort_by_key(|status| *status as u32);
    assert_eq!(errors, [System, Remote, Remote]);
    assert_eq!(rig.ledger().live(), before);
    assert!(cluster.create(config(2)).iter().all(Result::is_ok));
}

#[test]
fn a_failure_in_any_step_of_a_create_leaves_no_rank_waiting_and_nothing_behind() {
    create_fails_everywhere::<CreateCq, _>(1);
    create_fails_everywhere::<CreateQp, _>(18);
    create_fails_everywhere::<ModifyQp, _>(1);
    create_fails_everywhere::<ModifyQp, _>(54);
    create_fails_everywhere::<RegMr, _>(2);
}

#[rstest]
fn a_card_that_does_not_open_fails_every_ranks_connect(rig: Rig) {
    cards(&rig, [Card::roce("good", 1), Card::roce("bad", 2)]);
    let _gone = (rig.on::<Open>().when(|call| call.name == "bad").nth(2)).fail(Errno::NO_DEVICE);
    let answers = Cluster::try_of(&rig, 2).err().unwrap();
    assert_eq!(answers, [Err(Remote), Err(System)]);
}

#[test]
fn no_failure_in_a_whole_life_leaks_or_is_swallowed() {
    let report = sweep(|rig| {
        let buffer = rig.host_buffer("buf", 16);
        let verbs = start(rig)?;
        let (listener, address) = verbs.listen(0)?;
        let coll = connect_alone(rig, &verbs, listener, &[address], 0)?;
        let mr = verbs.register(coll, buffer.region(), MrFlags::NONE)?;
        let set = verbs.create_context(coll, config(2))?;
        let transfer = Transfer::new(Place { mr, offset: 0 }, Place { mr, offset: 8 }, 8);
        let (context, peer) = (1, 0);
        let put = verbs.put(Lane { set, context, peer }, transfer)?;
        assert!(verbs.test(coll, put)?);
        verbs.destroy_context(set)?;
        verbs.deregister(coll, mr)?;
        verbs.close_coll(coll)
    });
    report.assert_clean();
    // The fork set-up, which is optional; the probe, which is meant to fail; and the end of the
    // look at the ports, which is only logged.
    let absorbed = [
        "ibv.fork_init",
        "ibv.reg_dmabuf_mr",
        "ibv.dealloc_pd",
        "ibv.close",
    ];
    assert_eq!(report.absorbed(FaultMode::Once), absorbed);
}

#[rstest]
fn a_close_releases_all_that_it_can_and_says_what_it_could_not(rig: Rig) {
    let bench = Bench::configured(&rig, 1, |_| config(2));
    let _stuck = rig.on::<DestroyQp>().once().fail(Errno::INVALID);
    assert_eq!(bench.close(0), Err(System));
    let left = ["buf0", "hca#1", "pd#1", "cq#0", "qp#0"];
    assert_eq!(rig.ledger().live(), left);
    let why = [
        "could not free a protection domain: Device or resource busy (os error 16)",
        "could not free a queue pair: Invalid argument (os error 22)",
    ];
    assert_warnings(&rig, why);
}
