//! Device memory with cuMem on and off, and the usage counts.

use ginproof_memory::Fill;
use ginproof_seams::hip::StreamFlags;

use crate::support::*;

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a19_with_cumem_every_variant_is_vmm_and_zeroed_once(
    rig: Rig,
    #[values(Fill::Raw, Fill::Zeroed, Fill::ZeroedOn(Stream::NULL))] fill: Fill,
) {
    let (block, calls) = rig.record(|| rig.vmm_allocators().device(100, fill, None).unwrap());
    assert_eq!(calls.of::<calls::MemCreate>()[0].properties.handle_type, FD);
    assert_eq!(calls.of::<calls::MemsetAsync>().len(), 1);
    assert_eq!(rig.read_device(block.address(), PAGE), [0; PAGE]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case(Fill::Raw, FRESH)]
#[case(Fill::Zeroed, 0)]
fn a19_without_cumem_memory_is_zeroed_if_asked(rig: Rig, #[case] fill: Fill, #[case] byte: u8) {
    let (block, calls) = rig.record(|| rig.allocators().device(100, fill, None).unwrap());
    assert_eq!(calls.of::<calls::MallocWithFlags>()[0].bytes, 100);
    assert_eq!(rig.hip().pending_work(), 0);
    assert_eq!(rig.read_device(block.address(), block.bytes()), [byte; 100]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a19_zeroing_on_the_callers_stream_is_not_waited_for(rig: Rig) {
    let hip = rig.hip();
    let stream = hip.stream_create(StreamFlags::NonBlocking).unwrap();
    let block = rig
        .allocators()
        .device(4, Fill::ZeroedOn(stream), None)
        .unwrap();
    assert_eq!(rig.read_device(block.address(), 4), [FRESH; 4]);
    hip.stream_synchronize(stream)
        .and(hip.stream_destroy(stream))
        .unwrap();
    assert_eq!(rig.read_device(block.address(), 4), [0; 4]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a20_a_free_by_address_asks_for_the_range_first(rig: Rig) {
    let process = rig.allocators();
    let start = process.device(100, Fill::Raw, None).unwrap().into_raw();
    // SAFETY: the memory is ours.
    let mut block = unsafe { process.adopt(start, 1) };
    let (_, calls) = rig.record(|| block.free().and(block.free()).unwrap());
    insta::allow_duplicates! {
        assert_snapshot!(calls, @"
        hip.exchange_capture_mode(Relaxed) -> Global
        hip.address_range(dev#0) -> dev#0, 100
        hip.free(dev#0)
        hip.get_device() -> 0
        hip.exchange_capture_mode(Global) -> Relaxed
        ");
    }
    assert_eq!(process.usage(0), usage(0, 0));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a20_only_a_base_address_is_uncounted(rig: Rig) {
    let process = rig.allocators();
    let start = process.device(100, Fill::Raw, None).unwrap().into_raw();
    // SAFETY: the memory is ours.
    let (mut block, earlier) = (unsafe { process.adopt(start, 1) }, DevicePtr(start.0 - 8));
    let _inside = rig.on::<calls::AddressRange>().returns(Ok((earlier, 108)));
    assert_eq!((block.free(), process.usage(0).blocks), (Ok(()), 1));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a20_several_segments_are_not_freed_without_cumem(rig: Rig) {
    let process = rig.allocators();
    let block = process.device(100, Fill::Raw, None).unwrap();
    let _kept = rig.on::<calls::Free>().never();
    // SAFETY: the free is refused.
    let mut two = unsafe { process.adopt(block.address(), 2) };
    assert_eq!(status(two.free()), Err(Status::Hip));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a21_each_device_has_its_own_count(rig: Rig) {
    rig.hip().set_device_count(129);
    let process = rig.allocators();
    let _blocks = [(0, 10), (127, 20), (127, 30), (128, 40)].map(|(device, bytes)| {
        rig.hip().set_device(device).unwrap();
        process.device(bytes, Fill::Raw, None).unwrap()
    });
    let figures = [0, 1, 127, 128].map(|device| process.usage(device));
    assert_eq!(
        figures.map(|of| (of.blocks, of.bytes)),
        [(1, 10), (0, 0), (2, 50), (0, 0)]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a21_a_free_is_charged_to_the_current_device(rig: Rig) {
    rig.hip().set_device_count(2);
    let process = rig.allocators();
    let block = process.device(10, Fill::Raw, None).unwrap();
    rig.hip().set_device(1).unwrap();
    drop(block);
    assert_eq!([process.usage(0).bytes, process.usage(1).bytes], [10, -10]);
}

#[rstest]
fn a21_an_adopted_block_is_charged_to_device_0_if_the_current_is_unknown(
    rig: Rig,
    #[values("plain", "owned", "imported")] kind: &str,
) {
    rig.set_param("NCCL_CUMEM_ENABLE", u8::from(kind != "plain"));
    let process = rig.allocators();
    let mut block = match kind {
        // SAFETY: the memory is ours.
        "plain" => unsafe { process.adopt(rig.hip().malloc(PAGE).unwrap(), 1) },
        "owned" => owned_segments(&rig, &process, &[(PAGE, GPU)]).0,
        _ => imported_segments(&rig, &process, &[(PAGE, GPU)]),
    };
    let _unknown = rig.on::<calls::GetDevice>().fail(BROKEN);
    assert_eq!((block.free(), process.usage(0)), (Ok(()), usage(-1, -4096)));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn b4_no_bytes_give_null_and_count_nothing(rig: Rig, #[values(0, 1)] cumem: u8) {
    rig.set_param("NCCL_CUMEM_ENABLE", cumem);
    let process = rig.allocators();
    let block = process.device(0, Fill::Zeroed, None).unwrap();
    assert_eq!(
        (block.address(), process.usage(0)),
        (DevicePtr::NULL, usage(0, 0))
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn b5_vmm_memory_is_counted_once_and_uncounted_once(rig: Rig) {
    let process = rig.vmm_allocators();
    let block = process.device(100, Fill::Zeroed, None).unwrap();
    assert_eq!(process.usage(0), usage(1, 4096));
    drop(block);
    assert_eq!(process.usage(0), usage(0, 0));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn b6_a_failed_zeroing_frees_the_memory_and_the_stream(rig: Rig) {
    let process = rig.allocators();
    let _failing = rig.on::<calls::MemsetAsync>().fail(BROKEN);
    assert_eq!(
        status(process.device(100, Fill::Zeroed, None)),
        Err(Status::Hip)
    );
    assert_eq!(
        (rig.ledger().live(), process.usage(0)),
        (vec![], usage(0, 0))
    );
}
