//! Heap and pinned memory.

use ginproof_fakes::heap::Allocate;
use ginproof_fakes::os::FakeOs;
use ginproof_seams::hip::HostFlags;

use crate::support::*;

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a5_heap_memory_is_zeroed_and_aligned(rig: Rig) {
    rig.fake::<FakeOs>().set_page_size(2048);
    let process = rig.allocators();
    let (blocks, calls) = rig.record(|| [process.heap(100), process.heap_pages(100)]);
    assert!(
        blocks
            .iter()
            .all(|block| **block.as_ref().unwrap() == [0; 100])
    );
    let alignments = calls
        .of::<Allocate>()
        .into_iter()
        .map(|call| call.alignment);
    assert_eq!(alignments.collect::<Vec<_>>(), [128, 2048]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a5_no_bytes_give_null_and_too_many_a_system_error(rig: Rig) {
    let empty = rig.allocators().heap(0).unwrap();
    assert_eq!((empty.start(), empty.len()), (None, 0));
    assert_eq!(
        status(rig.allocators().heap(usize::MAX)),
        Err(Status::System)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a6_growing_keeps_the_contents_and_zeroes_the_tail(rig: Rig) {
    let mut block = rig.allocators().heap(0).unwrap();
    block.grow(3).unwrap();
    block.copy_from_slice(&[1, 2, 3]);
    block.grow(5).unwrap();
    assert_eq!(*block, [1, 2, 3, 0, 0]);
    assert_eq!(
        block.start().unwrap().0.as_ptr().cast_const(),
        block.as_ptr()
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a6_the_same_length_does_nothing_and_a_shorter_is_refused(rig: Rig) {
    let mut block = rig.allocators().heap(4).unwrap();
    let _idle = rig.on::<Allocate>().never();
    assert_eq!(block.grow(4), Ok(()));
    assert_eq!(status(block.grow(3)), Err(Status::Internal));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a6_a_block_that_cannot_grow_stays_whole(rig: Rig) {
    let mut block = rig.allocators().heap(2).unwrap();
    block.fill(9);
    let _full = rig.on::<Allocate>().fail(Status::System);
    assert_eq!(
        (status(block.grow(4)), &*block),
        (Err(Status::System), &[9, 9][..])
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case(true, HostFlags::MAPPED | HostFlags::UNCACHED)]
#[case(false, HostFlags::MAPPED)]
fn a7_pinned_memory_is_mapped_and_zeroed_by_the_cpu(
    rig: Rig,
    #[case] uncached: bool,
    #[case] flags: HostFlags,
) {
    rig.hip()
        .configure(|runtime| runtime.uncached_memory = uncached);
    let (block, calls) = rig.record(|| rig.allocators().pinned(40).unwrap());
    assert_eq!(calls.of::<calls::HostMalloc>()[0].flags, flags);
    assert!(calls.only(&["hip.memset"]).names().is_empty());
    assert_eq!(rig.read_device(block.start().unwrap().device, 40), [0; 40]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a7_no_pinned_bytes_give_null(rig: Rig) {
    let empty = rig.allocators().pinned(0).unwrap();
    assert_eq!((empty.start(), empty.close()), (None, Ok(())));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a7_a_failed_free_is_reported_by_close_and_logged_by_drop(rig: Rig) {
    let process = rig.allocators();
    let _stuck = rig.on::<calls::HostFree>().fail(BROKEN);
    assert_eq!(status(process.pinned(8).unwrap().close()), Err(Status::Hip));
    drop(process.pinned(8));
    assert_eq!(
        rig.take_logs().warnings(),
        ["could not free pinned memory: HIP error 999"]
    );
}
