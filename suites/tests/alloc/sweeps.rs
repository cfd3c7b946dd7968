//! Every call of every operation fails in turn.

use ginproof_memory::Fill;

use super::support::*;

const FD: HandleType = HandleType::PosixFd;
/// Neither a mode that can't be restored nor a missing range is worth the caller's memory.
const MODE: &str = "hip.exchange_capture_mode";
const RANGE: &str = "hip.stream_priority_range";

/// Sweeps `operation`, which is given two segments of VMM memory that are the test's.
fn swept<T>(
    cumem: u8,
    operation: impl Fn(&Allocators, DevicePtr) -> Result<T, Error>,
) -> Vec<String> {
    absorbed(sweep(|rig| {
        let (start, _) = map_segments(rig, &[(PAGE, GPU), (PAGE, by_version(GPU, Location::Host))]);
        // SAFETY: the memory is ours.
        let _ours = unsafe { rig.vmm_allocators().adopt(start, 2) };
        rig.set_param("NCCL_CUMEM_ENABLE", cumem);
        let state = |process: &Allocators| (rig.ledger().live(), process.usage(0));
        attempt(rig, &mut rig.allocators(), state, |process| {
            operation(process, start)
        })
        .1
    }))
}

#[test]
fn host_allocations() {
    assert!(swept(0, |process, _| process.heap(8)?.grow(16)).is_empty());
    assert!(swept(0, |process, _| process.heap_pages(8)).is_empty());
    assert_eq!(swept(0, |process, _| process.pinned(8)), [MODE]);
}

#[test]
fn host_vmm() {
    let report = sweep(|rig| {
        needs_7_12(rig);
        let state = |process: &Allocators| (rig.ledger().live(), process.usage(0));
        attempt(rig, &mut rig.allocators(), state, |process| {
            process.host_vmm(8, FD)
        })
        .1
    });
    assert!(absorbed(report).is_empty());
}

#[rstest]
#[case(0, Fill::Raw, &[MODE])]
#[case(0, Fill::ZeroedOn(Stream::NULL), &[MODE])]
#[case(0, Fill::Zeroed, &[MODE, RANGE])]
#[case(1, Fill::Zeroed, &[MODE, RANGE])]
fn device_allocations(#[case] cumem: u8, #[case] fill: Fill, #[case] got_past: &[&str]) {
    assert_eq!(
        swept(cumem, |process, _| process.device(8, fill, None)),
        got_past
    );
}

#[test]
fn streams_and_copies() {
    assert_eq!(swept(0, |process, _| process.side_stream(1)), [RANGE]);
    assert_eq!(swept(0, |process, _| process.find_side_stream(1)), [RANGE]);
    assert_eq!(
        swept(0, |process, at| process.upload(at, &[1])),
        [MODE, RANGE]
    );
    assert_eq!(
        swept(0, |process, at| process.download(&mut [1], at)),
        [MODE, RANGE]
    );
}

#[test]
fn the_range_walk() {
    let probe = |process: &Allocators, at| process.has_host_segment(&process.span(at, 2 * PAGE)?);
    assert!(swept(0, probe).is_empty());
}

#[test]
fn mapping_an_import() {
    let report = sweep(|rig| {
        let (start, handles) = map_segments(rig, &[(PAGE, GPU)]);
        let mut process = rig.vmm_allocators();
        // SAFETY: the memory is ours.
        let _ours = unsafe { process.adopt(start, 1) };
        let state = |process: &Allocators| (rig.ledger().live(), process.usage(0));
        attempt(rig, &mut process, state, |process| {
            process.map_imported(handles[0], 1)
        })
        .1
    });
    assert!(absorbed(report).is_empty());
}

#[test]
fn exporting() {
    let report = sweep(|rig| {
        rig.hip().configure_devices(|device| device.fabric = true);
        let mut block = rig.allocators().vmm(1, HandleType::Fabric, None)?;
        attempt(
            rig,
            &mut block,
            |_| rig.ledger().live(),
            |block| block.export(HandleType::Fabric),
        )
        .1
    });
    assert_eq!(absorbed(report), and_a_retains_release(&[]));
}

/// A free has no "before" to go back to: the second try must finish it.
#[rstest]
fn frees(#[values("plain", "owned", "imported")] kind: &str) {
    let report = sweep(|rig| {
        rig.set_param("NCCL_CUMEM_SKIP_FREE", 0);
        let segments = || map_segments(rig, &[(PAGE, GPU), (PAGE, GPU)]);
        // SAFETY: the memory is ours.
        let mut block = unsafe {
            match kind {
                "plain" => rig.allocators().device(8, Fill::Raw, None)?,
                "owned" => rig.vmm_allocators().adopt(segments().0, 2),
                _ => {
                    let (start, handles) = segments();
                    handles
                        .into_iter()
                        .for_each(|handle| rig.hip().mem_release(handle).unwrap());
                    rig.allocators().adopt_imported(start, 2)
                }
            }
        };
        let ((), first) = attempt(rig, &mut block, |_| (), |block| block.free());
        assert!(rig.record(|| drop(block)).1.names().is_empty());
        first
    });
    assert_eq!(absorbed(report), [MODE, "hip.get_device"]);
}
