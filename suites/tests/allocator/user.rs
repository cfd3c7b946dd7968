//! `ncclMemAlloc` and `ncclMemFree`.

use ginproof_memory::{Communicator, Fabric, FabricState, mnnvl};
use ginproof_seams::hip::Access;

use crate::support::*;

/// Four GPUs, of which the third is current.
fn on_device_2(rig: &Rig, cumem: u8) -> Allocators {
    rig.hip().set_device_count(4);
    rig.hip().set_device(2).unwrap();
    rig.set_param("NCCL_CUMEM_ENABLE", cumem);
    rig.allocators()
}

#[rstest]
fn l1_before_rocm_7_0_they_are_malloc_and_free(rig: Rig) {
    set_version(&rig, ROCM_6_4);
    let process = rig.vmm_allocators();
    let (_, calls) = rig.record(|| process.mem_alloc(8).unwrap().free().unwrap());
    assert_eq!(calls.names(), ["hip.malloc", "hip.free"]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn l2_l5_size_zero_goes_straight_to_malloc_and_null_to_free(rig: Rig) {
    let process = rig.vmm_allocators();
    let (_, calls) = rig.record(|| {
        let mut buffer = process.mem_alloc(0).unwrap();
        assert_eq!((buffer.address(), buffer.free()), (DevicePtr::NULL, Ok(())));
    });
    assert_eq!(
        calls.names(),
        ["hip.malloc", "hip.get_device", "hip.free", "hip.set_device"]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn l2_without_cumem_the_runtime_is_started_and_then_malloc_is_called(rig: Rig) {
    let process = rig.allocators();
    let (_buffer, calls) = rig.record(|| process.mem_alloc(8).unwrap());
    assert_eq!(
        calls.names(),
        ["hip.init", "hip.get_device", "hip.device_get", "hip.malloc"]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn l2_a_vmm_failure_never_falls_back_to_malloc(rig: Rig) {
    let _full = rig.on::<calls::MemCreate>().fail(HipError::OUT_OF_MEMORY);
    let _no_fallback = rig.on::<calls::Malloc>().never();
    assert_eq!(status(rig.vmm_allocators().mem_alloc(8)), Err(Status::Hip));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn l3_every_device_that_can_reach_the_memory_gets_access(rig: Rig) {
    let process = on_device_2(&rig, 1);
    rig.hip()
        .configure_device(1, |device| device.unreachable_peers = vec![2]);
    let (buffer, calls) = rig.record(|| process.mem_alloc(8).unwrap());
    insta::allow_duplicates! {
        assert_snapshot!(calls, @"
        hip.init()
        hip.get_device() -> 2
        hip.device_get(2) -> 2
        hip.device_count() -> 4
        hip.granularity(Device(2) PosixFd uncached rdma, Recommended) -> 2097152
        hip.mem_create(2097152, Device(2) PosixFd uncached rdma) -> mem#0
        hip.address_reserve(2097152, 2097152) -> va#0
        hip.mem_map(va#0, 2097152, mem#0)
        hip.can_access_peer(0, 2) -> true
        hip.mem_set_access(va#0, 2097152, Device(0) rw)
        hip.can_access_peer(1, 2) -> false
        hip.mem_set_access(va#0, 2097152, Device(2) rw)
        hip.can_access_peer(3, 2) -> true
        hip.mem_set_access(va#0, 2097152, Device(3) rw)
        ");
    }
    assert_eq!(rig.read_device(buffer.address(), 8), [FRESH; 8]);
    drop(buffer);
    assert_eq!(process.usage(2), Default::default());
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn l3_a_peer_that_cannot_be_asked_is_skipped(rig: Rig) {
    let process = on_device_2(&rig, 1);
    let _silent = rig.on::<calls::CanAccessPeer>().once().fail(BROKEN);
    let buffer = process.mem_alloc(8).unwrap();
    let access = |device| {
        rig.hip()
            .access(buffer.address(), Location::Device(device))
            .unwrap()
    };
    assert_eq!([access(0), access(1)], [Access::None, Access::ReadWrite]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn l4_fabric_handles_need_both_the_process_and_the_device(rig: Rig) {
    rig.hip().configure_devices(|device| device.fabric = true);
    let process = rig.vmm_allocators();
    let created = || {
        let (_buffer, calls) = rig.record(|| process.mem_alloc(8).unwrap());
        calls.of::<calls::MemCreate>()[0].properties.handle_type
    };
    assert_eq!(created(), FD);

    let (mut peers, ranks) = (one_host(2), ginproof_fakes::bootstrap::Ranks::new(&rig, 2));
    let fabric = Fabric {
        state: FabricState::Ready,
        cluster: [1; 16],
        clique: 0,
    };
    peers.iter_mut().for_each(|peer| peer.fabric = Some(fabric));
    let comm = Communicator::join(&process, 0, peers, Some(ranks.bootstrap(0))).unwrap();
    rig.set_param("NCCL_MNNVL_ENABLE", 1);
    mnnvl::check(&comm, None, true).unwrap();
    assert_eq!(created(), HandleType::Fabric);

    let _silent = rig.on::<calls::DeviceAttribute>().once().fail(BROKEN);
    assert_eq!(created(), FD);
    rig.hip().configure_devices(|device| device.fabric = false);
    assert_eq!(created(), FD);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case(0, "hip.free")]
#[case(1, "hip.mem_unmap")]
fn l5_memory_is_freed_on_its_own_device(rig: Rig, #[case] cumem: u8, #[case] freeing: &str) {
    let buffer = on_device_2(&rig, cumem).mem_alloc(8).unwrap();
    rig.hip().set_device(1).unwrap();
    let calls = rig
        .record(|| drop(buffer))
        .1
        .only(&["hip.set_device", freeing]);
    assert_eq!(calls.names(), ["hip.set_device", freeing, "hip.set_device"]);
    let devices = calls
        .of::<calls::SetDevice>()
        .into_iter()
        .map(|call| call.device);
    assert_eq!(devices.collect::<Vec<_>>(), [2, 1]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a3_a_free_calls_no_runtime_once_the_process_is_ending(rig: Rig) {
    rig.set_param("NCCL_CUMEM_ENABLE", 1);
    let mut buffer = exiting_allocators(&rig).mem_alloc(8).unwrap();
    assert!(rig.record(|| buffer.free().unwrap()).1.names().is_empty());
    expect_leaks(&rig, &["mem#0", "va#0", "map#0"]);
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
#[case(0, &[])]
#[case(1, &["hip.can_access_peer"])]
fn a_failed_allocation_changes_nothing(
    version: u32,
    #[case] cumem: u8,
    #[case] tolerated: &[&str],
) {
    let report = sweep_on(version, |rig| {
        let live = |_: &_| rig.ledger().live();
        attempt(rig, &mut on_device_2(rig, cumem), live, |process| {
            process.mem_alloc(8)
        })
        .1
    });
    assert_eq!(absorbed(report), tolerated);
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
#[case(0, &[])]
#[case(1, &["hip.exchange_capture_mode"])]
fn l5_a_failed_free_restores_the_device_and_can_be_finished(
    version: u32,
    #[case] cumem: u8,
    #[case] tolerated: &[&str],
) {
    let report = sweep_on(version, |rig| {
        let mut buffer = on_device_2(rig, cumem).mem_alloc(8)?;
        rig.hip().set_device(1).unwrap();
        let (first, calls) = rig.record(|| rig.armed(|| buffer.free()));
        let switches = calls.only(&["hip.set_device"]);
        let could_not = switches.entries().last().is_some_and(|last| last.injected);
        assert!(could_not || rig.hip().current_device() == 1);
        assert_eq!(buffer.free(), Ok(()));
        assert!(rig.record(|| drop(buffer)).1.names().is_empty());
        first
    });
    assert_eq!(absorbed(report), tolerated);
}
