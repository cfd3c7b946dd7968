//! What the fake GPU runtime rejects of virtual memory, export and import.

use ginproof_fakes::hip::{self, FakeHip};
use ginproof_fakes::memory::FRESH;
use ginproof_fakes::os::FakeOs;
use ginproof_fakes::{Finding, Rig, sweep};
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::*;
use ginproof_seams::os::{Fd, Os};
use ginproof_seams::rma::{Place, Rma};

use crate::NONE;
use crate::hip_blocks::{INVALID, UNSUPPORTED, fill, peek, reported};
use crate::memory::cpu_reaches;

const PAGE: usize = 4096;
const GPU: Location = Location::Device(0);

fn create(hip: &FakeHip, location: Location, kind: HandleType) -> Result<Handle, HipError> {
    hip.mem_create(2 * PAGE, AllocationProperties::new(location, kind))
}

fn grant(hip: &FakeHip, at: DevicePtr, location: Location, access: Access) -> Result<(), HipError> {
    hip.mem_set_access(at, 2 * PAGE, &[Grant { location, access }])
}

fn unmap(hip: &FakeHip, start: DevicePtr, bytes: usize) -> Result<(), HipError> {
    // SAFETY: no test keeps a reference into a mapping.
    unsafe { hip.mem_unmap(start, bytes) }
}

/// Two pages of `memory` at the start of four, with no access yet. Undone on drop.
struct Mapped<'a> {
    hip: &'a FakeHip,
    start: DevicePtr,
    memory: Handle,
}

impl<'a> Mapped<'a> {
    fn of(hip: &'a FakeHip, memory: Handle) -> Self {
        let start = hip.address_reserve(4 * PAGE, 0).unwrap();
        hip.mem_map(start, 2 * PAGE, memory).unwrap();
        Self { hip, start, memory }
    }

    fn at(hip: &'a FakeHip, location: Location) -> Self {
        Self::of(hip, create(hip, location, HandleType::PosixFd).unwrap())
    }

    fn writable(self) -> Self {
        grant(self.hip, self.start, GPU, Access::ReadWrite).unwrap();
        self
    }
}

impl Drop for Mapped<'_> {
    fn drop(&mut self) {
        if unmap(self.hip, self.start, 2 * PAGE).is_ok() {
            let _ = self.hip.address_free(self.start, 4 * PAGE);
            let _ = self.hip.mem_release(self.memory);
        }
    }
}

#[test]
fn each_part_that_is_left_is_a_leak_from_its_own_call() {
    let found = reported(|_, hip| {
        let mapped = Mapped::at(hip, GPU);
        hip.mem_retain(mapped.start).unwrap();
        std::mem::forget(mapped);
    });
    let expected = [
        "leak: mem#0 from call 1, hip.mem_create, is still live",
        "leak: va#0 (16384 B) from call 2, hip.address_reserve, is still live",
        "leak: map#0 (8192 B) from call 3, hip.mem_map, is still live",
        "leak: mem#0 from call 4, hip.mem_retain, is still live",
    ];
    assert_eq!(found, expected);
}

#[test]
fn memory_lasts_until_its_last_reference_and_its_last_mapping_have_gone() {
    let found = reported(|_, hip| {
        let Mapped { start, memory, .. } = *std::mem::ManuallyDrop::new(Mapped::at(hip, GPU));
        hip.mem_retain(start).unwrap();
        let releases = [memory; 3].map(|it| hip.mem_release(it));
        assert_eq!(releases, [Ok(()), Ok(()), INVALID]);
        assert_eq!(hip.used_memory(0), 2 * PAGE);
        unmap(hip, start, 2 * PAGE).unwrap();
        assert_eq!(hip.used_memory(0), 0);
        assert_eq!(hip.mem_map(start, PAGE, memory), INVALID);
        assert_eq!(hip.mem_release(Handle(0)), INVALID);
        assert_eq!(hip.mem_properties(Handle(0)).map(drop), INVALID);
        hip.address_free(start, 4 * PAGE).unwrap();
    });
    assert_eq!(found, ["double free: mem#0", "use after free: mem#0"]);
}

