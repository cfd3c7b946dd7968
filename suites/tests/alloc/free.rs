//! Freeing VMM memory.

use ginproof_fakes::Hook;
use ginproof_memory::Block;

use crate::support::*;

const SEGMENTS: [(usize, Location); 2] = [(PAGE, GPU), (2 * PAGE, GPU)];

#[rstest(rig => [rig_on(ROCM_7_0), rig_on(ROCM_7_11)])]
fn a22_a_retain_that_takes_no_reference_is_not_released(rig: Rig) {
    let mut block = owned_segments(&rig, &rig.vmm_allocators(), &SEGMENTS).0;
    let (_, calls) = rig.record(|| block.free().unwrap());
    let segment = ["hip.mem_retain", "hip.mem_unmap", "hip.mem_release"];
    assert_eq!(calls.only(&["hip.mem_"]).names(), segment.repeat(2));
}

#[rstest]
fn a16_owned_memory_goes_by_segment_and_its_addresses_at_once(rig: Rig) {
    let process = rig.vmm_allocators();
    let mut block = owned_segments(&rig, &process, &SEGMENTS).0;
    let (_, calls) = rig.record(|| block.free().unwrap());
    assert_snapshot!(vmm_calls(calls), @"
    hip.mem_retain(va#0) -> mem#0
    hip.mem_release(mem#0)
    hip.address_range(va#0) -> va#0, 4096
    hip.mem_unmap(va#0, 4096)
    hip.mem_release(mem#0)
    hip.mem_retain(va#0+4096) -> mem#1
    hip.mem_release(mem#1)
    hip.address_range(va#0+4096) -> va#0+4096, 8192
    hip.mem_unmap(va#0+4096, 8192)
    hip.mem_release(mem#1)
    hip.address_free(va#0, 12288)
    ");
    assert_eq!(process.usage(0), usage(-1, -12288));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a16_imported_memory_is_only_unmapped(rig: Rig) {
    let mut block = imported_segments(&rig, &rig.allocators(), &SEGMENTS);
    let (_, calls) = rig.record(|| block.free().unwrap());
    insta::allow_duplicates! {
        assert_snapshot!(vmm_calls(calls), @"
        hip.address_range(va#0) -> va#0, 4096
        hip.mem_unmap(va#0, 4096)
        hip.address_range(va#0+4096) -> va#0+4096, 8192
        hip.mem_unmap(va#0+4096, 8192)
        hip.address_free(va#0, 12288)
        ");
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a16_a_block_that_was_allocated_here_needs_no_query(rig: Rig) {
    let block = rig.allocators().vmm(1, FD, None).unwrap();
    let calls = vmm_calls(rig.record(|| drop(block)).1);
    assert_eq!(
        calls.names(),
        ["hip.mem_unmap", "hip.mem_release", "hip.address_free"]
    );
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn a16_a_handle_that_cannot_be_released_does_not_stop_the_rest(version: u32) {
    let rig = rig_on(version);
    let mut block = owned_segments(&rig, &rig.vmm_allocators(), &SEGMENTS).0;
    let _stuck = fail(&rig, "release", by_version(version, 1, 2));
    assert_eq!(
        (status(block.free()), rig.ledger().live()),
        (Err(Status::Hip), vec!["mem#0".into()])
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a16_an_address_inside_a_segment_frees_nothing(rig: Rig) {
    let process = rig.vmm_allocators();
    let block = process.vmm(1, FD, None).unwrap();
    let inside = block.address().offset(8);
    // SAFETY: the free is refused.
    let freed = unsafe { process.adopt(inside, 1) }.free();
    assert_eq!(
        (freed, status(freed)),
        (Err(Error::NotABase(inside)), Err(Status::InvalidArgument))
    );
    assert_eq!(process.usage(0).blocks, 1);
}

fn fail<'a>(rig: &'a Rig, call: &str, nth: usize) -> Hook<'a> {
    match call {
        "retain" => rig.on::<calls::MemRetain>().nth(nth).fail(BROKEN),
        "release" => rig.on::<calls::MemRelease>().nth(nth).fail(BROKEN),
        "range" => rig.on::<calls::AddressRange>().nth(nth).fail(BROKEN),
        _ => rig.on::<calls::MemUnmap>().nth(nth).fail(BROKEN),
    }
}

/// The fake objects to a free of part of a reservation, or of one that is still mapped.
fn keeps_its_addresses_until_a_second_try(rig: &Rig, mut block: Block, call: &str, nth: usize) {
    let _failing = fail(rig, call, nth);
    let freed = || {
        let calls = rig.journal().of::<calls::AddressFree>();
        Vec::from_iter(calls.iter().map(|call| call.bytes))
    };
    assert_eq!((status(block.free()), freed()), (Err(Status::Hip), vec![]));
    assert_eq!((block.free(), freed()), (Ok(()), vec![3 * PAGE]));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn b1_an_import_that_is_still_mapped_keeps_its_addresses(
    rig: Rig,
    #[values("range", "unmap")] call: &str,
    #[values(1, 2)] nth: usize,
) {
    let block = imported_segments(&rig, &rig.vmm_allocators(), &SEGMENTS);
    keeps_its_addresses_until_a_second_try(&rig, block, call, nth);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn b2_owned_memory_that_is_still_mapped_keeps_its_addresses(
    rig: Rig,
    #[values("retain", "release", "range", "unmap")] call: &str,
    #[values(1, 2)] nth: usize,
) {
    if call == "release" {
        set_version(&rig, ROCM_7_12);
    }
    // A segment's second release comes once it is unmapped.
    let nth = if call == "release" { 2 * nth - 1 } else { nth };
    let block = owned_segments(&rig, &rig.vmm_allocators(), &SEGMENTS).0;
    keeps_its_addresses_until_a_second_try(&rig, block, call, nth);
}
