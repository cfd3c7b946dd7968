//! What a failure undoes, and in which order.

use ginproof_fakes::Calls;
use ginproof_fakes::bootstrap::Barrier;
use ginproof_fakes::heap::Allocate;
use ginproof_fakes::registry::DeregisterLocal;
use ginproof_fakes::rma::{CloseColl, Listen};
use mockall::predicate::eq;

use crate::job::*;

fn undoing(calls: Calls) -> Calls {
    calls.only(&[
        "rma.reg",
        "rma.dereg",
        "registry.unbind",
        "registry.dereg",
        "hip.mem_unmap",
        "hip.mem_release",
    ])
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn w12_an_early_failure_unmaps_nothing(version: u32) {
    let rig = rig_on(version);
    let job = Job::active(&rig, one_host(1));
    let buffers = job.buffers(&[&[Gpu(1), Gpu(1)]]);
    let _no_record = rig.on::<Allocate>().fail(Status::System);
    let (results, calls) = rig.record(|| job.register(&buffers));
    assert_eq!(status(results[0]), Err(Status::System));
    let releases = ["hip.mem_release"].repeat(by_version(version, 0, 2));
    assert_eq!(
        undoing(calls).names(),
        [releases, vec!["registry.deregister"]].concat()
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w12_a_failed_team_barrier_unmaps_every_slice_and_frees_the_largest_size(rig: Rig) {
    let job = Job::local(&rig, one_host(2));
    let buffers = job.buffers(&[&[Gpu(1)], &[Gpu(4)]]);
    let _down = rig.on::<Barrier>().fail(Status::Timeout);
    let (results, calls) = rig.record(|| job.register(&buffers));
    assert_eq!(
        (status(results[0]), calls.of::<calls::MemUnmap>().len()),
        (Err(Status::Timeout), 4)
    );
    assert!(
        job.ranks
            .iter()
            .all(|rank| rank.windows.offsets().is_empty())
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w12_a_failed_bind_is_not_unbound(rig: Rig) {
    let mut registry = MockRegistry::new();
    registry
        .expect_register()
        .once()
        .return_const(Ok(LocalRegistration(7)));
    registry.expect_bind().once().return_const(Err(Status::Hip));
    registry.expect_unbind().never();
    registry
        .expect_deregister()
        .once()
        .with(eq(LocalRegistration(7)))
        .return_const(Ok(()));
    let (job, _no_network) = (Job::mocking(&rig, registry), rig.on::<Register>().never());
    assert_eq!(job.attempt(&[&[Gpu(1)]]), [Err(Status::Hip)]);
}

#[rstest]
fn w12_w13_a_half_registered_segment_gives_back_the_slots_that_it_filled(rig: Rig) {
    let job = Job::active(&rig, one_host(1));
    let buffers = job.buffers(&[&[Gpu(1), Host(1), Gpu(1)]]);
    let _second_of_second = rig.on::<Register>().nth(4).fail(Status::Timeout);
    let (results, calls) = rig.record(|| job.register(&buffers));
    assert_eq!(status(results[0]), Err(Status::Timeout));
    assert_snapshot!(undoing(calls), @"
    rma.register(coll#0, buf0, 4096) -> mr#0
    rma.register(coll#1, buf0, 4096) -> mr#1
    rma.register(coll#0, buf0+4096, 4096) -> mr#2
    rma.register(coll#1, buf0+4096, 4096) -> Timeout (injected)
    rma.deregister(coll#0, mr#0)
    rma.deregister(coll#1, mr#1)
    rma.deregister(coll#0, mr#2)
    registry.unbind(va#1)
    hip.mem_unmap(va#1, 4096)
    hip.mem_unmap(va#1+4096, 4096)
    hip.mem_unmap(va#1+8192, 4096)
    hip.mem_release(mem#0)
    hip.mem_release(mem#1)
    hip.mem_release(mem#2)
    registry.deregister(local#0)
    ");
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w12_w14_when_rma_fails_after_gin_both_are_undone_and_the_connection_stays(
    rig: Rig,
    #[values(3, 4)] failing: usize,
) {
    let job = Job::active(&rig, apart(2));
    let (buffers, is_first) = (job.buffers(&[&[Gpu(1)]]), || running_rank() == Some(0));
    let _rma = rig
        .on::<Register>()
        .when(move |_| is_first())
        .nth(failing)
        .fail(Status::Timeout);
    let _connected = rig.on::<CloseColl>().never();
    let (results, calls) = rig.record(|| job.register(&buffers));
    assert_eq!(
        (status(results[0]), results[1]),
        (Err(Status::Timeout), Err(Error::Peer(0)))
    );

    let is_ours = |call: &Register| call.region.address() == buffers[0].0.0;
    let registered = calls
        .of::<Register>()
        .into_iter()
        .filter(is_ours)
        .map(|call| call.coll);
    let filled: Vec<_> = registered.take(failing - 1).collect();
    let is_ours = |mr| rig.nic().registration(mr).unwrap().region.address() == buffers[0].0.0;
    let undone = calls
        .of::<Deregister>()
        .into_iter()
        .filter(|call| is_ours(call.mr));
    assert_eq!(undone.map(|call| call.coll).collect::<Vec<_>>(), filled);
    assert!(job.register(&buffers).iter().all(Result::is_ok));
}

#[rstest]
fn w12_w15_a_failed_last_barrier_undoes_everything_once(rig: Rig) {
    let job = Job::active(&rig, one_host(1));
    let (rank, buffers) = (&job.ranks[0], job.buffers(&[&[Gpu(1)]]));
    let _down = rig.on::<Barrier>().nth(2).fail(Status::Timeout);
    let (results, calls) = rig.record(|| job.register(&buffers));
    assert_eq!(
        (status(results[0]), table(&rig, rank)),
        (Err(Status::Timeout), vec![[0; 3]; 32])
    );
    assert_snapshot!(undoing(calls), @"
    rma.register(coll#0, buf0, 4096) -> mr#0
    rma.register(coll#1, buf0, 4096) -> mr#1
    rma.deregister(coll#0, mr#0)
    rma.deregister(coll#1, mr#1)
    registry.unbind(va#1)
    hip.mem_unmap(va#1, 4096)
    hip.mem_release(mem#0)
    registry.deregister(local#0)
    ");
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w15_neither_misalignment_nor_a_missing_stream_leaks(rig: Rig) {
    let job = Job::active(&rig, one_host(1));
    job.windows(&[&[Gpu(1)]]);
    let start = job.buffer(0, &[Gpu(1)]);
    let _no_stream = rig.on::<calls::StreamCreate>().fail(BROKEN);
    let before = rig.ledger().live();
    for (at, error) in [
        (start.offset(8), Status::InvalidArgument),
        (start, Status::Hip),
    ] {
        let (result, calls) = rig.record(|| job.ranks[0].register(at, 8, Flags::default()));
        assert_eq!(
            (status(result), calls.of::<DeregisterLocal>().len()),
            (Err(error), 1)
        );
        assert_eq!(rig.ledger().live(), before);
    }
}

#[rstest]
fn w15_a_failed_activation_leaves_gin_inactive_and_the_descriptors_as_they_were(rig: Rig) {
    let job = Job::networked(&rig, one_host(1));
    let rank = &job.ranks[0];
    let windows = [0; 2].map(|_| job.windows(&[&[Gpu(1), Host(1)]])[0]);
    let state = || {
        (
            rig.ledger().live(),
            windows.map(|window| (descriptor(&rig, window), rank.info(window))),
        )
    };
    let before = state();
    let _last_write = rig.on::<calls::MemcpyAsync>().nth(4).fail(BROKEN);
    assert_eq!(
        (status(rank.create_device_comm(0, true)), state()),
        (Err(Status::Hip), before)
    );
    assert!(rank.windows.gin_connections().is_empty());
    rank.create_device_comm(0, true).unwrap();
    assert_eq!(rank.info(windows[0]).gin.len(), 2);
}

#[rstest]
fn an_activation_whose_copies_keep_failing_leaves_none_in_flight(rig: Rig) {
    let job = Job::networked(&rig, one_host(1));
    job.windows(&[&[Gpu(1)]]);
    let descriptor = |copy: &calls::MemcpyAsync| copy.bytes == 88;
    let _second_write = rig.on::<calls::MemcpyAsync>().when(descriptor).fail(BROKEN);
    let created = job.ranks[0].create_device_comm(0, true);
    assert_eq!(
        (status(created), rig.hip().pending_work()),
        (Err(Status::Hip), 0)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn resources_that_stay_registered_stay_mapped(rig: Rig) {
    let job = Job::active(&rig, one_host(2));
    let is_second = || running_rank() == Some(1);
    let _second_slot = rig
        .on::<Register>()
        .when(move |_| is_second())
        .nth(2)
        .fail(Status::System);
    let _stuck = rig
        .on::<Deregister>()
        .when(move |_| is_second())
        .fail(Status::System);
    let (_, calls) = rig.record(|| job.each(|rank| rank.create_device_comm(8, true).unwrap_err()));
    let offsets = job.ranks.iter().map(|rank| rank.windows.offsets());
    assert_eq!(offsets.collect::<Vec<_>>(), [vec![], vec![STEP]]);
    assert_eq!(calls.of::<calls::MemUnmap>().len(), 3);
}

#[rstest]
fn a_window_fails_on_every_rank_if_rma_cannot_connect(rig: Rig) {
    let job = Job::networked(&rig, apart(2));
    let buffers = job.buffers(&[&[Gpu(1)]]);
    let first = rig.on::<Listen>().when(|_| running_rank() == Some(0));
    let _refused = first.once().fail(Status::Timeout);
    let results = job.register(&buffers);
    assert_eq!(status(results[0]), Err(Status::Timeout));
    assert_eq!(results[1], Err(Error::Peer(0)));
}

#[rstest]
fn w15_a_rank_whose_peer_fails_to_activate_gin_restores_its_descriptors(rig: Rig) {
    let job = Job::networked(&rig, one_host(2));
    let window = job.windows(&[&[Gpu(1)]])[0];
    let before = descriptor(&rig, window);
    let is_second = |_: &_| running_rank() == Some(1);
    let _failing = rig.on::<calls::MemcpyAsync>().when(is_second).fail(BROKEN);
    let results = job.each(|rank| rank.create_device_comm(0, true));
    assert_eq!(results[0], Err(Error::Peer(1)));
    assert_eq!(descriptor(&rig, window), before);
}

#[rstest]
fn w15_a_window_that_gin_refuses_fails_the_activation_and_frees_the_resources(rig: Rig) {
    let job = Job::networked(&rig, one_host(1));
    job.windows(&[&[Gpu(1), Gpu(1)]]);
    let rank = &job.ranks[0];
    let created = rank.create_device_comm(8, true);
    assert_eq!(status(created), Err(Status::InvalidUsage));
    assert_eq!(rank.windows.offsets(), [8192]);
}

#[rstest]
fn resources_that_cannot_be_zeroed_are_freed(rig: Rig) {
    let job = Job::local(&rig, one_host(1));
    let rank = &job.ranks[0];
    let _failing = rig.on::<calls::MemsetAsync>().once().fail(BROKEN);
    assert_eq!(status(rank.create_device_comm(8, false)), Err(Status::Hip));
    assert_eq!(rank.windows.offsets(), [0; 0]);
}

#[rstest]
fn a_device_communicator_fails_on_every_rank_if_one_cannot_switch_devices(rig: Rig) {
    let job = Job::local(&rig, one_host(2));
    let second = rig
        .on::<calls::SetDevice>()
        .when(|_| running_rank() == Some(1));
    let _lost = second.once().fail(BROKEN);
    let results = job.each(|rank| status(rank.create_device_comm(0, false)));
    assert_eq!(results, [Err(Status::Remote), Err(Status::Hip)]);
}