#[test]
fn a_mapping_must_fit_its_memory_and_a_free_part_of_its_reservation() {
    let found = reported(|_, hip| {
        let Mapped { start, memory, .. } = &Mapped::at(hip, GPU);
        let larger = hip.address_reserve(3 * PAGE, 0).unwrap();
        for (at, bytes) in [
            (start.offset(2 * PAGE + 1), PAGE),
            (start.offset(2 * PAGE), 1),
            (start.offset(3 * PAGE), 2 * PAGE),
            (larger, 3 * PAGE),
            (start.offset(PAGE), 2 * PAGE),
            (larger, 0),
            (DevicePtr::NULL, PAGE),
        ] {
            assert_eq!(hip.mem_map(at, bytes, *memory), INVALID);
        }
        hip.address_free(larger, 3 * PAGE).unwrap();
    });
    let expected = [
        "misuse: 4096 bytes of mem#0 can't be mapped at va#0+8193",
        "misuse: 1 bytes of mem#0 can't be mapped at va#0+8192",
        "misuse: 8192 bytes of mem#0 can't be mapped at va#0+12288",
        "misuse: 12288 bytes of mem#0 can't be mapped at va#1",
        "misuse: va#0+4096 was mapped over map#0",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_reservation_is_freed_whole_and_empty() {
    let found = reported(|_, hip| {
        let mapped = Mapped::at(hip, GPU);
        let start = mapped.start;
        assert_eq!(hip.address_free(start, 2 * PAGE), INVALID);
        assert_eq!(hip.address_free(start, 4 * PAGE), INVALID);
        assert_eq!(hip.free(start), INVALID);
        drop(mapped);
        assert_eq!(hip.address_free(start, 4 * PAGE), INVALID);
        assert_eq!(hip.address_free(DevicePtr::NULL, 4 * PAGE), INVALID);
    });
    let expected = [
        "misuse: va#0 has 16384 bytes, and was freed as 8192",
        "freed in use: va#0 was still used by map#0",
        "wrong free: va#0 can't be released this way",
        "double free: va#0",
    ];
    assert_eq!(found, expected);
}

#[test]
fn only_whole_mappings_are_unmapped_and_only_once() {
    let found = reported(|_, hip| {
        let mapped = Mapped::at(hip, GPU);
        let start = mapped.start;
        for (offset, bytes) in [(0, 0), (0, PAGE), (0, 3 * PAGE), (PAGE, PAGE)] {
            assert_eq!(unmap(hip, start.offset(offset), bytes), INVALID);
        }
        drop(mapped);
        assert_eq!(unmap(hip, start, 2 * PAGE), INVALID);
        assert_eq!(unmap(hip, DevicePtr::NULL, 2 * PAGE), INVALID);
    });
    assert_eq!(found, ["double free: map#0"]);
}

#[test]
fn a_device_needs_access_and_something_mapped() {
    let found = reported(|rig, hip| {
        let Mapped { start, .. } = &Mapped::at(hip, GPU);
        hip.rename(*start, "buf");
        assert_eq!(fill(hip, *start, 0, 1), Err(HipError::UNKNOWN));
        grant(hip, *start, GPU, Access::Read).unwrap();
        assert_eq!(fill(hip, *start, 0, 1), Err(HipError::UNKNOWN));
        assert_eq!(peek(rig, *start, 1), [FRESH]);
        assert_eq!(fill(hip, start.offset(2 * PAGE), 0, 1), INVALID);
        let access = [0, 2 * PAGE].map(|offset| hip.access(start.offset(offset), GPU));
        assert_eq!(access, [Some(Access::Read), None]);
        grant(hip, *start, GPU, Access::None).unwrap();
        assert!(rig.memory().device_view(*start, 1).is_none());
    });
    let forbidden = "misuse: device 0 has no ReadWrite access to buf";
    let unmapped = "misuse: nothing is mapped at buf+8192";
    assert_eq!(found, [forbidden, forbidden, unmapped]);
}

#[test]
fn access_goes_only_to_those_who_can_reach_the_memory() {
    let found = reported(|_, hip| {
        hip.set_device_count(3);
        hip.configure_device(2, |device| device.unreachable_peers = vec![0]);
        let (on_gpu, on_host) = (Mapped::at(hip, GPU), Mapped::at(hip, Location::Host));
        let [a, b, c] = [1, 2, 3].map(Location::Device);
        let asking = [a, b, c, Location::Host, Location::HostNuma(0)];
        let granted = |start| asking.map(|who| grant(hip, start, who, Access::Read).is_ok());
        assert_eq!(granted(on_gpu.start), [true, false, false, false, false]);
        assert_eq!(granted(on_host.start), [true, true, false, true, false]);
        assert_eq!(hip.mem_set_access(on_gpu.start, 2 * PAGE, &[]), INVALID);
        assert_eq!(hip.used_memory(0), 2 * PAGE);
    });
    assert_eq!(found, NONE);
}

#[test]
fn the_cpu_reaches_a_host_mapping_only_while_it_has_access() {
    let rig = Rig::new();
    let hip = rig.hip();
    let mapped = Mapped::at(&hip, Location::Host);
    let start = mapped.start;
    let reaches = [Access::None, Access::ReadWrite, Access::None, Access::Read].map(|access| {
        grant(&hip, start, Location::Host, access).unwrap();
        cpu_reaches(start.0)
    });
    assert_eq!(reaches, [false, true, false, true]);
    assert!(rig.memory().device_view(start, 1).is_none());
    assert_eq!(
        hip.pointer_attribute(PointerAttribute::MemoryType, start.into()),
        Ok(1)
    );
    drop(mapped);
    assert!(!cpu_reaches(start.0));
}

#[test]
fn a_device_refuses_the_vmm_that_it_lacks() {
    let rig = Rig::new();
    let hip = rig.hip();
    assert_eq!(create(&hip, GPU, HandleType::Fabric), Err(UNSUPPORTED));
    let import = hip.mem_import(Shareable::Fabric(FabricHandle([0; _])));
    assert_eq!(import, Err(UNSUPPORTED));
    hip.configure_devices(|device| device.virtual_memory = false);
    assert_eq!(create(&hip, GPU, HandleType::None), Err(UNSUPPORTED));
}

#[test]
fn another_rig_imports_the_same_bytes_by_descriptor_or_over_the_fabric() {
    for kind in [HandleType::PosixFd, HandleType::Fabric] {
        let (owner, peer) = (Rig::new(), Rig::new());
        let hips = [owner.hip(), peer.hip()];
        hips.iter()
            .for_each(|hip| hip.configure_devices(|device| device.fabric = true));
        let here = Mapped::of(&hips[0], create(&hips[0], GPU, kind).unwrap()).writable();
        fill(&hips[0], here.start.offset(1), 1, 3).unwrap();
        peek(&owner, here.start.offset(2), 1);
        let shareable = hips[0].mem_export(here.memory, kind).unwrap();
        let there = Mapped::of(&hips[1], hips[1].mem_import(shareable).unwrap()).writable();
        fill(&hips[1], there.start.offset(4), 2, 1).unwrap();
        let seen = [peek(&owner, here.start, 6), peek(&peer, there.start, 6)];
        assert_eq!(seen, [[FRESH, 1, 1, 1, 2, FRESH]; 2]);
        assert_eq!(hips[1].mem_export(there.memory, kind).map(drop), INVALID);
        if let Shareable::Fd(fd) = shareable {
            // SAFETY: the descriptor is ours.
            unsafe { owner.fake::<FakeOs>().close(fd) }.unwrap();
        }
    }
}

#[test]
fn only_a_live_export_can_be_imported() {
    let found = reported(|rig, hip| {
        hip.configure_devices(|device| device.fabric = true);
        let memory = create(hip, GPU, HandleType::Fabric).unwrap();
        let stale = hip.mem_export(memory, HandleType::Fabric).unwrap();
        hip.mem_release(memory).unwrap();
        let other = Mapped::at(hip, GPU);
        hip.mem_export(other.memory, HandleType::PosixFd).unwrap();
        let plain = Shareable::Fd(rig.fake::<FakeOs>().open().unwrap());
        for shareable in [
            stale,
            plain,
            Shareable::Fd(Fd(-1)),
            Shareable::Fabric(FabricHandle([0; _])),
        ] {
            assert_eq!(hip.mem_import(shareable).map(drop), INVALID);
        }
    });
    let exported = "leak: fd#0 from call 7, hip.mem_export, is still live";
    assert_eq!(found, [exported, "leak: fd#1 is still live"]);
}

#[test]
fn a_dma_buf_needs_whole_pages_of_gpu_memory_and_a_runtime_that_has_it() {
    let found = reported(|_, hip| {
        let Mapped { start, .. } = &Mapped::at(hip, GPU).writable();
        let export_as = |at, bytes, mapping| hip.export_dmabuf(at, bytes, mapping).map(drop);
        let export = |at, bytes| export_as(at, bytes, DmaBufMapping::Default);
        assert_eq!(export(*start, 0), INVALID);
        assert_eq!(export_as(*start, PAGE, DmaBufMapping::Pcie), INVALID);
        assert_eq!(export(start.offset(3 * PAGE), PAGE), INVALID);
        let mut lacking = [
            Runtime::new(Vendor::Hip, 60_443_482),
            Runtime::new(Vendor::Cuda, 12_080),
        ];
        lacking[1].dmabuf_export = false;
        for runtime in lacking {
            hip.configure(|it| *it = runtime);
            assert_eq!(export(*start, PAGE), Err(UNSUPPORTED));
        }
    });
    assert_eq!(found, ["misuse: this runtime has no DMA-BUF export"; 2]);
}

#[test]
fn what_cannot_be_undone_is_no_leak() {
    let report = sweep(|rig| {
        let hip = rig.hip();
        let mapped = Mapped::at(&hip, GPU);
        let retained = hip.mem_retain(mapped.start)?;
        rig.armed(|| {
            let released = hip.mem_release(retained);
            drop(mapped);
            released
        })
    });
    report.assert_clean();
    assert_eq!(report.swept().len(), 4);
}

#[test]
fn a_failed_release_can_be_tried_again_and_a_stuck_mapping_is_not_the_callers_fault() {
    let found = reported(|rig, hip| {
        let _release = rig.on::<hip::MemRelease>().once().fail(HipError::UNKNOWN);
        let _unmap = rig.on::<hip::MemUnmap>().fail(HipError::UNKNOWN);
        let Mapped { start, memory, .. } = Mapped::at(hip, GPU);
        assert_eq!(hip.address_free(start, 4 * PAGE), INVALID);
        assert_eq!(hip.mem_release(memory), Err(HipError::UNKNOWN));
        assert_eq!(hip.mem_release(memory), Ok(()));
    });
    assert_eq!(found, NONE);
}

#[test]
fn mappings_side_by_side_are_one_range() {
    let rig = Rig::new();
    let hip = rig.hip();
    let first = Mapped::at(&hip, GPU);
    let second = first.start.offset(2 * PAGE);
    let memory = create(&hip, GPU, HandleType::None).unwrap();
    hip.mem_map(second, 2 * PAGE, memory).unwrap();
    hip.mem_set_access(first.start, 4 * PAGE, &[Grant::read_write(GPU)])
        .unwrap();
    let across = first.start.offset(2 * PAGE - 2);
    fill(&hip, across.offset(1), 7, 2).unwrap();
    assert_eq!(peek(&rig, across, 4), [FRESH, 7, 7, FRESH]);
    unmap(&hip, second, 2 * PAGE).unwrap();
    hip.mem_release(memory).unwrap();
}

#[test]
fn memory_and_addresses_come_in_whole_pages_and_at_least_one() {
    let rig = Rig::new();
    let (hip, properties) = (rig.hip(), AllocationProperties::new(GPU, HandleType::None));
    for bytes in [0, PAGE + 1] {
        assert_eq!(hip.mem_create(bytes, properties).map(drop), INVALID);
        assert_eq!(hip.address_reserve(bytes, 0).map(drop), INVALID);
    }
}

#[test]
fn a_retain_takes_no_reference_before_hip_7_12() {
    let found = reported(|_, hip| {
        hip.configure(|runtime| runtime.version = 71_100_000);
        let mapped = Mapped::at(hip, GPU);
        assert_eq!(hip.mem_retain(mapped.start), Ok(mapped.memory));
        // That drops the owner's reference, so the owner's release is one too many.
        hip.mem_release(mapped.memory).unwrap();
    });
    assert_eq!(found, ["double free: mem#0"]);
}

/// Maps two more writable pages right after `first`, while `body` runs.
fn with_neighbour(first: &Mapped, body: impl FnOnce()) {
    let (hip, start) = (first.hip, first.start.offset(2 * PAGE));
    let memory = create(hip, GPU, HandleType::None).unwrap();
    hip.mem_map(start, 2 * PAGE, memory).unwrap();
    grant(hip, start, GPU, Access::ReadWrite).unwrap();
    body();
    unmap(hip, start, 2 * PAGE)
        .and(hip.mem_release(memory))
        .unwrap();
}

#[test]
fn unmapped_memory_is_a_finding_to_touch() {
    let found = reported(|_, hip| {
        let first = Mapped::at(hip, GPU);
        with_neighbour(&first, || ());
        assert_eq!(fill(hip, first.start.offset(2 * PAGE), 0, 1), INVALID);
    });
    assert_eq!(found, ["misuse: nothing is mapped at va#0+8192"]);
}

#[test]
fn a_range_does_not_cross_a_hole_between_mappings() {
    let rig = Rig::new();
    let complaint = "12288 bytes at va#0 run past its end, which is 4096 bytes on";
    rig.expect(Finding::misuse(complaint));
    let hip = rig.hip();
    let start = hip.address_reserve(3 * PAGE, 0).unwrap();
    let (memory, ends) = (
        create(&hip, GPU, HandleType::None).unwrap(),
        [start, start.offset(2 * PAGE)],
    );
    for at in ends {
        hip.mem_map(at, PAGE, memory).unwrap();
        hip.mem_set_access(at, PAGE, &[Grant::read_write(GPU)])
            .unwrap();
    }
    assert_eq!(fill(&hip, start, 0, 3 * PAGE), INVALID);
    assert_eq!(
        hip.mem_retain(start.offset(2 * PAGE - 1)).map(drop),
        INVALID
    );
    assert_eq!(ends.map(|at| unmap(&hip, at, PAGE)), [Ok(()); 2]);
    hip.address_free(start, 3 * PAGE)
        .and(hip.mem_release(memory))
        .unwrap();
}

#[test]
fn a_misaligned_size_does_not_make_up_for_a_misaligned_address() {
    let found = reported(|_, hip| {
        let Mapped { start, memory, .. } = &Mapped::at(hip, GPU);
        assert_eq!(hip.mem_map(start.offset(2 * PAGE + 1), 1, *memory), INVALID);
    });
    assert_eq!(
        found,
        ["misuse: 1 bytes of mem#0 can't be mapped at va#0+8193"]
    );
}

#[test]
fn a_reservation_is_aligned_as_asked_and_only_to_a_power_of_two() {
    let rig = Rig::new();
    let hip = rig.hip();
    assert_eq!(hip.address_reserve(PAGE, 3 * PAGE).map(drop), INVALID);
    for start in [2 << 20; 2].map(|alignment| hip.address_reserve(PAGE, alignment).unwrap()) {
        assert_eq!(start.0 % (2 << 20), 0);
        hip.address_free(start, PAGE).unwrap();
    }
}

#[test]
fn cuda_refuses_a_partial_mapping_and_host_access_to_gpu_memory() {
    let rig = Rig::new();
    let hip = rig.hip();
    hip.configure(|runtime| runtime.vendor = Vendor::Cuda);
    let Mapped { start, memory, .. } = &Mapped::at(&hip, GPU);
    assert_eq!(
        hip.mem_map(start.offset(2 * PAGE), PAGE, *memory),
        Err(UNSUPPORTED)
    );
    assert_eq!(
        grant(&hip, *start, Location::Host, Access::Read),
        Err(UNSUPPORTED)
    );
    assert_eq!(hip.address_range(*start), Err(HipError::NOT_FOUND));
    grant(&hip, *start, GPU, Access::Read).unwrap();
    assert_eq!(hip.address_range(*start), Ok((*start, 2 * PAGE)));
}

#[test]
fn cuda_shares_host_memory_only_if_it_belongs_to_a_numa_node() {
    let rig = Rig::new();
    let hip = rig.hip();
    hip.configure(|runtime| runtime.vendor = Vendor::Cuda);
    let made = |location, kind| hip.mem_release(create(&hip, location, kind)?);
    assert_eq!(made(Location::Host, HandleType::PosixFd), INVALID);
    assert_eq!(made(Location::Host, HandleType::None), Ok(()));
    assert_eq!(made(Location::HostNuma(0), HandleType::PosixFd), Ok(()));
    assert_eq!(made(Location::HostNuma(-1), HandleType::PosixFd), INVALID);
}

#[test]
fn each_failed_release_of_retained_memory_can_be_tried_again() {
    let found = reported(|rig, hip| {
        let mapped = Mapped::at(hip, GPU);
        let retained = hip.mem_retain(mapped.start).unwrap();
        let failing = rig.on::<hip::MemRelease>().fail(HipError::UNKNOWN);
        assert_eq!(
            [retained; 2].map(|it| hip.mem_release(it)),
            [Err(HipError::UNKNOWN); 2]
        );
        drop(failing);
        assert_eq!(hip.mem_release(retained), Ok(()));
    });
    assert_eq!(found, NONE);
}

#[test]
fn memory_is_exported_only_as_it_was_created_and_imported_only_as_it_was_exported() {
    let rig = Rig::new();
    let hip = rig.hip();
    hip.configure_devices(|device| device.fabric = true);
    let mapped = Mapped::of(&hip, create(&hip, GPU, HandleType::Fabric).unwrap()).writable();
    assert_eq!(
        hip.mem_export(mapped.memory, HandleType::PosixFd).map(drop),
        INVALID
    );
    let Ok(Shareable::Fabric(mut damaged)) = hip.mem_export(mapped.memory, HandleType::Fabric)
    else {
        panic!("there is no fabric handle");
    };
    damaged.0[0] ^= 1;
    let dmabuf = hip
        .export_dmabuf(mapped.start, PAGE, DmaBufMapping::Default)
        .unwrap();
    for shareable in [Shareable::Fabric(damaged), Shareable::Fd(dmabuf)] {
        assert_eq!(hip.mem_import(shareable).map(drop), INVALID);
    }
    crate::os::close(&rig, dmabuf).unwrap();
}

#[test]
fn every_export_names_the_same_bytes_and_keeps_what_was_set() {
    let rig = Rig::new();
    let (hip, kind) = (rig.hip(), HandleType::Fabric);
    hip.configure_devices(|device| device.fabric = true);
    let here = Mapped::of(&hip, create(&hip, GPU, kind).unwrap()).writable();
    fill(&hip, here.start, 0, 5).unwrap();
    fill(&hip, here.start.offset(2), 7, 1).unwrap();
    let import = || {
        hip.mem_import(hip.mem_export(here.memory, kind).unwrap())
            .unwrap()
    };
    let imports = [import(), import()].map(|memory| Mapped::of(&hip, memory).writable());
    fill(&hip, here.start, 1, 1).unwrap();
    hip.device_synchronize().unwrap();
    let seen = imports.each_ref().map(|there| peek(&rig, there.start, 6));
    assert_eq!(seen, [[1, 0, 7, 0, 0, FRESH]; 2]);
}

#[test]
fn a_cuda_dma_buf_spans_mappings_that_lie_side_by_side() {
    let found = crate::nic::reported(|rig, loopback| {
        let hip = rig.hip();
        hip.configure(|runtime| runtime.vendor = Vendor::Cuda);
        let first = Mapped::at(&hip, GPU).writable();
        with_neighbour(&first, || {
            let start = first.start.offset(PAGE);
            let exported = hip.export_dmabuf_with_offset(start, 2 * PAGE, DmaBufMapping::Default);
            let mr = crate::dmabuf::register(rig, loopback, start, 2 * PAGE, exported.unwrap());
            for offset in [1, PAGE - 1, PAGE + 2] {
                let there = Place {
                    mr,
                    offset: offset as u64,
                };
                assert_eq!(loopback.there_and_back(there), b"hi");
                assert_eq!(
                    peek(rig, start.offset(offset - 1), 4),
                    [FRESH, b'h', b'i', FRESH]
                );
            }
            loopback.nic.deregister(loopback.coll, mr).unwrap();
        });
    });
    assert_eq!(found, NONE);
}

#[test]
fn hip_checks_the_size_of_a_mappings_dma_buf_only_when_it_looks_for_the_offset() {
    let rig = Rig::new();
    let (hip, mapping) = (rig.hip(), DmaBufMapping::Default);
    let Mapped { start, .. } = &Mapped::at(&hip, GPU).writable();
    assert_eq!(
        hip.export_dmabuf_with_offset(*start, 3 * PAGE, mapping)
            .map(drop),
        INVALID
    );
    crate::os::close(&rig, hip.export_dmabuf(*start, 3 * PAGE, mapping).unwrap()).unwrap();
}

#[test]
fn a_mapping_without_access_does_not_export_its_neighbours_memory() {
    let rig = Rig::new();
    let hip = rig.hip();
    let first = Mapped::at(&hip, GPU).writable();
    with_neighbour(&first, || {
        let second = first.start.offset(2 * PAGE);
        grant(&hip, second, GPU, Access::None).unwrap();
        assert_eq!(
            hip.export_dmabuf(second, PAGE, DmaBufMapping::Default)
                .map(drop),
            INVALID
        );
    });
}
