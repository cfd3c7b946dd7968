//! `ncclCommSuspend`, `ncclCommResume` and `ncclCommMemStats`.

use std::sync::Arc;

use ginproof_fakes::bootstrap::running_rank;
use ginproof_fakes::group::{AsyncState, Enqueue, Fail, FakeGroup, Open};
use ginproof_memory::Communicator;
use ginproof_seams::group::{Group, Queue};

use crate::job::*;

/// A rank on device 0, while device 1 is current.
fn on_another_device(rig: &Rig) -> Rank {
    rig.hip().set_device_count(2);
    rig.hip().set_device(1).unwrap();
    Rank::alone(rig)
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m18_other_flags_are_refused_before_a_group_opens(rig: Rig, #[values(0, 2, 3, -1)] flags: i32) {
    let _unopened = rig.on::<Open>().never();
    assert_eq!(
        status(Rank::alone(&rig).manager.suspend(flags)),
        Err(Status::InvalidArgument)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m19_the_work_is_queued_in_a_group_and_the_device_restored(rig: Rig) {
    let rank = on_another_device(&rig);
    let (_, calls) = rig.record(|| rank.suspend().unwrap());
    insta::allow_duplicates! {
        assert_snapshot!(calls.only(&["hip.", "group."]), @"
        hip.get_device() -> 1
        group.open()
        hip.set_device(0)
        group.enqueue(Tasks)
        group.close()
        hip.get_device() -> 0
        hip.set_device(0)
        hip.device_synchronize()
        hip.set_device(0)
        hip.set_device(1)
        ");
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m19_a_failed_restore_is_reported(rig: Rig) {
    let rank = on_another_device(&rig);
    let _lost = rig
        .on::<calls::SetDevice>()
        .when(|call| call.device == 1)
        .fail(BROKEN);
    assert_eq!(
        (rank.suspend(), rank.is_suspended()),
        (Err(Status::Hip), true)
    );
}

#[rstest]
fn m19_nothing_is_queued_if_our_device_cannot_be_made_current(rig: Rig) {
    let rank = on_another_device(&rig);
    let _lost = rig.on::<calls::SetDevice>().once().fail(BROKEN);
    let _unqueued = rig.on::<Enqueue>().never();
    assert_eq!(rank.suspend(), Err(Status::Hip));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m19_a_non_blocking_communicator_returns_its_state(rig: Rig) {
    let manager = Manager::start(&rig.alone(&rig.allocators()).non_blocking());
    let _busy = rig.on::<AsyncState>().once().fail(Status::InProgress);
    assert_eq!(
        status(manager.suspend(SUSPEND_MEM)),
        Err(Status::InProgress)
    );
    assert_eq!(manager.resume(), Ok(()));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m19_without_groups_the_work_runs_at_once(rig: Rig) {
    let comm = Communicator::join(&rig.allocators(), 0, one_host(1), None).unwrap();
    let manager = Manager::start(&comm.non_blocking());
    assert_eq!(status(manager.resume()), Err(Status::InvalidUsage));
    let _busy = rig.on::<calls::DeviceSynchronize>().once().fail(BROKEN);
    assert!(matches!(
        manager.suspend(SUSPEND_MEM),
        Err(Error::Hip { .. })
    ));
    assert_eq!(
        (manager.suspend(SUSPEND_MEM), manager.stat(Stat::Suspended)),
        (Ok(()), Ok(1))
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m19_a_call_that_fails_before_it_is_queued_can_still_join_the_others(rig: Rig) {
    let job = Job::of(&rig, one_host(2));
    job.each(Rank::suspend);
    let _lost = rig
        .on::<calls::SetDevice>()
        .when(|_| running_rank() == Some(1))
        .once()
        .fail(BROKEN);
    assert_eq!(
        job.each(|rank| rank.resume().or_else(|_| rank.resume())),
        [Ok(()); 2]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m20_a_shared_manager_is_refused_and_fails_the_group(rig: Rig) {
    let rank = Rank::alone(&rig);
    let split = rank.manager.share(&rig.alone(&rank.process));
    let (refused, calls) = rig.record(|| [rank.suspend(), status(split.suspend(SUSPEND_MEM))]);
    assert_eq!(refused, [Err(Status::InvalidUsage); 2]);
    assert_eq!(calls.of::<Fail>()[0].status, Status::InvalidUsage);
    drop(split);
    assert_eq!(rank.suspend(), Ok(()));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m20_the_wrong_state_is_allowed_after_the_opposite_call(
    rig: Rig,
    #[values(false, true)] suspended: bool,
) {
    let (rank, group) = (Rank::alone(&rig), rig.fake::<FakeGroup>());
    let mut calls = [Rank::suspend, Rank::resume];
    if suspended {
        rank.suspend().unwrap();
        calls.reverse();
    }
    group.open();
    let (queued, journal) = rig.record(|| calls.map(|call| call(&rank)));
    assert_eq!(
        (queued, journal.of::<calls::DeviceSynchronize>().len()),
        ([Ok(()); 2], 0)
    );
    assert_eq!((group.close(), rank.is_suspended()), (Ok(()), suspended));
    let _refused_early = rig.on::<Enqueue>().never();
    assert_eq!(calls[1](&rank), Err(Status::InvalidUsage));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m20_the_state_is_checked_again_when_the_work_runs(rig: Rig) {
    let (rank, group) = (Rank::alone(&rig), rig.fake::<FakeGroup>());
    group.open();
    assert_eq!([rank.suspend(), rank.suspend()], [Ok(()); 2]);
    assert_eq!(group.close(), Err(Status::InvalidUsage));
    assert_eq!(
        rig.take_logs().warnings(),
        ["the memory is suspended already"]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case("", Queue::Tasks)]
#[case("1", Queue::Jobs)]
fn m21_tasks_and_jobs_set_their_device(rig: Rig, #[case] switch: &str, #[case] queue: Queue) {
    rig.set_param("NCCL_ENQUEUE_REARCH_ENABLE", switch);
    let (rank, group, hip) = (on_another_device(&rig), rig.fake::<FakeGroup>(), rig.hip());
    let _on_ours = rig
        .on::<calls::DeviceSynchronize>()
        .with(move |call, next| {
            assert_eq!(hip.current_device(), 0);
            next(call)
        });
    group.open();
    rank.suspend().and_then(|()| group.close()).unwrap();
    assert_eq!(
        (
            rig.journal().of::<Enqueue>()[0].queue,
            rig.hip().current_device()
        ),
        (queue, 1)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m22_the_statistics_count_local_memory(rig: Rig) {
    let job = Job::of(&rig, one_host(2));
    let theirs = job.own(1, FD, 1);
    let (_import, rank) = (job.share(&theirs, 1, 0), job.enter(0));
    let _own = [(Kind::Persist, 1), (Kind::Scratch, 2), (Kind::Offload, 4)]
        .map(|(kind, pages)| rank.block(kind, pages));
    let stats =
        || [0, 1, 2, 3].map(|code| rank.manager.stat(Stat::from_code(code).unwrap()).unwrap());
    assert_eq!(stats(), [6 * PAGE, 0, PAGE, 7 * PAGE]);
    job.each(Rank::suspend);
    assert_eq!(stats(), [6 * PAGE, 1, PAGE, 7 * PAGE]);
    assert_eq!(status(Stat::from_code(4)), Err(Status::InvalidArgument));
}

/// The work holds a reference to the group, so the count shows how often the work was dropped.
#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn b15_a_rejected_job_is_destroyed_once(rig: Rig) {
    rig.set_param("NCCL_ENQUEUE_REARCH_ENABLE", 1);
    let (rank, group) = (Rank::alone(&rig), rig.fake::<FakeGroup>());
    let before = Arc::strong_count(&group);
    let _full = rig.on::<Enqueue>().once().fail(Status::System);
    assert_eq!(
        (rank.suspend(), Arc::strong_count(&group)),
        (Err(Status::System), before)
    );
    let (resumed, calls) = rig.record(|| rank.resume());
    assert_eq!(
        (resumed, calls.of::<Enqueue>().len()),
        (Err(Status::InvalidUsage), 0)
    );
}
