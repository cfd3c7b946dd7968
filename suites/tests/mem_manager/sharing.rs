//! Memory that other ranks have mapped.

use ginproof_fakes::bootstrap::{Barrier, FetchFd, Receive, SendTo, running_rank};
use ginproof_memory::{Communicator, Peer};

use crate::job::*;

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn four_ranks_get_their_bytes_back_and_see_each_others(
    rig: Rig,
    #[values(FD, HandleType::Fabric)] handle_type: HandleType,
) {
    let job = Job::of(&rig, one_host(4));
    let own = [0, 1, 2, 3].map(|rank| job.own(rank, handle_type, 10 + rank as u8));
    let pairs = (0..4).flat_map(|from| {
        (0..4)
            .filter(move |&to| to != from)
            .map(move |to| (from, to))
    });
    let imports: Vec<_> = pairs
        .map(|(from, to)| (from, job.share(&own[from], from, to)))
        .collect();
    for round in [10, 20] {
        assert_eq!(job.each(Rank::suspend), [Ok(()); 4]);
        assert_eq!(
            [0, 1, 2, 3].map(|device| rig.hip().used_memory(device)),
            [0; 4]
        );
        assert!(
            imports
                .iter()
                .all(|(_, import)| rig.memory().device_view(import.address(), 1).is_none())
        );
        assert_eq!(job.each(Rank::resume), [Ok(()); 4]);
        for (from, import) in &imports {
            assert_eq!(rig.read_device(import.address(), 1), [round + *from as u8]);
        }
        // The same memory again, and not a copy of it.
        for (from, import) in &imports {
            rig.write_device(import.address(), &[round + 10 + *from as u8]);
            assert_eq!(
                rig.read_device(own[*from].address(), 1),
                [round + 10 + *from as u8]
            );
        }
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m14_m15_m17_the_calls_of_a_resume(rig: Rig) {
    let job = Job::of(&rig, one_host(2));
    let own = [1, 2, 3].map(|tag| job.own(0, FD, tag));
    let _imports = [0, 1].map(|index| job.share(&own[index], 0, 1));
    job.each(Rank::suspend);
    let (_, calls) = rig.record(|| job.each(Rank::resume));
    insta::allow_duplicates! {
        assert_snapshot!(calls.only(&["bootstrap.", "hip.mem_import", "os.close"]), @"
        bootstrap.all_gather(0..2, [1]) -> [2]
        bootstrap.all_gather(0..2, [1]) -> [2]
        bootstrap.barrier(0..2, 48879)
        bootstrap.barrier(0..2, 48879)
        bootstrap.all_gather(0..2, [8]) -> [2]
        bootstrap.all_gather(0..2, [8]) -> [2]
        bootstrap.receive(0, 65261, 208) -> [208]
        bootstrap.send(1, 65261, [208])
        bootstrap.all_gather(0..2, [1]) -> [2]
        bootstrap.fetch_fd(0, mem#6) -> fd#2
        hip.mem_import(fd#2) -> mem#8
        os.close(fd#2)
        bootstrap.fetch_fd(0, mem#7) -> fd#3
        hip.mem_import(fd#3) -> mem#9
        os.close(fd#3)
        bootstrap.all_gather(0..2, [1]) -> [2]
        bootstrap.barrier(0..2, 51966)
        bootstrap.barrier(0..2, 51966)
        ");
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m14_only_ranks_with_exports_send_and_are_listened_to(rig: Rig) {
    let job = Job::of(&rig, one_host(4));
    let own = [1, 3].map(|rank| job.own(rank, FD, 1));
    let _imports = [job.share(&own[0], 1, 0), job.share(&own[1], 3, 0)];
    job.each(Rank::suspend);
    let (sender, sources) = std::sync::mpsc::channel();
    let _listening = rig
        .on::<Receive>()
        .when(|_| running_rank() == Some(2))
        .with(move |call, next| {
            sender.send(call.from).unwrap();
            next(call)
        });
    let (_, calls) = rig.record(|| job.each(Rank::resume));
    assert_eq!(calls.of::<SendTo>().len(), 6);
    assert_eq!(Vec::from_iter(sources.try_iter()), [1, 3]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m14_a_record_has_no_byte_that_was_not_set(rig: Rig) {
    let job = Job::of(&rig, one_host(2));
    let own = job.own(1, FD, 1);
    let _import = job.share(&own, 1, 0);
    job.each(Rank::suspend);
    let (_, calls) = rig.record(|| job.each(Rank::resume));
    let handle = calls.of::<FetchFd>()[0].handle.0;
    let words = [own.address().0, 1, 1, PAGE as u64, 1, handle];
    let record = [words.map(u64::to_le_bytes).concat(), vec![0; 56]].concat();
    assert_eq!(calls.of::<SendTo>()[0].bytes, record);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m14_a_fabric_entry_that_was_never_exported_is_exported_for_its_record(rig: Rig) {
    let job = Job::of(&rig, one_host(2));
    job.each(Rank::suspend);
    let late = job.own(0, HandleType::Fabric, 1);
    job.ranks[0]
        .manager
        .mark_exported(late.address(), 1)
        .unwrap();
    let (_, calls) = rig.record(|| job.each(Rank::resume));
    assert!(calls.of::<SendTo>()[0].bytes[40..].starts_with(b"ginproof"));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case(2, 0)]
#[case(0, 8)]
fn m15_m16_an_import_needs_its_owners_rank_and_address(
    rig: Rig,
    #[case] rank: u32,
    #[case] shift: usize,
) {
    let job = Job::of(&rig, one_host(3));
    let own = job.own(0, FD, 1);
    let address = own.address().offset(shift);
    let _import = job.share_as(&own, 0, 1, Origin { rank, address });
    job.each(Rank::suspend);
    let error = job.each(|rank| rank.manager.resume())[1].unwrap_err();
    assert_eq!(
        (error, error.status()),
        (Error::NoExport { rank, address }, Status::System)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m15_m16_an_import_needs_its_owners_size(rig: Rig) {
    let job = Job::of(&rig, one_host(2));
    let own = job.enter(0).block(Kind::Scratch, 2);
    let shareable = job.ranks[0].manager.export(&own, 1).unwrap();
    let importer = job.enter(1);
    let _half = importer.import(shareable, origin(0, &own), Kind::Scratch);
    job.each(Rank::suspend);
    assert_eq!(
        job.each(Rank::resume),
        [Err(Status::Remote), Err(Status::System)]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case(FD, Err(Status::InvalidUsage))]
#[case(HandleType::Fabric, Ok(()))]
fn m16_only_a_fabric_handle_reaches_another_host(
    rig: Rig,
    #[case] handle_type: HandleType,
    #[case] resumed: Result<(), Status>,
) {
    let job = Job::of(&rig, vec![Peer::new(0, 0, 0), Peer::new(1, 0, 1)]);
    let own = job.own(0, handle_type, 1);
    let _import = job.share(&own, 0, 1);
    job.each(Rank::suspend);
    assert_eq!(job.each(Rank::resume)[1], resumed);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m16_an_unknown_handle_type_is_refused(rig: Rig) {
    let job = Job::of(&rig, one_host(2));
    let own = job.own(0, FD, 1);
    let _import = job.share(&own, 0, 1);
    job.each(Rank::suspend);
    let _newer = rig.on::<SendTo>().with(|mut call, next| {
        call.bytes[32] = 4;
        next(call)
    });
    assert_eq!(job.each(Rank::resume)[1], Err(Status::InvalidUsage));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m16_m17_the_walk_goes_on_and_all_meet_and_stay_suspended(rig: Rig) {
    let job = Job::of(&rig, one_host(2));
    let own = [1, 2, 3].map(|tag| job.own(0, FD, tag));
    let imports = own.each_ref().map(|block| job.share(block, 0, 1));
    job.each(Rank::suspend);
    let _no_fd = rig.on::<FetchFd>().once().fail(Status::System);
    let _no_map = rig
        .on::<calls::MemMap>()
        .when(|_| running_rank() == Some(1))
        .once()
        .fail(BROKEN);

    let (results, calls) = rig.record(|| job.each(|rank| (rank.resume(), rank.is_suspended())));
    assert_eq!(
        results,
        [(Err(Status::Remote), true), (Err(Status::System), true)]
    );
    let states = job.ranks[1].states(&imports);
    assert_eq!(
        states,
        [
            EntryState::Active,
            EntryState::Released,
            EntryState::Released
        ]
    );
    assert_eq!(
        calls
            .of::<Barrier>()
            .iter()
            .filter(|call| call.tag == 0xCAFE)
            .count(),
        2
    );

    assert_eq!(job.each(Rank::resume), [Ok(()); 2]);
    assert_eq!(first_bytes(&rig, &imports), [1, 2, 3]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m17_the_memory_is_resumed_even_if_the_last_barrier_fails(rig: Rig) {
    let job = Job::of(&rig, one_host(2));
    job.each(Rank::suspend);
    let _down = rig
        .on::<Barrier>()
        .when(|call| call.tag == 0xCAFE)
        .fail(Status::Timeout);
    assert_eq!(
        job.each(|rank| (rank.resume(), rank.is_suspended())),
        [(Err(Status::Timeout), false); 2]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m17_only_a_rank_that_is_alone_can_do_without_a_bootstrap(rig: Rig) {
    let join = |rank, ranks| {
        status(Communicator::join(
            &rig.allocators(),
            rank,
            one_host(ranks),
            None,
        ))
    };
    assert_eq!(join(0, 1), Ok(()));
    assert_eq!(
        [join(0, 2), join(1, 1), join(0, 0)],
        [Err(Status::InvalidArgument); 3]
    );
}

#[rstest]
fn a_resume_ends_at_a_first_barrier_that_fails(rig: Rig) {
    let job = Job::of(&rig, one_host(2));
    job.each(Rank::suspend);
    let first = rig.on::<Barrier>().when(|_| running_rank() == Some(0));
    let _broken = first.once().fail(Status::Timeout);
    let resumed = job.each(Rank::resume);
    assert_eq!(resumed, [Err(Status::Timeout), Err(Status::Remote)]);
    assert!(job.ranks.iter().all(Rank::is_suspended));
}

#[rstest]
fn a_resume_ends_at_exports_that_cannot_be_sent(rig: Rig) {
    let job = Job::of(&rig, one_host(2));
    let own = job.own(0, FD, 1);
    let _import = job.share(&own, 0, 1);
    job.each(Rank::suspend);
    let _broken = rig.on::<SendTo>().once().fail(Status::Timeout);
    let resumed = job.each(Rank::resume);
    assert_eq!(resumed, [Err(Status::Timeout), Err(Status::Remote)]);
    assert!(job.ranks.iter().all(Rank::is_suspended));
}

#[rstest]
fn a_resumed_import_keeps_its_handle_until_it_is_freed(rig: Rig) {
    let job = Job::of(&rig, one_host(2));
    let own = job.own(0, FD, 1);
    let import = job.share(&own, 0, 1);
    job.each(Rank::suspend);
    assert_eq!(job.each(Rank::resume), [Ok(()); 2]);
    let (_, calls) = rig.record(|| drop(import));
    assert_eq!(calls.of::<calls::MemRelease>().len(), 1);
}
