use ginproof_seams::hip::{AllocationProperties, Location};

use super::*;

#[test]
fn ranks_take_turns_in_a_fixed_order() {
    let rig = Rig::new();
    let ranks = Ranks::new(&rig, 3);
    let order = parking_lot::Mutex::new(Vec::new());
    ranks.run(|rank| {
        order.lock().push(running_rank().unwrap());
        ranks.bootstrap(rank).barrier(0..3, 7).unwrap();
        order.lock().push(10 + rank);
    });
    assert_eq!(*order.lock(), [0, 1, 2, 12, 10, 11]);
    assert_eq!(running_rank(), None);
}

#[test]
fn each_team_gathers_only_its_own_ranks() {
    let rig = Rig::new();
    let ranks = Ranks::new(&rig, 4);
    let gathered = ranks.run(|rank| {
        let first = rank / 2 * 2;
        let bootstrap = ranks.bootstrap(rank);
        let gathered = bootstrap.all_gather(first..first + 2, &[rank as u8]);
        gathered.unwrap().concat()
    });
    assert_eq!(gathered, [[0, 1], [0, 1], [2, 3], [2, 3]]);
}

#[test]
fn messages_keep_their_order_within_a_tag() {
    let rig = Rig::new();
    let ranks = Ranks::new(&rig, 2);
    let received = ranks.run(|rank| {
        let bootstrap = ranks.bootstrap(rank);
        for (tag, byte) in [(1, 10), (2, 20), (1, 30)] {
            bootstrap.send(1 - rank, tag, &[byte]).unwrap();
        }
        [2, 1, 1].map(|tag| bootstrap.receive(1 - rank, tag, 1).unwrap()[0])
    });
    assert_eq!(received, [[20, 10, 30]; 2]);
}

#[test]
fn a_rank_left_waiting_is_a_finding() {
    let rig = Rig::new();
    let message = "rank 0 was left waiting for rank 1 at barrier 0xBEEF";
    rig.expect(Finding::misuse(message));
    let ranks = Ranks::new(&rig, 2);
    let results = ranks.run(|rank| (rank == 0).then(|| ranks.bootstrap(0).barrier(0..2, 0xBEEF)));
    assert_eq!(results, [Some(Err(Status::Remote)), None]);
}

#[test]
fn a_wait_outside_a_run_ends_at_once() {
    let rig = Rig::new();
    let message = "rank 1 was left waiting for rank 0 at message 0x5";
    rig.expect(Finding::misuse(message));
    let received = Ranks::new(&rig, 2).bootstrap(1).receive(0, 5, 1);
    assert_eq!(received, Err(Status::Remote));
}

#[test]
fn a_failed_call_fails_the_peers_for_one_run() {
    let rig = Rig::new();
    let ranks = Ranks::new(&rig, 3);
    let _second = rig.on::<Barrier>().nth(2).fail(Status::System);
    let barrier = || ranks.run(|rank| ranks.bootstrap(rank).barrier(0..3, 1));
    let failures = [Status::Remote, Status::System, Status::Remote];
    assert_eq!(barrier(), failures.map(Err));
    assert_eq!(barrier(), [Ok(()); 3]);
}

#[test]
fn unread_unequal_and_misaddressed_messages_are_findings() {
    let rig = Rig::new();
    for message in [
        "rank 1 never took message 0x9 from rank 0",
        "rank 1 expected 2 bytes in message 0x8, and rank 0 sent 1",
        "0 is not a peer of rank 0",
        "1..2 is not a team of rank 0",
    ] {
        rig.expect(Finding::misuse(message));
    }
    let ranks = Ranks::new(&rig, 2);
    let results = ranks.run(|rank| {
        let bootstrap = ranks.bootstrap(rank);
        if rank == 1 {
            return bootstrap.receive(0, 8, 2).map(drop);
        }
        assert!(bootstrap.send(0, 1, &[]).is_err() && bootstrap.barrier(1..2, 1).is_err());
        bootstrap.send(1, 8, &[0]).and(bootstrap.send(1, 9, &[0]))
    });
    assert_eq!(results, [Ok(()), Err(Status::InvalidArgument)]);
}

#[test]
fn a_rank_that_panics_fails_the_test_and_frees_its_peers() {
    let verdict = Rig::new().run(|rig| {
        let ranks = Ranks::new(rig, 2);
        ranks.run(|rank| {
            assert!(rank == 0, "rank 1 gave up");
            ranks.bootstrap(rank).barrier(0..2, 1)
        });
    });
    assert!(verdict.to_string().contains("failure: rank 1 gave up"));
}

#[test]
fn a_rank_can_receive_or_fetch_only_from_a_peer() {
    let rig = Rig::new();
    rig.expect(Finding::misuse("2 is not a peer of rank 0"));
    rig.expect(Finding::misuse("0 is not a peer of rank 0"));
    let bootstrap = Ranks::new(&rig, 2).bootstrap(0);
    assert_eq!(bootstrap.receive(2, 1, 0), Err(Status::InvalidArgument));
    assert_eq!(
        bootstrap.fetch_fd(0, Handle(0)),
        Err(Status::InvalidArgument)
    );
}

#[test]
fn a_descriptor_can_be_fetched_only_until_a_link_breaks() {
    let rig = Rig::new();
    let (hip, bootstrap) = (rig.hip(), Ranks::new(&rig, 2).bootstrap(0));
    let properties = AllocationProperties::new(Location::Device(0), HandleType::PosixFd);
    let memory = hip.mem_create(4096, properties).unwrap();
    rig.expect(Finding::leak("fd#0"));
    bootstrap.fetch_fd(1, memory).unwrap();
    let _broken = rig.on::<SendTo>().fail(Status::System);
    bootstrap.send(1, 1, &[]).unwrap_err();
    assert_eq!(bootstrap.fetch_fd(1, memory), Err(Status::Remote));
    hip.mem_release(memory).unwrap();
}
