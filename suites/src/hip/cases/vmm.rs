//! Virtual memory management, export and import.

use std::fs::File;
use std::io::{Seek, SeekFrom};

use ginproof_suites::hip::prelude::*;

const ON_DEVICE: AllocationProperties =
    AllocationProperties::new(Location::Device(0), HandleType::PosixFd);

/// Whole pages on any machine.
const PART: usize = 64 << 10;

fn with_dmabuf(rig: &Rig) -> GpuRuntime<'_> {
    let gpu = GpuRuntime::of(rig);
    let runtime = gpu.runtime();
    let has_export = runtime.dmabuf_export && runtime.has(Feature::DmaBufExport);
    let is_allowed = !runtime.has(Feature::DmaBufAttribute) || gpu.has(Attribute::DmaBuf);
    gpu.need(has_export && is_allowed, "DMA-BUF export");
    gpu
}

fn bad_reservation(gpu: &GpuRuntime) -> HipError {
    match gpu.runtime().has(Feature::VmmArgumentChecks) {
        true => HipError::INVALID_VALUE,
        false => HipError::OUT_OF_MEMORY,
    }
}

/// The range must fit in the object, whose size is where a seek to its end arrives.
fn offset_in_dmabuf(gpu: &GpuRuntime, start: DevicePtr, bytes: usize) -> Result<u64, HipError> {
    let dmabuf = gpu.export_dmabuf_with_offset(start, bytes, DmaBufMapping::Default)?;
    let size = File::from(gpu.own(dmabuf.fd)).seek(SeekFrom::End(0));
    assert!(dmabuf.offset + bytes as u64 <= size.unwrap());
    Ok(dmabuf.offset)
}

