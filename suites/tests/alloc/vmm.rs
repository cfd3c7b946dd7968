//! Creating and mapping VMM memory.

use ginproof_seams::hip::{Access, Shareable, Vendor};

use crate::support::*;

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a12_memory_is_created_reserved_mapped_granted_and_zeroed(rig: Rig) {
    rig.hip().set_device_count(2);
    rig.hip().set_device(1).unwrap();
    let process = rig.allocators();
    let (block, calls) = rig.record(|| process.vmm(PAGE + 1, FD, None).unwrap());
    insta::allow_duplicates! {
        assert_snapshot!(calls, @r#"
        hip.get_device() -> 1
        hip.device_get(1) -> 1
        hip.granularity(Device(1) PosixFd uncached rdma, Minimum) -> 4096
        hip.mem_create(8192, Device(1) PosixFd uncached rdma) -> mem#0
        hip.address_reserve(8192, 4096) -> va#0
        hip.mem_map(va#0, 8192, mem#0)
        hip.mem_set_access(va#0, 8192, Device(1) rw)
        hip.exchange_capture_mode(Relaxed) -> Global
        hip.get_device() -> 1
        hip.pci_bus_id(1) -> "0000:11:00.0"
        hip.stream_priority_range() -> 1 to -1
        hip.stream_create(NonBlocking) -> stream#0
        hip.memset_async(va#0, 0, 8192, stream#0)
        hip.stream_synchronize(stream#0)
        hip.stream_destroy(stream#0)
        hip.exchange_capture_mode(Global) -> Relaxed
        "#);
    }
    assert_eq!(
        rig.read_device(block.address(), block.bytes()),
        [0; 2 * PAGE]
    );
    assert_eq!(process.usage(1), usage(1, 8192));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a12_the_handle_type_is_the_callers_and_caching_the_runtimes(rig: Rig) {
    rig.hip()
        .configure(|runtime| runtime.uncached_memory = false);
    rig.hip().configure_devices(|device| device.fabric = true);
    let (block, calls) = rig.record(|| rig.allocators().vmm(1, HandleType::Fabric, None).unwrap());
    let properties = calls.of::<calls::MemCreate>()[0].properties;
    assert_eq!(
        (properties.handle_type, properties.uncached),
        (HandleType::Fabric, false)
    );
    assert!(matches!(
        block.export(HandleType::Fabric),
        Ok(Shareable::Fabric(_))
    ));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a12_a_size_that_cannot_be_rounded_is_refused(rig: Rig) {
    assert_eq!(
        status(rig.allocators().vmm(usize::MAX, FD, None)),
        Err(Status::InvalidArgument)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a13_a_late_failure_undoes_every_step_in_order(rig: Rig) {
    let process = rig.allocators();
    let _failing = rig.on::<calls::StreamSynchronize>().fail(BROKEN);
    let (result, calls) = rig.record(|| status(process.vmm(1, FD, None)));
    let names = calls.names();
    assert_eq!(
        names[names.len() - 5..],
        [
            "hip.stream_destroy",
            "hip.exchange_capture_mode",
            "hip.mem_unmap",
            "hip.address_free",
            "hip.mem_release",
        ]
    );
    assert_eq!((result, process.usage(0)), (Err(Status::Hip), usage(0, 0)));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a13_addresses_stay_if_the_mapping_cannot_be_undone(rig: Rig) {
    let _denied = rig.on::<calls::MemSetAccess>().fail(BROKEN);
    let _stuck = rig.on::<calls::MemUnmap>().fail(HipError::INVALID_VALUE);
    let _kept = rig.on::<calls::AddressFree>().never();
    let error = rig.allocators().vmm(1, FD, None).err().unwrap();
    assert_eq!(
        error.to_string(),
        "could not grant access to memory: HIP error 999"
    );
}

#[rstest]
fn a14_host_memory_is_granted_to_the_device_and_then_to_the_host(rig: Rig) {
    rig.hip().configure_devices(|device| device.numa_node = 3);
    let process = rig.allocators();
    let (block, calls) = rig.record(|| process.host_vmm(1, FD).unwrap());
    assert_snapshot!(calls, @"
    hip.get_device() -> 0
    hip.device_get(0) -> 0
    hip.device_attribute(HostNumaId, 0) -> 3
    hip.granularity(Host PosixFd, Minimum) -> 4096
    hip.mem_create(4096, Host PosixFd) -> mem#0
    hip.address_reserve(4096, 4096) -> va#0
    hip.mem_map(va#0, 4096, mem#0)
    hip.mem_set_access(va#0, 4096, Device(0) rw)
    hip.mem_set_access(va#0, 4096, Host rw)
    ");
    // SAFETY: the host has access to the block.
    let first = unsafe { (block.address().0 as *const u8).read() };
    assert_eq!((first, process.usage(0).bytes), (FRESH, 4096));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a14_cuda_is_given_the_numa_node(rig: Rig, #[values((3, 3), (-1, 0))] nodes: (i32, i32)) {
    rig.hip().configure(|runtime| runtime.vendor = Vendor::Cuda);
    rig.hip()
        .configure_devices(|device| device.numa_node = nodes.0);
    let (_block, calls) = rig.record(|| rig.allocators().host_vmm(1, FD).unwrap());
    let location = calls.of::<calls::MemCreate>()[0].properties.location;
    assert_eq!(location, Location::HostNuma(nodes.1));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a15_an_import_is_mapped_and_its_handle_is_never_released(rig: Rig) {
    let process = rig.vmm_allocators();
    let (owner, handles) = owned_segments(&rig, &process, &[(2 * PAGE, GPU)]);
    rig.write_device(owner.address().offset(PAGE), &[7]);
    let _kept = rig.on::<calls::MemRelease>().never();

    let (mut block, calls) = rig.record(|| process.map_imported(handles[0], PAGE + 1).unwrap());
    insta::allow_duplicates! {
        assert_snapshot!(calls, @"
        hip.get_device() -> 0
        hip.mem_properties(mem#0) -> Device(0) PosixFd
        hip.granularity(Device(0) PosixFd, Minimum) -> 4096
        hip.address_reserve(8192, 4096) -> va#1
        hip.mem_map(va#1, 8192, mem#0)
        hip.mem_set_access(va#1, 8192, Device(0) rw)
        ");
    }
    assert_eq!(
        rig.hip().access(block.address(), GPU),
        Some(Access::ReadWrite)
    );
    assert_eq!(rig.read_device(block.address().offset(PAGE), 1), [7]);
    assert_eq!(process.usage(0), usage(1, 8192));
    assert_eq!((block.free(), process.usage(0)), (Ok(()), usage(0, 0)));

    let _denied = rig.on::<calls::MemSetAccess>().fail(BROKEN);
    assert_eq!(
        status(process.map_imported(handles[0], PAGE)),
        Err(Status::Hip)
    );
}
