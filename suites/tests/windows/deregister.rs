//! Deregistering, and the end of the communicator.

use ginproof_fakes::group::FakeGroup;
use ginproof_seams::group::Group;

use crate::job::*;

#[rstest]
fn w16_w17_the_calls_of_a_deregistration(rig: Rig) {
    let job = Job::active(&rig, apart(2));
    let window = job.windows(&[&[Gpu(1)]])[0];
    let (_, calls) = rig.record(|| job.ranks[0].windows.deregister(window).unwrap());
    assert_snapshot!(calls.only(&["hip.", "rma.", "registry.", "bootstrap."]), @"
    hip.get_device() -> 1
    hip.set_device(0)
    hip.stream_create(NonBlocking) -> stream#4
    rma.deregister(coll#1, mr#1)
    rma.deregister(coll#2, mr#2)
    rma.deregister(coll#4, mr#4)
    rma.deregister(coll#7, mr#7)
    registry.unbind(va#2)
    hip.mem_unmap(va#2, 4096)
    hip.mem_release(mem#0)
    hip.memcpy_async(dev#5, heap#7, 24, HostToDevice, stream#4)
    hip.stream_synchronize(stream#4)
    registry.deregister(local#0)
    hip.stream_destroy(stream#4)
    hip.set_device(1)
    ");
    assert_eq!(job.ranks[0].windows.offsets(), [0; 0]);
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn a22_a_window_leaves_the_users_reference_alone(version: u32) {
    let rig = rig_on(version);
    let job = Job::local(&rig, one_host(1));
    let rank = &job.ranks[0];
    let block = rig.vmm_allocators().vmm(1, FD, None).unwrap();
    let handles = || {
        rig.ledger()
            .live()
            .iter()
            .filter(|&it| it == "mem#0")
            .count()
    };
    let window = rank.register(block.address(), 1, Flags::default()).unwrap();
    assert_eq!(handles(), by_version(version, 1, 2));
    rank.windows.deregister(window).unwrap();
    assert_eq!(handles(), 1);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w16_a_slice_that_cannot_be_unmapped_keeps_its_offset_and_is_no_error(
    rig: Rig,
    #[values(1, 2)] nth: usize,
) {
    let job = Job::local(&rig, one_host(2));
    let (rank, window) = (&job.ranks[0], job.windows(&[&[Gpu(1)]])[0]);
    let _stuck = rig.on::<calls::MemUnmap>().nth(nth).fail(BROKEN);
    assert_eq!(
        (rank.windows.deregister(window), rank.windows.offsets()),
        (Ok(()), vec![4096])
    );
    assert_eq!(job.attempt(&[&[Gpu(1)]]), [Ok(()); 2]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w16_a_plugins_failure_is_reported_and_the_rest_is_done(
    rig: Rig,
    #[values(1, 2, 3, 4)] nth: usize,
) {
    let job = Job::active(&rig, apart(2));
    let (rank, window) = (&job.ranks[0], job.windows(&[&[Gpu(1)]])[0]);
    let _stuck = rig.on::<Deregister>().nth(nth).fail(Status::Timeout);
    let (result, calls) = rig.record(|| rank.windows.deregister(window));
    assert_eq!(
        (status(result), calls.of::<Deregister>().len()),
        (Err(Status::Timeout), 4)
    );
    assert_eq!(
        (rank.windows.offsets(), table(&rig, rank)[0]),
        (vec![], [0; 3])
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w17_null_succeeds_and_an_unknown_window_is_refused(rig: Rig) {
    let job = Job::local(&rig, one_host(2));
    let (windows, ours) = (job.windows(&[&[Gpu(1)]]), &job.ranks[0].windows);
    assert_eq!(
        [Window::NULL, windows[0]].map(|window| ours.deregister(window)),
        [Ok(()); 2]
    );
    for unknown in windows {
        assert_eq!(status(ours.deregister(unknown)), Err(Status::Internal));
        assert_eq!(status(ours.info(unknown)), Err(Status::Internal));
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w17_the_resources_of_a_device_communicator_end_like_any_window(rig: Rig) {
    let mut registry = MockRegistry::new();
    registry.expect_bind().once().return_const(Ok(()));
    registry.expect_unbind().once().return_const(Ok(()));
    // They are not in the cache.
    registry.expect_register().never();
    registry.expect_deregister().never();
    let job = Job::mocking(&rig, registry);
    let rank = &job.ranks[0];
    let resources = rank.create_device_comm(8, true).unwrap();
    let used = rig.hip().used_memory(0);
    rank.windows.deregister(resources).unwrap();
    assert_eq!(
        (rig.hip().used_memory(0), rank.windows.offsets()),
        (used - STEP as usize, vec![])
    );
}

#[rstest]
fn w18_closing_destroys_the_windows_that_are_left_and_then_the_flat_range(rig: Rig) {
    let mut job = Job::active(&rig, one_host(1));
    let made = [0; 2].map(|_| job.windows(&[&[Gpu(1)]])[0]);
    let Rank {
        windows, process, ..
    } = job.ranks.remove(0);
    let (directory, slice) = (windows.directory(), windows.info(made[0]).unwrap().team[0]);
    let (_, calls) = rig.record(|| windows.close().unwrap());
    assert_snapshot!(calls.only(&["hip.", "rma.", "registry."]), @"
    rma.deregister(coll#0, mr#2)
    rma.deregister(coll#1, mr#3)
    registry.unbind(va#1+2097152)
    hip.mem_unmap(va#1+2097152, 4096)
    hip.mem_release(mem#1)
    registry.deregister(local#1)
    rma.deregister(coll#0, mr#0)
    rma.deregister(coll#1, mr#1)
    registry.unbind(va#1)
    hip.mem_unmap(va#1, 4096)
    hip.mem_release(mem#0)
    registry.deregister(local#0)
    rma.close_coll(coll#0)
    rma.close_coll(coll#1)
    hip.free_async(dev#0, null)
    hip.free_async(dev#1, null)
    hip.free_async(dev#2, null)
    hip.stream_synchronize(null)
    hip.pool_destroy(pool#0)
    hip.get_device() -> 0
    hip.device_properties(0) -> gfx942:sramecc+:xnack-
    hip.address_free(va#1, 4294967296)
    ");
    assert_eq!(
        (directory.own_address(slice), process.window_range(made[0])),
        (None, None)
    );
}

#[rstest]
fn w18_closing_ends_the_rma_connections_before_it_frees_the_flat_range(rig: Rig) {
    let mut job = Job::networked(&rig, apart(2));
    job.windows(&[&[Gpu(1)]]);
    let (_, calls) = rig.record(|| job.ranks.remove(0).windows.close().unwrap());
    assert_eq!(
        calls.only(&["rma.close_coll", "hip.address_free"]).names(),
        ["rma.close_coll", "rma.close_coll", "hip.address_free"]
    );
}

#[rstest]
fn w18_work_that_was_queued_before_a_close_starts_afresh_and_leaves_nothing(rig: Rig) {
    let windows = Windows::new(&rig.alone(&rig.vmm_allocators()), Options::default()).unwrap();
    windows.create_device_comm(8, false).unwrap();
    let group = rig.fake::<FakeGroup>();
    group.open();
    windows.create_device_comm(8, false).unwrap();
    assert_eq!((windows.close(), group.close()), (Ok(()), Ok(())));
    assert_eq!(rig.ledger().live(), [""; 0]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case("gfx950", "", false)]
#[case("gfx1250:xnack-", "", true)]
#[case("gfx1250", "0", false)]
#[case("gfx942", "1", true)]
fn w18_a4_the_flat_range_stays_where_freeing_it_hangs(
    rig: Rig,
    #[case] architecture: &str,
    #[case] forced: &str,
    #[case] kept: bool,
) {
    rig.hip()
        .configure_devices(|device| device.architecture = architecture.into());
    rig.set_param("NCCL_CUMEM_SKIP_FREE", forced);
    Job::local(&rig, one_host(1)).windows(&[&[Gpu(1)]]);
    if kept {
        rig.expect(Finding::leak("va#1"));
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a3_closing_calls_no_runtime_once_the_process_is_ending(rig: Rig) {
    rig.set_param("NCCL_CUMEM_ENABLE", 1);
    let windows = Windows::new(&rig.alone(&exiting_allocators(&rig)), Options::default()).unwrap();
    // Too large for the flat range, which is reserved all the same.
    let refused = windows.create_device_comm(((1 << 20) + 1) * PAGE, false);
    assert_eq!(status(refused), Err(Status::Internal));
    expect_leaks(&rig, &["va#0", "mem#0"]);
    assert!(rig.record(|| drop(windows)).1.names().is_empty());
}

#[rstest]
fn w17_a_stale_window_is_refused_before_anything_is_acquired(rig: Rig) {
    let job = Job::local(&rig, one_host(1));
    let (window, ours) = (job.windows(&[&[Gpu(1)]])[0], &job.ranks[0].windows);
    ours.deregister(window).unwrap();
    let _no_stream = rig.on::<calls::StreamCreate>().never();
    assert_eq!(status(ours.deregister(window)), Err(Status::Internal));
}