cases!(
    #[rules(Vmm)]
    fn the_recommended_granularity_is_a_multiple_of_the_minimum(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let minimum = gpu.granule();
        let recommended = gpu.granularity(ON_DEVICE, Granularity::Recommended);
        assert!(minimum.is_power_of_two() && minimum >= 4096, "{minimum}");
        assert!(recommended.unwrap().is_multiple_of(minimum) && recommended != Ok(0));
    }

    #[rules(Vmm)]
    fn sizes_are_whole_granules(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let refused = Some(HipError::INVALID_VALUE);
        for bytes in [0, gpu.granule() - 1, gpu.granule() + 1] {
            assert_eq!(gpu.mem_create(bytes, ON_DEVICE).err(), refused, "{bytes}");
            let reserved = gpu.address_reserve(bytes, 0);
            assert_eq!(reserved, Err(bad_reservation(&gpu)), "{bytes}");
        }
    }

    #[rules(Vmm)]
    fn more_physical_memory_than_the_device_has_is_refused(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let bytes = (2 * gpu.memory_info().unwrap().1).next_multiple_of(gpu.granule());
        let created = gpu.mem_create(bytes, ON_DEVICE);
        assert_eq!(created, Err(HipError::OUT_OF_MEMORY));
    }

    #[rules(Vmm)]
    fn a_reservation_is_aligned_as_asked(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (bytes, alignment) = (gpu.granule(), 8 * gpu.granule());
        let start = gpu.address_reserve(bytes, alignment).unwrap();
        gpu.address_free(start, bytes).unwrap();
        assert!(start.0.is_multiple_of(alignment as u64));
        let odd = gpu.address_reserve(bytes, 3 * bytes);
        assert_eq!(odd, Err(bad_reservation(&gpu)));
    }

    #[rules(Vmm)]
    fn a_handle_remembers_its_properties(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let memory = gpu.physical(gpu.granule());
        assert_eq!(gpu.mem_properties(*memory), Ok(ON_DEVICE));
    }

    #[rules(Vmm)]
    fn two_mappings_of_one_handle_are_the_same_bytes(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let size = gpu.granule();
        let (memory, range) = (gpu.physical(size), gpu.reserve(2 * size));
        let first = gpu.map(*range, size, *memory);
        let second = gpu.map(range.offset(size), size, *memory);
        gpu.write(first.offset(100), b"alias");
        assert_eq!(gpu.read(second.offset(100), 5), b"alias");
    }

    #[rules(Vmm)]
    fn bytes_belong_to_the_handle_and_not_to_the_address(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let size = gpu.granule();
        let (old, new, range) = (gpu.physical(size), gpu.physical(size), gpu.reserve(size));
        gpu.write(*gpu.map(*range, size, *old), b"old");
        gpu.write(*gpu.map(*range, size, *new), b"new");
        assert_eq!(gpu.read(*gpu.map(*range, size, *old), 3), b"old");
    }

    #[rules(Vmm)]
    fn a_copy_crosses_from_one_mapping_into_the_next(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let size = gpu.granule();
        let (a, b) = (gpu.physical(size), gpu.physical(size));
        let range = gpu.reserve(2 * size);
        let first = gpu.map(*range, size, *a);
        let second = gpu.map(range.offset(size), size, *b);
        gpu.write(first.offset(size - 2), b"abcde");
        assert_eq!(gpu.read(first.offset(size - 2), 2), b"ab");
        assert_eq!(gpu.read(*second, 3), b"cde");
    }

    #[rules(Vmm)]
    fn a_range_query_finds_the_mapping_and_not_the_reservation(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let size = gpu.granule();
        let (memory, range) = (gpu.physical(size), gpu.reserve(3 * size));
        let middle = gpu.map(range.offset(size), size, *memory);
        assert_eq!(gpu.address_range(middle.offset(9)), Ok((*middle, size)));
    }

    #[rules(Vmm)]
    fn cuda_finds_a_mapping_only_once_it_has_access(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let size = gpu.granule();
        let (memory, range) = (gpu.physical(size), gpu.reserve(size));
        gpu.mem_map(*range, size, *memory).unwrap();
        let found = gpu.address_range(*range);
        // SAFETY: nobody has access to the mapping.
        unsafe { gpu.mem_unmap(*range, size) }.unwrap();
        assert_eq!(
            found,
            gpu.either(Ok((*range, size)), Err(HipError::NOT_FOUND))
        );
    }

    #[rules(Vmm)]
    fn cuda_maps_only_the_whole_of_a_handle(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let size = gpu.granule();
        let (memory, range) = (gpu.physical(2 * size), gpu.reserve(2 * size));
        let mapped = gpu.mem_map(*range, size, *memory);
        // SAFETY: nobody has access to the mapping.
        let unmapped = mapped.and_then(|()| unsafe { gpu.mem_unmap(*range, size) });
        assert_eq!(unmapped, gpu.either(Ok(()), Err(HipError::NOT_SUPPORTED)));
    }

    #[rules(Vmm)]
    fn the_cpu_is_not_granted_a_devices_memory(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let checks = gpu.runtime().has(Feature::VmmArgumentChecks);
        gpu.need(checks, "a check of who is granted access");
        let size = gpu.granule();
        let (memory, range) = (gpu.physical(size), gpu.reserve(size));
        let mapping = gpu.map(*range, size, *memory);
        let granted = gpu.mem_set_access(*mapping, size, &[Grant::read_write(Location::Host)]);
        let refusal = gpu.either(HipError::INVALID_VALUE, HipError::NOT_SUPPORTED);
        assert_eq!(granted, Err(refusal));
    }

    #[rules(Vmm)]
    fn a_mapping_keeps_released_memory_alive(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let size = gpu.granule();
        let (memory, range) = (gpu.physical(size), gpu.reserve(size));
        let mapping = gpu.map(*range, size, *memory);
        drop(memory);
        gpu.write(*mapping, b"alive");
        assert_eq!(gpu.read(*mapping, 5), b"alive");
    }

    #[rules(Vmm)]
    fn a_retain_finds_the_handle_of_a_mapping(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let size = gpu.granule();
        let (memory, range) = (gpu.physical(size), gpu.reserve(size));
        let mapping = gpu.map(*range, size, *memory);
        let found = gpu.mem_retain(mapping.offset(1)).unwrap();
        let _retained = (gpu.runtime().retain_takes_reference()).then(|| gpu.reference(found));
        assert_eq!(found, *memory);
    }

    #[rules(Vmm)]
    fn a_retained_reference_outlives_the_first_and_the_mapping(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        gpu.need(
            gpu.runtime().retain_takes_reference(),
            "a retain that takes a reference",
        );
        let size = gpu.granule();
        let (memory, range) = (gpu.physical(size), gpu.reserve(size));
        let mapping = gpu.map(*range, size, *memory);
        gpu.write(*mapping, b"kept");
        let retained = gpu.reference(gpu.mem_retain(*mapping).unwrap());
        drop((memory, mapping));
        assert_eq!(gpu.read(*gpu.map(*range, size, *retained), 4), b"kept");
    }

    #[rules(Vmm)]
    fn only_a_mapping_can_be_retained(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, range) = (gpu.block(64), gpu.reserve(gpu.granule()));
        // Older releases crash on any address that they know and that has no handle.
        let known = gpu
            .runtime()
            .has(Feature::RetainRefusesBlocks)
            .then_some([*block, *range]);
        for address in known.into_iter().flatten().chain([DevicePtr::NULL]) {
            assert_eq!(gpu.mem_retain(address), Err(HipError::INVALID_VALUE));
        }
    }

    #[rules(Vmm)]
    fn access_is_granted_only_to_what_is_mapped(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let size = gpu.granule();
        let (memory, range) = (gpu.physical(size), gpu.reserve(2 * size));
        let _mapping = gpu.map(*range, size, *memory);
        let grant = [Grant::read_write(Location::Device(0))];
        let refused = Err(HipError::INVALID_VALUE);
        assert_eq!(
            gpu.mem_set_access(range.offset(size), size, &grant),
            refused
        );
        assert_eq!(gpu.mem_set_access(*range, 2 * size, &grant), refused);
    }

    #[rules(Vmm)]
    fn read_access_lets_a_copy_out(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let size = gpu.granule();
        let (memory, range) = (gpu.physical(size), gpu.reserve(size));
        let mapping = gpu.map(*range, size, *memory);
        gpu.write(*mapping, b"read");
        let grant = Grant {
            location: Location::Device(0),
            access: Access::Read,
        };
        gpu.mem_set_access(*mapping, size, &[grant]).unwrap();
        assert_eq!(gpu.read(*mapping, 4), b"read");
    }

    #[rules(Vmm)]
    fn the_cpu_reaches_host_memory_that_it_was_granted(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        gpu.need(gpu.runtime().has(Feature::HostVmm), "VMM on the host");
        let host = match gpu.is_cuda() {
            true => Location::HostNuma(0),
            false => Location::Host,
        };
        let size = gpu.granule();
        let memory = gpu.mem_create(size, AllocationProperties::new(host, HandleType::None));
        let (memory, range) = (gpu.reference(memory.unwrap()), gpu.reserve(size));
        let mapping = gpu.map(*range, size, *memory);
        let grants = [host, Location::Device(0)].map(Grant::read_write);
        gpu.mem_set_access(*mapping, size, &grants).unwrap();
        gpu.write(*mapping, b"host");
        let word = std::ptr::with_exposed_provenance::<[u8; 4]>(mapping.0 as usize);
        // SAFETY: the host has access to the mapping, and the copy is done.
        assert_eq!(unsafe { word.read_volatile() }, *b"host");

        let shared = AllocationProperties::new(Location::Host, HandleType::PosixFd);
        let shared = gpu
            .mem_create(size, shared)
            .and_then(|it| gpu.mem_release(it));
        assert_eq!(shared, gpu.either(Ok(()), Err(HipError::INVALID_VALUE)));
    }

    #[rules(Sharing)]
    fn an_import_is_the_same_memory_and_outlives_the_export(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let size = gpu.granule();
        let (memory, range) = (gpu.physical(size), gpu.reserve(2 * size));
        let here = gpu.map(*range, size, *memory);
        gpu.write(*here, b"before");
        let Ok(Shareable::Fd(fd)) = gpu.mem_export(*memory, HandleType::PosixFd) else {
            panic!("the export is no descriptor");
        };
        let descriptor = gpu.own(fd);
        let imported = gpu.reference(gpu.mem_import(Shareable::Fd(fd)).unwrap());
        let there = gpu.map(range.offset(size), size, *imported);
        gpu.write(here.offset(6), b", after");
        drop((descriptor, here, memory));
        assert_eq!(gpu.read(*there, 13), b"before, after");
        let passes_on_as = gpu.mem_properties(*imported).unwrap().handle_type;
        assert_eq!(
            passes_on_as,
            gpu.either(HandleType::PosixFd, HandleType::None)
        );
    }

    #[rules(Sharing)]
    fn memory_is_exported_only_as_the_type_that_it_was_made_for(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let private = AllocationProperties::new(Location::Device(0), HandleType::None);
        let memory = gpu.reference(gpu.mem_create(gpu.granule(), private).unwrap());
        let exported = gpu.mem_export(*memory, HandleType::PosixFd);
        assert_eq!(exported, Err(HipError::INVALID_VALUE));
    }

    #[rules(Sharing)]
    fn whole_pages_of_a_block_export_as_a_dma_buf(rig: &Rig) {
        let gpu = with_dmabuf(rig);
        let block = gpu.block(2 << 20);
        let export = |at, bytes| {
            let fd = gpu.export_dmabuf(block.offset(at), bytes, DmaBufMapping::Default);
            fd.map(|fd| assert!(gpu.own(fd).try_clone().is_ok()))
        };
        assert_eq!(export(0, 2 << 20), Ok(()));
        let only_on_hip = gpu.either(Ok(()), Err(HipError::INVALID_VALUE));
        assert_eq!([export(0, 100), export(8, 1 << 20)], [only_on_hip; 2]);
    }

    #[rules(Sharing)]
    fn a_dma_buf_says_where_a_part_of_a_block_lies(rig: &Rig) {
        let gpu = with_dmabuf(rig);
        let [_neighbour, block] = [0; 2].map(|_| gpu.block(2 * PART));
        let [first, second] = [0, PART].map(|at| offset_in_dmabuf(&gpu, block.offset(at), PART));
        assert_eq!(second.unwrap(), gpu.either(first.unwrap() + PART as u64, 0));
    }

    #[rules(Sharing)]
    fn a_dma_buf_of_hip_holds_one_mapping(rig: &Rig) {
        let gpu = with_dmabuf(rig);
        let size = gpu.granule().max(2 * PART);
        let create = |_| gpu.mem_create(size, ON_DEVICE.rdma_capable(true));
        let memory = [0; 2].map(|it| gpu.reference(create(it).unwrap()));
        let range = gpu.reserve(2 * size);
        let _mapped = [0, 1].map(|at| gpu.map(range.offset(at * size), size, *memory[at]));
        let inside = offset_in_dmabuf(&gpu, range.offset(size + PART), PART);
        assert_eq!(inside, Ok(gpu.either(PART as u64, 0)));
        let across = offset_in_dmabuf(&gpu, *range, 2 * size);
        assert_eq!(across, gpu.either(Err(HipError::INVALID_VALUE), Ok(0)));
    }
);
