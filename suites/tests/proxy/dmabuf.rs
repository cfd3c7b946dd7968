//! Where a region lies in its DMA-BUF (P3), for each kind of GPU memory.

use ginproof_fakes::hip::ExportDmaBuf;
use ginproof_fakes::rma::RegisterDmaBuf;
use ginproof_seams::hip::{AllocationProperties, Grant, HandleType, Hip, Location, Vendor};
use ginproof_seams::{PointerType, Region};
use ginproof_suites::proxy::prelude::*;
use rstest::rstest;

use crate::rig;

const PAGE: usize = 4096;

/// Registers the range and puts a word at its end, which must arrive. Gives the offset,
/// if it went by DMA-BUF.
fn offset_of(rig: &Rig, start: DevicePtr, bytes: usize) -> Option<u64> {
    let mut ctx = rig.context(Config::default());
    // SAFETY: the caller keeps the memory until this returns.
    let region = unsafe { Region::new(start.0, bytes, PointerType::DEVICE) };
    let register = || ctx.connection().comm().register(region, MrFlags::NONE);
    let (window, calls) = rig.record(|| register().unwrap());
    ctx.issue(
        PEER,
        [put_inline(8, 7).to(window.handle(), bytes as u64 - 8)],
    );
    ctx.settle().unwrap();
    let last = rig.memory().device_view(start.offset(bytes - 8), 8);
    assert_eq!(last.unwrap().read(), 7_u64.to_le_bytes());
    calls.of::<RegisterDmaBuf>().pop().map(|call| call.offset)
}

#[rstest]
#[case::small(2 * PAGE, 0, 2 * PAGE)]
#[case::inside_a_small_one(2 * PAGE, PAGE, 3 * PAGE)]
#[case::large(4 << 20, 0, 0)]
#[case::inside_a_large_one(4 << 20, 3 << 20, 3 << 20)]
fn a_block_is_registered_where_it_lies_in_its_object(
    rig: Rig,
    #[case] size: usize,
    #[case] start: usize,
    #[case] offset: usize,
) {
    let [neighbour, block] = [64, size].map(|bytes| rig.hip().malloc(bytes).unwrap());
    let found = offset_of(&rig, block.offset(start), size - start);
    assert_eq!(found, Some(offset as u64));
    rig.hip()
        .free(neighbour)
        .and(rig.hip().free(block))
        .unwrap();
}

#[rstest]
fn a_region_that_starts_inside_a_page_goes_by_its_address(
    rig: Rig,
    #[values(8, PAGE - 8)] at: usize,
) {
    let buffer = rig.device_buffer("buf", 2 * PAGE);
    let _never = rig.on::<ExportDmaBuf>().never();
    let start = DevicePtr(buffer.region().address()).offset(at);
    assert_eq!(offset_of(&rig, start, 16), None);
}

/// Two mappings of two pages each lie side by side. HIP's descriptor names only one.
#[rstest]
#[case::second_mapping(Vendor::Hip, 2, 2, Some(0))]
#[case::inside_a_mapping(Vendor::Hip, 3, 1, Some(4096))]
#[case::across_mappings(Vendor::Hip, 1, 2, None)]
#[case::cuda_inside_a_mapping(Vendor::Cuda, 3, 1, Some(0))]
#[case::cuda_across_mappings(Vendor::Cuda, 1, 2, Some(0))]
fn vmm_memory_goes_by_dmabuf_only_if_one_holds_it_all(
    rig: Rig,
    #[case] vendor: Vendor,
    #[case] first_page: usize,
    #[case] pages: usize,
    #[case] offset: Option<u64>,
) {
    let (hip, gpu) = (rig.hip(), Location::Device(0));
    hip.configure(|runtime| runtime.vendor = vendor);
    let start = hip.address_reserve(4 * PAGE, 0).unwrap();
    for at in [start, start.offset(2 * PAGE)] {
        let properties = AllocationProperties::new(gpu, HandleType::None);
        let memory = hip.mem_create(2 * PAGE, properties).unwrap();
        hip.mem_map(at, 2 * PAGE, memory).unwrap();
        hip.mem_release(memory).unwrap();
    }
    let grants = [Grant::read_write(gpu)];
    hip.mem_set_access(start, 4 * PAGE, &grants).unwrap();
    let found = offset_of(&rig, start.offset(first_page * PAGE), pages * PAGE);
    assert_eq!(found, offset);
    // SAFETY: the mappings are ours, and the CPU has no access to them.
    unsafe { hip.mem_unmap(start, 4 * PAGE) }.unwrap();
    hip.address_free(start, 4 * PAGE).unwrap();
}
