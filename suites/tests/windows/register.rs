//! Registering, and what the team then sees.

use std::sync::{Arc, mpsc};

use ginproof_fakes::bootstrap::FetchFd;
use ginproof_fakes::group::{FakeGroup, Open};
use ginproof_fakes::registry::Bind;
use ginproof_fakes::rma::RegisterDmaBuf;
use ginproof_proxy::Proxy;
use ginproof_seams::gin::Config;
use ginproof_seams::group::Group;

use crate::job::*;

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn the_stages_of_a_registration(rig: Rig) {
    let job = Job::active(&rig, one_host(1));
    let buffers = job.buffers(&[&[Gpu(2)]]);
    let (_, calls) = rig.record(|| job.register(&buffers)[0].unwrap());
    insta::allow_duplicates! {
        assert_snapshot!(calls.only(&["hip.", "rma.", "registry.", "bootstrap.barrier"]), @"
        hip.get_device() -> 0
        hip.set_device(0)
        hip.granularity(Device(0) PosixFd uncached rdma, Recommended) -> 2097152
        hip.address_reserve(4294967296, 2097152) -> va#1
        registry.register(buf0, 8192) -> local#0
        hip.address_range(buf0) -> buf0, 8192
        hip.mem_retain(buf0) -> mem#0
        hip.mem_properties(mem#0) -> Device(0) PosixFd
        hip.mem_map(va#1, 8192, mem#0)
        hip.mem_set_access(va#1, 8192, Device(0) rw)
        bootstrap.barrier(0..1, 48879)
        registry.bind(va#1, 8192)
        rma.register(coll#0, buf0, 8192) -> mr#0
        rma.register(coll#1, buf0, 8192) -> mr#1
        hip.stream_create(NonBlocking) -> stream#1
        hip.get_device() -> 0
        hip.device_attribute(MemoryPools, 0) -> 1
        hip.pool_create(Device(0), None, 1073741824) -> pool#0
        hip.malloc_from_pool_async(5632, pool#0, stream#1) -> dev#0
        hip.memset_async(dev#0, 0, 5632, stream#1)
        hip.malloc_from_pool_async(3072, pool#0, stream#1) -> dev#1
        hip.memset_async(dev#1, 0, 3072, stream#1)
        hip.memcpy_async(dev#1, heap#2, 48, HostToDevice, stream#1)
        hip.memcpy_async(dev#0, heap#1, 88, HostToDevice, stream#1)
        hip.malloc_from_pool_async(53248, pool#0, stream#1) -> dev#2
        hip.memset_async(dev#2, 0, 53248, stream#1)
        hip.memcpy_async(dev#2, heap#3, 776, HostToDevice, stream#1)
        hip.stream_synchronize(stream#1)
        hip.memcpy_async(dev#2, heap#3, 24, HostToDevice, stream#1)
        hip.stream_synchronize(stream#1)
        bootstrap.barrier(0..1, 48879)
        hip.stream_destroy(stream#1)
        hip.set_device(0)
        ");
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a_null_or_empty_buffer_is_refused_before_a_group_opens(rig: Rig) {
    let windows = Windows::new(&rig.alone(&rig.vmm_allocators()), Options::default()).unwrap();
    let _unopened = rig.on::<Open>().never();
    for buffer in [region(DevicePtr::NULL, 8), region(DevicePtr(8), 0)] {
        assert_eq!(
            status(windows.register(buffer, Flags::default())),
            Err(Status::InvalidArgument)
        );
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn each_rank_reaches_its_whole_team(
    rig: Rig,
    #[values(FD, HandleType::Fabric)] handle_type: HandleType,
) {
    rig.set_param("NCCL_LSA_TEAM_SIZE", 2);
    let mut job = Job::networked(&rig, one_host(4));
    rig.hip().configure_devices(|device| device.fabric = true);
    job.handle_type = handle_type;
    job.windows(&[&[Gpu(1)]]);
    let buffers = job
        .buffers(&[&[Gpu(3)]])
        .into_iter()
        .map(|(start, _)| (start.offset(PAGE), 8));
    let buffers: Vec<_> = buffers.collect();
    let windows = job.register(&buffers);
    (0..)
        .zip(&buffers)
        .for_each(|(rank, buffer)| rig.write_device(buffer.0, &[rank]));
    for (rank, window) in job.ranks.iter().zip(windows) {
        let (info, first) = (rank.info(window.unwrap()), rank.windows.team().start as u8);
        let seen = info.team.iter().map(|&slice| rig.read_device(slice, 1)[0]);
        assert_eq!(seen.collect::<Vec<_>>(), [first, first + 1]);
        assert_eq!(
            (info.offset, info.team[0].offset(rank.windows.stride())),
            (PAGE, info.team[1])
        );
    }
    assert_eq!(
        rig.journal().of::<FetchFd>().is_empty(),
        handle_type == HandleType::Fabric
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn the_flat_range_is_reserved_once_for_the_team(rig: Rig) {
    let job = Job::local(&rig, one_host(3));
    let buffers = [job.buffers(&[&[Gpu(1)]]), job.buffers(&[&[Gpu(1)]])];
    let (_, calls) = rig.record(|| buffers.map(|buffers| job.register(&buffers)));
    let reserved = calls
        .of::<calls::AddressReserve>()
        .into_iter()
        .map(|call| (call.bytes, call.alignment as u64));
    assert_eq!(reserved.collect::<Vec<_>>(), [(12 << 30, STEP); 3]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn an_offset_is_as_large_as_the_largest_memory_of_the_team(rig: Rig) {
    rig.set_param("NCCL_LSA_TEAM_SIZE", 2);
    let job = Job::networked(&rig, one_host(4));
    assert_eq!(job.ranks[0].windows.offsets(), [0; 0]);
    job.windows(&[&[Gpu(1)], &[Gpu(4)], &[Gpu(2)], &[Gpu(1)]]);
    job.windows(&[&[Gpu(1)]]);
    let offsets = job.ranks.iter().map(|rank| rank.windows.offsets());
    let expected = [16384, 16384, 8192, 8192].map(|end| vec![end, STEP, STEP + 4096]);
    assert_eq!(offsets.collect::<Vec<_>>(), expected);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn memory_larger_than_the_stride_has_no_room(rig: Rig) {
    let job = Job::local(&rig, one_host(1));
    assert_eq!(
        job.attempt(&[&[Gpu((1 << 20) + 1)]]),
        [Err(Status::Internal)]
    );
    assert_eq!(job.attempt(&[&[Gpu(1 << 20)]]), [Ok(())]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn memory_that_cannot_be_exported_is_for_a_team_of_one(rig: Rig) {
    for (ranks, result) in [(1, Ok(())), (2, Err(Status::InvalidUsage))] {
        let mut job = Job::local(&rig, one_host(ranks));
        job.handle_type = HandleType::None;
        assert_eq!(job.attempt(&[&[Gpu(1)]])[0], result);
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w1_a_window_starts_a_multiple_of_4096_into_its_memory(rig: Rig) {
    let job = Job::local(&rig, one_host(2));
    let mut buffers = job.buffers(&[&[Gpu(2)]]);
    buffers[1] = (buffers[1].0.offset(2048), 8);
    let results = job.register(&buffers);
    assert_eq!(
        (results[0], status(results[1])),
        (Err(Error::Peer(1)), Err(Status::InvalidArgument))
    );
}

#[rstest]
fn w1_host_segments_can_be_forbidden(rig: Rig) {
    rig.set_param("NCCL_ELASTIC_BUFFER_REGISTER", 0);
    let job = Job::local(&rig, one_host(1));
    assert_eq!(
        job.attempt(&[&[Gpu(1), Host(1)]]),
        [Err(Status::InvalidArgument)]
    );
    assert_eq!(job.attempt(&[&[Gpu(1), Gpu(1)]]), [Ok(())]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w2_the_network_knows_memory_by_its_base_or_else_by_our_slice(rig: Rig) {
    let job = Job::active(&rig, one_host(2));
    let buffers = job.buffers(&[&[Gpu(3)]]);
    let inside: Vec<_> = buffers
        .iter()
        .map(|(start, _)| (start.offset(PAGE), 8))
        .collect();
    let (rank, window) = (&job.ranks[1], job.register(&inside)[1].unwrap());
    let registered = |window| {
        let region = rig
            .nic()
            .registration(rank.info(window).gin[0][0])
            .unwrap()
            .region;
        (DevicePtr(region.address()), region.size())
    };
    assert_eq!(registered(window), buffers[1]);

    let resources = job.each(|rank| rank.create_device_comm(100, true).unwrap())[1];
    let info = rank.info(resources);
    assert_eq!(registered(resources), (info.team[1], STEP as usize));
    assert_eq!(info.range, info.team[1]..info.team[1].offset(100));
    assert!(
        info.team
            .iter()
            .all(|&slice| rig.read_device(slice, 100) == [0; 100])
    );
    assert_eq!(
        rig.journal().of::<Bind>().last().unwrap().bytes,
        STEP as usize
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn the_first_symmetric_window_sets_up_the_kernels(rig: Rig) {
    let (mut registry, (prepared, prepares)) = (MockRegistry::new(), mpsc::channel());
    for answer in [Err(Status::System), Ok(())] {
        let prepared = prepared.clone();
        registry.expect_prepare_kernels().once().returning(move || {
            prepared.send(()).unwrap();
            answer
        });
    }
    registry
        .expect_register()
        .return_const(Ok(LocalRegistration(0)));
    registry.expect_deregister().return_const(Ok(()));
    registry.expect_bind().return_const(Ok(()));
    registry.expect_unbind().return_const(Ok(()));
    let job = Job::mocking(&rig, registry);
    let outcomes = [false, true, true, true].map(|symmetric_collectives| {
        let flags = Flags {
            symmetric_collectives,
            ..Flags::default()
        };
        let window = job.ranks[0].register(job.buffer(0, &[Gpu(1)]), 8, flags);
        let kept = window.map(|window| job.ranks[0].info(window).flags == flags);
        (kept.map_err(Error::status), prepares.try_iter().count())
    });
    assert_eq!(
        outcomes,
        [
            (Ok(true), 0),
            (Err(Status::System), 1),
            (Ok(true), 1),
            (Ok(true), 0)
        ]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn the_work_is_done_on_our_device_and_the_callers_is_restored(rig: Rig) {
    let job = Job::local(&rig, one_host(2));
    let buffers = job.buffers(&[&[Gpu(1)]]);
    let (_, calls) = rig.record(|| job.register(&buffers));
    let mut pools: Vec<_> = calls
        .of::<calls::PoolCreate>()
        .iter()
        .map(|call| call.properties.device)
        .collect();
    pools.sort_unstable();
    assert_eq!((pools, rig.hip().current_device()), (vec![0, 1], 1));
}

/// All that a user does: `ncclMemAlloc`, a group, DMA-BUF, and contexts on the connection.
#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn in_a_group_windows_come_at_its_end_and_before_device_communicators(rig: Rig) {
    let (process, group) = (rig.vmm_allocators(), rig.fake::<FakeGroup>());
    let buffer = process.mem_alloc(8).unwrap();
    let mut options = Options::default();
    options.gin = Some(Backend::new(Arc::new(Proxy::start(
        rig.nic(),
        process.host(),
    ))));
    let windows = Windows::new(&rig.alone(&process), options).unwrap();

    group.open();
    let resources = windows.create_device_comm(8, true).unwrap();
    let window = windows
        .register(region(buffer.address(), 8), Flags::default())
        .unwrap();
    assert_eq!(
        (window.window(), windows.gin_connections().len()),
        (None, 0)
    );
    group.close().unwrap();

    let [first, second] =
        [window, resources].map(|made| windows.info(made.window().unwrap()).unwrap());
    assert_eq!(first.team[0].offset(STEP as usize), second.team[0]);
    assert_eq!(rig.journal().of::<RegisterDmaBuf>().len(), 2);
    windows.gin_connections()[0]
        .create_context(&Config::default())
        .unwrap();
}
