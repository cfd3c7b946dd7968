//! Every call of every operation fails in turn.

use ginproof_memory::Fill;

use crate::support::*;

/// An allocation succeeds even if the capture mode can't be restored, or the range of stream
/// priorities is unknown.
const MODE: &str = "hip.exchange_capture_mode";
const RANGE: &str = "hip.stream_priority_range";

/// One run of a sweep: a failure of `operation` must leave the ledger and the usage as they were.
fn attempt_on<T>(
    rig: &Rig,
    mut process: Allocators,
    operation: impl Fn(&Allocators) -> Result<T, Error>,
) -> Result<(), Error> {
    let state = |process: &Allocators| (rig.ledger().live(), process.usage(0));
    attempt(rig, &mut process, state, |process| operation(process)).1
}

/// Sweeps `operation`, which is given two segments of VMM memory that the test owns.
fn swept<T>(
    version: u32,
    cumem: u8,
    operation: impl Fn(&Allocators, DevicePtr) -> Result<T, Error>,
) -> Vec<String> {
    absorbed(sweep_on(version, |rig| {
        let segments = [GPU, by_version(version, GPU, Location::Host)].map(|at| (PAGE, at));
        let (ours, _) = owned_segments(rig, &rig.vmm_allocators(), &segments);
        rig.set_param("NCCL_CUMEM_ENABLE", cumem);
        attempt_on(rig, rig.allocators(), |it| operation(it, ours.address()))
    }))
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn host_allocations(version: u32) {
    assert!(swept(version, 0, |process, _| process.heap(8)?.grow(16)).is_empty());
    assert!(swept(version, 0, |process, _| process.heap_pages(8)).is_empty());
    assert_eq!(swept(version, 0, |process, _| process.pinned(8)), [MODE]);
}

#[test]
fn host_vmm() {
    let report = sweep(|rig| attempt_on(rig, rig.allocators(), |it| it.host_vmm(8, FD)));
    assert!(absorbed(report).is_empty());
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
#[case(0, Fill::Raw, &[MODE])]
#[case(0, Fill::ZeroedOn(Stream::NULL), &[MODE])]
#[case(0, Fill::Zeroed, &[MODE, RANGE])]
#[case(1, Fill::Zeroed, &[MODE, RANGE])]
fn device_allocations(
    version: u32,
    #[case] cumem: u8,
    #[case] fill: Fill,
    #[case] tolerated: &[&str],
) {
    assert_eq!(
        swept(version, cumem, |process, _| process.device(8, fill, None)),
        tolerated
    );
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn streams_and_copies(version: u32) {
    let create = swept(version, 0, |process, _| process.side_stream(1));
    let find = swept(version, 0, |process, _| process.find_side_stream(1));
    assert_eq!([create, find], [[RANGE]; 2]);
    let upload = swept(version, 0, |process, at| process.upload(at, &[1]));
    let download = swept(version, 0, |process, at| process.download(&mut [1], at));
    assert_eq!([upload, download], [[MODE, RANGE]; 2]);
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn the_range_walk(version: u32) {
    let probe = |process: &Allocators, at| process.has_host_segment(&process.span(at, 2 * PAGE)?);
    assert!(swept(version, 0, probe).is_empty());
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn mapping_an_import(version: u32) {
    let report = sweep_on(version, |rig| {
        let process = rig.vmm_allocators();
        let (_ours, handles) = owned_segments(rig, &process, &[(PAGE, GPU)]);
        attempt_on(rig, process, |process| process.map_imported(handles[0], 1))
    });
    assert!(absorbed(report).is_empty());
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn exporting(version: u32) {
    let report = sweep_on(version, |rig| {
        rig.hip().configure_devices(|device| device.fabric = true);
        let block = rig.allocators().vmm(1, HandleType::Fabric, None)?;
        attempt_on(rig, rig.allocators(), |_| block.export(HandleType::Fabric))
    });
    assert_eq!(absorbed(report), with_retain_release(version, &[]));
}

/// A failed free is not rolled back, so the second try must finish it.
#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn frees(version: u32, #[values("plain", "owned", "imported")] kind: &str) {
    let report = sweep_on(version, |rig| {
        rig.set_param("NCCL_CUMEM_SKIP_FREE", 0);
        let mut block = match kind {
            "plain" => rig.allocators().device(8, Fill::Raw, None)?,
            "owned" => owned_segments(rig, &rig.vmm_allocators(), &[(PAGE, GPU); 2]).0,
            _ => imported_segments(rig, &rig.allocators(), &[(PAGE, GPU); 2]),
        };
        let ((), first) = attempt(rig, &mut block, |_| (), |block| block.free());
        assert!(rig.record(|| drop(block)).1.names().is_empty());
        first
    });
    assert_eq!(absorbed(report), [MODE, "hip.get_device"]);
}
