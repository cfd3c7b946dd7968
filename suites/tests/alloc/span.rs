//! The range walk.

use ginproof_memory::{Block, Segment};

use crate::support::*;

fn mapped(rig: &Rig, segments: &[(usize, Location)]) -> (Block, DevicePtr) {
    let (block, _) = owned_segments(rig, &rig.vmm_allocators(), segments);
    let start = block.address();
    (block, start)
}

/// Each case is a buffer's offset and size, and its span's offset, size and segments.
#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case(0, 0, (0, 4096, 1))]
#[case(8, 4088, (0, 4096, 1))]
#[case(8, 4089, (0, 12288, 2))]
#[case(4096, 8192, (4096, 8192, 1))]
#[case(5000, 8000, (4096, 12288, 2))]
#[case(0, 16384, (0, 16384, 3))]
fn a18_a_span_is_the_whole_segments_under_a_buffer(
    rig: Rig,
    #[case] offset: usize,
    #[case] bytes: usize,
    #[case] expected: (u64, usize, usize),
) {
    let (_block, start) = mapped(&rig, &[(PAGE, GPU), (2 * PAGE, GPU), (PAGE, GPU)]);
    let span = rig.allocators().span(start.offset(offset), bytes).unwrap();
    assert_eq!(
        (
            span.start().0 - start.0,
            span.bytes(),
            span.segments().len()
        ),
        expected
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a18_a_buffer_that_runs_past_its_memory_is_refused(rig: Rig) {
    let (_block, start) = mapped(&rig, &[(PAGE, GPU)]);
    assert_eq!(
        status(rig.allocators().span(start, PAGE + 1)),
        Err(Status::Hip)
    );
    assert_eq!(
        status(rig.allocators().span(start, usize::MAX)),
        Err(Status::InvalidArgument)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a18_a_base_of_0_means_the_cursor(rig: Rig) {
    let _baseless = rig
        .on::<calls::AddressRange>()
        .returns(Ok((DevicePtr::NULL, 16)));
    let span = rig.allocators().span(DevicePtr(100), 20).unwrap();
    let at = |start| Segment {
        start: DevicePtr(start),
        bytes: 16,
    };
    assert_eq!(span.segments(), [at(100), at(116)]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a18_a_range_that_misses_the_cursor_ends_the_walk(rig: Rig, #[values(84, 101)] base: u64) {
    let _stray = rig
        .on::<calls::AddressRange>()
        .once()
        .returns(Ok((DevicePtr(base), 16)));
    assert_eq!(
        status(rig.allocators().span(DevicePtr(100), 1)),
        Err(Status::Internal)
    );
}

#[rstest]
fn a18_the_probe_stops_at_the_first_host_segment(rig: Rig) {
    let (_block, start) = mapped(&rig, &[(PAGE, GPU), (PAGE, Location::Host), (PAGE, GPU)]);
    let process = rig.allocators();
    let probe = |bytes| process.has_host_segment(&process.span(start, bytes).unwrap());
    assert_eq!(probe(PAGE), Ok(false));
    let (found, calls) = rig.record(|| probe(3 * PAGE));
    assert_eq!(found, Ok(true));
    let one = ["hip.mem_retain", "hip.mem_properties", "hip.mem_release"];
    assert_eq!(calls.only(&["hip.mem_"]).names(), one.repeat(2));
}

#[rstest]
fn a18_the_probe_never_hits_before_rocm_7_12(rig: Rig) {
    let (_block, start) = mapped(&rig, &[(PAGE, Location::Host)]);
    set_version(&rig, ROCM_7_0);
    let process = rig.allocators();
    assert_eq!(
        process.has_host_segment(&process.span(start, 1).unwrap()),
        Ok(false)
    );
    // The block is freed as it was made.
    set_version(&rig, ROCM_7_12);
}

#[rstest]
fn b3_a_failed_probe_releases_the_handle(rig: Rig) {
    let ((_block, start), process) = (mapped(&rig, &[(PAGE, GPU)]), rig.allocators());
    let (span, before) = (process.span(start, 1).unwrap(), rig.ledger().live());
    let _silent = rig.on::<calls::MemProperties>().fail(BROKEN);
    assert_eq!(status(process.has_host_segment(&span)), Err(Status::Hip));
    assert_eq!(rig.ledger().live(), before);
}
