//! Freeing VMM memory.

use ginproof_fakes::Hook;
use ginproof_memory::{Block, Usage};

use super::support::*;

const SEGMENTS: [(usize, Location); 2] = [(PAGE, GPU), (2 * PAGE, GPU)];

fn two_segments(rig: &Rig, process: &Allocators, imported: bool) -> Block {
    let (start, handles) = map_segments(rig, &SEGMENTS);
    // SAFETY: the memory is ours.
    unsafe {
        if !imported {
            return process.adopt(start, 2);
        }
        handles
            .into_iter()
            .for_each(|handle| rig.hip().mem_release(handle).unwrap());
        process.adopt_imported(start, 2)
    }
}

#[rstest]
fn a22_a_retain_that_takes_no_reference_is_not_released(rig: Rig) {
    set_version(&rig, by_version(ROCM_7_0, ROCM_7_11));
    let mut block = two_segments(&rig, &rig.vmm_allocators(), false);
    let (_, calls) = rig.record(|| block.free().unwrap());
    let segment = ["hip.mem_retain", "hip.mem_unmap", "hip.mem_release"];
    assert_eq!(calls.only(&["hip.mem_"]).names(), segment.repeat(2));
}

#[rstest]
fn a16_owned_memory_goes_by_segment_and_its_addresses_at_once(rig: Rig) {
    needs_7_12(&rig);
    let process = rig.vmm_allocators();
    let mut block = two_segments(&rig, &process, false);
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
    assert_eq!(
        process.usage(0),
        Usage {
            blocks: -1,
            bytes: -12288
        }
    );
}

#[rstest]
fn a16_imported_memory_is_only_unmapped(rig: Rig) {
    let mut block = two_segments(&rig, &rig.allocators(), true);
    let (_, calls) = rig.record(|| block.free().unwrap());
    assert_snapshot!(vmm_calls(calls), @"
    hip.address_range(va#0) -> va#0, 4096
    hip.mem_unmap(va#0, 4096)
    hip.address_range(va#0+4096) -> va#0+4096, 8192
    hip.mem_unmap(va#0+4096, 8192)
    hip.address_free(va#0, 12288)
    ");
}

#[rstest]
fn a16_a_block_that_was_allocated_here_needs_no_query(rig: Rig) {
    let block = rig.allocators().vmm(1, HandleType::PosixFd, None).unwrap();
    let calls = vmm_calls(rig.record(|| drop(block)).1);
    assert_eq!(
        calls.names(),
        ["hip.mem_unmap", "hip.mem_release", "hip.address_free"]
    );
}

#[rstest]
fn a16_a_handle_that_cannot_be_released_does_not_stop_the_rest(rig: Rig) {
    let mut block = two_segments(&rig, &rig.vmm_allocators(), false);
    let _stuck = fail(&rig, "release", by_version(1, 2));
    assert_eq!(
        (status(block.free()), rig.ledger().live()),
        (Err(Status::Hip), vec!["mem#0".into()])
    );
}

#[rstest]
fn a16_an_address_inside_a_segment_frees_nothing(rig: Rig) {
    let process = rig.vmm_allocators();
    let block = process.vmm(1, HandleType::PosixFd, None).unwrap();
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
fn keeps_its_addresses_until_a_second_try(rig: &Rig, imported: bool, call: &str, nth: usize) {
    let mut block = two_segments(rig, &rig.vmm_allocators(), imported);
    let _failing = fail(rig, call, nth);
    let freed = || {
        rig.journal()
            .of::<calls::AddressFree>()
            .iter()
            .map(|call| call.bytes)
            .collect::<Vec<_>>()
    };
    assert_eq!((status(block.free()), freed()), (Err(Status::Hip), vec![]));
    assert_eq!((block.free(), freed()), (Ok(()), vec![3 * PAGE]));
}

#[rstest]
fn b1_an_import_that_is_still_mapped_keeps_its_addresses(
    rig: Rig,
    #[values("range", "unmap")] call: &str,
    #[values(1, 2)] nth: usize,
) {
    keeps_its_addresses_until_a_second_try(&rig, true, call, nth);
}

#[rstest]
fn b2_owned_memory_that_is_still_mapped_keeps_its_addresses(
    rig: Rig,
    #[values("retain", "release", "range", "unmap")] call: &str,
    #[values(1, 2)] nth: usize,
) {
    if call == "release" {
        needs_7_12(&rig);
    }
    // A segment's second release comes once it is unmapped.
    let nth = if call == "release" { 2 * nth - 1 } else { nth };
    keeps_its_addresses_until_a_second_try(&rig, false, call, nth);
}
