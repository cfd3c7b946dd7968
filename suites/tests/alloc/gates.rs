//! Versions, switches and the end of the process.

use ginproof_memory::{Fill, Seams};
use ginproof_seams::hip::Feature;
use ginproof_seams::hip::Vendor;

use crate::support::*;

#[rstest]
#[case(ROCM_6_4, Err(Status::Internal), Err(Status::Internal))]
#[case(70_000_000, Ok(()), Err(Status::Internal))]
#[case(71_199_999, Ok(()), Err(Status::Internal))]
#[case(71_200_000, Ok(()), Ok(()))]
fn a1_vmm_needs_rocm_7_0_on_a_device_and_7_12_on_the_host(
    rig: Rig,
    #[case] version: u32,
    #[case] on_device: Result<(), Status>,
    #[case] on_host: Result<(), Status>,
) {
    set_version(&rig, version);
    // As the binding does. ROCm 7.0.0 has VMM, but none that is uncached.
    (rig.hip()).configure(|runtime| runtime.uncached_memory = runtime.has(Feature::UncachedVmm));
    let process = rig.allocators();
    assert_eq!(status(process.vmm(1, FD, None)), on_device);
    assert_eq!(status(process.host_vmm(1, FD)), on_host);
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn a1_an_old_runtime_neither_maps_imports_nor_frees_vmm(version: u32) {
    let rig = rig_on(version);
    let (start, handles) = map_segments(&rig, &[(PAGE, GPU)]);
    let new = rig.vmm_allocators();
    set_version(&rig, ROCM_6_4);
    let old = rig.vmm_allocators();
    assert_eq!(
        status(old.map_imported(handles[0], PAGE)),
        Err(Status::Internal)
    );
    // SAFETY: the memory is ours, and the first block fails to free it.
    unsafe {
        assert_eq!(old.adopt(start, 1).free(), Err(Error::OldRuntime("VMM")));
        set_version(&rig, version);
        assert_eq!(new.adopt(start, 1).free(), Ok(()));
    }
}

#[rstest]
#[case(ROCM_6_4, false)]
#[case(70_051_830, false)]
#[case(ROCM_7_0, true)]
#[case(70_059_999, true)]
#[case(70_060_000, false)]
#[case(71_260_539, false)]
#[case(ROCM_7_12, true)]
fn a2_detection_goes_by_the_version(rig: Rig, #[case] version: u32, #[case] on: bool) {
    set_version(&rig, version);
    rig.set_param("NCCL_CUMEM_ENABLE", -2);
    assert_eq!(rig.allocators().cumem(), on);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a2_detection_asks_the_device(rig: Rig) {
    rig.set_param("NCCL_CUMEM_ENABLE", -2);
    rig.hip()
        .configure(|runtime| (runtime.vendor, runtime.version) = (Vendor::Cuda, 13_000));
    assert!(rig.allocators().cumem());
    let _silent = rig.on::<calls::DeviceAttribute>().once().fail(BROKEN);
    assert!(!rig.allocators().cumem());
    rig.hip()
        .configure_devices(|device| device.virtual_memory = false);
    assert!(!rig.allocators().cumem());
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a2_on_cuda_it_is_detected_by_default(rig: Rig) {
    rig.hip()
        .configure(|runtime| (runtime.vendor, runtime.version) = (Vendor::Cuda, 13_000));
    assert!(rig.allocators().cumem());
    let silent = rig.on::<calls::DeviceAttribute>().once().fail(BROKEN);
    assert!(!rig.allocators().cumem());
    drop(silent);
    rig.set_param("NCCL_CUMEM_ENABLE", 0);
    assert!(!rig.allocators().cumem());
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a2_the_parameter_decides_and_on_hip_is_off_by_default(rig: Rig) {
    assert!(!rig.allocators().cumem());
    set_version(&rig, ROCM_6_4);
    for (value, on) in [(0, false), (1, true), (-1, false)] {
        rig.set_param("NCCL_CUMEM_ENABLE", value);
        assert_eq!(rig.allocators().cumem(), on, "{value}");
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a3_once_the_process_is_ending_frees_succeed_and_free_nothing(rig: Rig) {
    let process = exiting_allocators(&rig);
    let (start, handles) = map_segments(&rig, &[(PAGE, GPU)]);
    let pinned = process.pinned(8).unwrap();
    let mut blocks = [
        process.device(8, Fill::Raw, None).unwrap(),
        process.vmm(8, FD, None).unwrap(),
        process.map_imported(handles[0], PAGE).unwrap(),
        // SAFETY: the memory is ours.
        unsafe { process.adopt(start, 1) },
    ];
    let (freed, calls) =
        rig.record(|| (pinned.close(), blocks.each_mut().map(|block| block.free())));
    assert_eq!((freed, calls.names()), ((Ok(()), [Ok(()); 4]), vec![]));
    expect_leaks(&rig, &["pin#0", "dev#0", "stream#0", "mem#0", "mem#1"]);
    expect_leaks(&rig, &["va#0", "va#1", "va#2", "map#0", "map#1", "map#2"]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a3_freeing_null_succeeds(rig: Rig, #[values(0, 1)] cumem: u8) {
    rig.set_param("NCCL_CUMEM_ENABLE", cumem);
    // SAFETY: null is nobody's.
    let mut null = unsafe { rig.allocators().adopt(DevicePtr::NULL, 1) };
    let (freed, calls) = rig.record(|| null.free());
    assert_eq!((freed, calls.names()), (Ok(()), vec![]));
}

/// Whether freeing a mapping of imported memory leaves it there.
fn keeps_a_peer_mapping(rig: &Rig, process: &Allocators) -> bool {
    let (start, handles) = map_segments(rig, &[(PAGE, GPU)]);
    // SAFETY: the memory is ours, and the second block takes it only if the first left it.
    unsafe {
        let mut block = process.adopt_imported(start, 1);
        assert_eq!(block.free(), Ok(()));
        let (again, calls) = rig.record(|| block.free());
        assert_eq!((again, calls.names()), (Ok(()), vec![]));
        let kept = rig.hip().access(start, GPU).is_some();
        if kept {
            rig.vmm_allocators().adopt(start, 1).free().unwrap();
        } else {
            rig.hip().mem_release(handles[0]).unwrap();
        }
        kept
    }
}

/// This also shows that owned memory is freed on those GPUs, because the helper frees some.
#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case("gfx942:sramecc+", "", false)]
#[case("gfx950:sramecc+:xnack-", "", true)]
#[case("gfx1250", "", true)]
#[case("gfx9500", "", false)]
#[case("gfx950", "0", false)]
#[case("gfx942", "1", true)]
fn a4_peer_mappings_stay_where_unmapping_hangs(
    rig: Rig,
    #[case] architecture: &str,
    #[case] forced: &str,
    #[case] kept: bool,
) {
    rig.hip()
        .configure_devices(|device| device.architecture = architecture.into());
    rig.set_param("NCCL_CUMEM_SKIP_FREE", forced);
    assert_eq!(keeps_a_peer_mapping(&rig, &rig.allocators()), kept);
}

#[rstest]
fn a4_an_override_that_is_no_number_gets_a_warning_and_the_default(rig: Rig) {
    rig.set_param("NCCL_CUMEM_SKIP_FREE", "yes");
    assert!(!keeps_a_peer_mapping(&rig, &rig.allocators()));
    let warning = r#"NCCL_CUMEM_SKIP_FREE="yes" is not a 64-bit integer; using -1"#;
    assert_eq!(rig.take_logs().warnings(), [warning]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a4_a_failed_query_means_no_skip_for_good(rig: Rig) {
    rig.hip()
        .configure_devices(|device| device.architecture = "gfx950".into());
    let process = rig.allocators();
    let _silent = rig.on::<calls::GetDeviceProperties>().once().fail(BROKEN);
    assert!(!keeps_a_peer_mapping(&rig, &process));
    assert!(!keeps_a_peer_mapping(&rig, &process));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn the_real_seams_use_the_c_heap(rig: Rig) {
    let process = Allocators::new(Seams::real(rig.hip()).unwrap());
    let block = process.heap_pages(10).unwrap();
    assert_eq!((&*block, rig.ledger().live().len()), (&[0; 10][..], 0));
}
