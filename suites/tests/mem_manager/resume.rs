//! Getting our own memory again.

use ginproof_memory::Peer;
use ginproof_seams::hip::Access;

use crate::job::*;

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m11_only_what_is_suspended_can_be_resumed(rig: Rig) {
    let rank = Rank::alone(&rig);
    let results = [rank.resume(), rank.suspend(), rank.resume(), rank.resume()];
    assert_eq!(
        results,
        [
            Err(Status::InvalidUsage),
            Ok(()),
            Ok(()),
            Err(Status::InvalidUsage)
        ]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m12_offloaded_bytes_come_back_and_scratch_bytes_do_not(rig: Rig) {
    let rank = Rank::alone(&rig);
    let blocks = [Kind::Offload, Kind::Scratch].map(|kind| rank.block(kind, 2));
    blocks
        .iter()
        .for_each(|block| rig.write_device(block.address(), &[7; 2 * PAGE]));
    rank.suspend().unwrap();
    let (_, calls) = rig.record(|| rank.resume().unwrap());
    insta::allow_duplicates! {
        assert_snapshot!(calls.only(&["hip.mem", "hip.host", "hip.address"]), @"
        hip.mem_create(8192, Device(0) PosixFd uncached rdma) -> mem#2
        hip.mem_map(va#1, 8192, mem#2)
        hip.mem_set_access(va#1, 8192, Device(0) rw)
        hip.mem_create(8192, Device(0) PosixFd uncached rdma) -> mem#3
        hip.mem_map(va#0, 8192, mem#3)
        hip.mem_set_access(va#0, 8192, Device(0) rw)
        hip.memcpy(va#0, pin#0, 8192, HostToDevice)
        hip.host_free(pin#0)
        ");
    }
    let contents = blocks
        .each_ref()
        .map(|block| rig.read_device(block.address(), 2 * PAGE));
    assert!(contents == [[7; 2 * PAGE], [FRESH; 2 * PAGE]]);
    assert_eq!(
        (rank.states(&blocks)[0], rank.manager.totals().backups),
        (EntryState::Active, 0)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m12_memory_comes_back_on_its_own_device(rig: Rig) {
    rig.hip().set_device_count(2);
    let rank = Rank::alone(&rig);
    rig.hip().set_device(1).unwrap();
    let block = rank.block(Kind::Scratch, 1);
    rank.suspend().and(rank.resume()).unwrap();
    assert_eq!(
        [0, 1].map(|device| rig.hip().used_memory(device)),
        [0, PAGE]
    );
    assert_eq!(
        rig.hip().access(block.address(), Location::Device(1)),
        Some(Access::ReadWrite)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m12_export_peers_in_our_process_get_access_if_they_can(rig: Rig) {
    let places = [(0, 0), (0, 0), (0, 0), (0, 1), (1, 0), (0, 0)];
    let peers = (0..)
        .zip(places)
        .map(|(device, (host, process))| Peer::new(host, process, device));
    let job = Job::of(&rig, peers.collect());
    rig.hip()
        .configure_device(1, |device| device.unreachable_peers = vec![0]);
    let block = job.own(0, FD, 1);
    for peer in [1, 2, 3, 4, 99] {
        job.ranks[0]
            .manager
            .mark_exported(block.address(), peer)
            .unwrap();
    }
    assert_eq!(
        [job.each(Rank::suspend), job.each(Rank::resume)],
        [[Ok(()); 6]; 2]
    );
    let reaches = |&device: &i32| {
        rig.hip().access(block.address(), Location::Device(device)) == Some(Access::ReadWrite)
    };
    assert_eq!((0..6).filter(reaches).collect::<Vec<_>>(), [0, 2]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m13_a_failure_stops_the_walk_and_a_retry_visits_what_is_released(rig: Rig) {
    let rank = Rank::alone(&rig);
    let blocks = [1; 3].map(|pages| rank.block(Kind::Offload, pages));
    rank.suspend().unwrap();
    let _full = rig
        .on::<calls::MemCreate>()
        .nth(2)
        .fail(HipError::OUT_OF_MEMORY);
    assert_eq!(
        (rank.resume(), rank.is_suspended()),
        (Err(Status::Hip), true)
    );
    let states = rank.states(&blocks);
    assert_eq!(
        states,
        [
            EntryState::Released,
            EntryState::Released,
            EntryState::Active
        ]
    );
    assert_eq!(rank.manager.totals().backups, 2 * PAGE);
    let (retried, calls) = rig.record(|| rank.resume());
    assert_eq!((retried, calls.of::<calls::MemCreate>().len()), (Ok(()), 2));
}

/// The rig fails the test if a rank is left waiting.
#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m13_a_rank_that_fails_takes_its_peers_with_it(rig: Rig) {
    let job = Job::of(&rig, one_host(4));
    let _block = job.own(2, FD, 1);
    job.each(Rank::suspend);
    let _full = rig
        .on::<calls::MemCreate>()
        .once()
        .fail(HipError::OUT_OF_MEMORY);
    let errors = [Status::Remote, Status::Remote, Status::Hip, Status::Remote];
    assert_eq!(job.each(Rank::resume), errors.map(Err));
    assert_eq!(job.each(Rank::resume), [Ok(()); 4]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn b14_a_failed_restore_unmaps_releases_and_keeps_the_backup(rig: Rig) {
    let rank = Rank::alone(&rig);
    let block = rank.block(Kind::Offload, 1);
    rig.write_device(block.address(), &[7]);
    rank.suspend().unwrap();
    let before = rig.ledger().live();
    let _failing = rig.on::<calls::Memcpy>().once().fail(BROKEN);
    assert_eq!(
        (rank.resume(), rig.ledger().live()),
        (Err(Status::Hip), before)
    );
    assert_eq!(
        (rank.resume(), rig.read_device(block.address(), 1)),
        (Ok(()), vec![7])
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn b14_a_mapping_that_could_not_be_undone_is_undone_first(
    rig: Rig,
    #[values("resume", "untrack", "drop")] next: &str,
) {
    let rank = Rank::alone(&rig);
    let start = left_mapped(&rig, &rank);
    match next {
        "resume" => rank.resume().and(rank.suspend()).unwrap(),
        "untrack" => {
            untrack(&rank.manager, start).unwrap();
            rig.hip().address_free(start, PAGE).unwrap();
        }
        _ => {}
    }
    drop(rank);
    assert_eq!(rig.ledger().live(), [""; 0]);
}

/// A suspended block that a failed resume has left mapped.
fn left_mapped(rig: &Rig, rank: &Rank) -> DevicePtr {
    let start = rank.block(Kind::Offload, 1).into_raw();
    rank.suspend().unwrap();
    let _failing = rig.on::<calls::Memcpy>().once().fail(BROKEN);
    let _stuck = rig.on::<calls::MemUnmap>().once().fail(BROKEN);
    assert_eq!(rank.resume(), Err(Status::Hip));
    start
}

#[rstest]
fn b14_an_entry_that_still_cannot_be_unmapped_is_neither_remapped_nor_forgotten(rig: Rig) {
    let rank = Rank::alone(&rig);
    let start = left_mapped(&rig, &rank);
    let _stuck = rig.on::<calls::MemUnmap>().fail(BROKEN);
    let _occupied = rig.on::<calls::MemMap>().never();
    assert_eq!(rank.resume(), Err(Status::Hip));
    assert_eq!(status(untrack(&rank.manager, start)), Err(Status::Hip));
    assert_eq!(rank.manager.state(start), Some(EntryState::Released));
}
