//! What the fake GPU runtime does in one release and not in the one before.

use ginproof_fakes::Rig;
use ginproof_fakes::hip::{FakeHip, Place, errors_of};
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::*;

use crate::hip_blocks::{INVALID, fill};
use crate::hip_work::{as_call, cleanly, reported, set};

const PAGE: usize = 4096;

/// Whether `succeeds` is true just before `version`, and from it. Leaks don't count.
fn around(version: u32, succeeds: impl Fn(&FakeHip) -> bool) -> [bool; 2] {
    [version - 1, version].map(|version| {
        let rig = Rig::new();
        rig.hip().configure(|runtime| runtime.version = version);
        let succeeded = succeeds(&rig.hip());
        drop(rig.finish());
        succeeded
    })
}

#[track_caller]
fn starts_with(version: u32, succeeds: impl Fn(&FakeHip) -> bool) {
    assert_eq!(around(version, succeeds), [false, true]);
}

fn on(location: Location) -> AllocationProperties {
    AllocationProperties::new(location, HandleType::None)
}

#[test]
fn hip_7_frees_null_and_a_pools_block_without_a_wait() {
    starts_with(70_000_000, |hip| {
        hip.free_async(DevicePtr::NULL, Stream::NULL).is_ok()
    });
    starts_with(70_000_000, |hip| {
        set(hip, Stream::NULL, hip.malloc(1).unwrap(), 0, 1);
        hip.free(hip.allocate_on(Stream::NULL, 1).unwrap()).unwrap();
        hip.pending_work() > 0
    });
}

#[test]
fn hip_7_has_cudas_codes_for_bad_vmm_arguments() {
    starts_with(70_000_000, |hip| {
        hip.address_reserve(1, 0).map(drop) == INVALID
    });
    starts_with(70_000_000, |hip| {
        hip.mem_create(PAGE, on(Location::Device(1))) == Err(HipError::INVALID_DEVICE)
    });
}

#[test]
fn each_kind_of_vmm_memory_has_its_release() {
    let uncached = on(Location::Device(0)).uncached(true);
    let kinds = [
        (70_051_831, uncached),
        (71_200_000, on(Location::Host)),
        (71_500_000, on(Location::HostNuma(0))),
    ];
    for (version, kind) in kinds {
        starts_with(version, |hip| hip.mem_create(PAGE, kind).is_ok());
    }
}

#[test]
fn each_attribute_has_its_release() {
    let rdma = Attribute::RdmaWithVirtualMemory;
    for (version, attribute) in [(71_200_000, Attribute::DmaBuf), (71_300_000, rdma)] {
        starts_with(version, |hip| hip.device_attribute(attribute, 0) == Ok(1));
    }
}

#[test]
fn each_kind_of_dma_buf_has_its_release() {
    let kinds = [
        (70_000_000, Place::Device, DmaBufMapping::Default),
        (71_600_000, Place::Pinned, DmaBufMapping::Default),
        (71_700_000, Place::Device, DmaBufMapping::Pcie),
    ];
    for (version, place, mapping) in kinds {
        starts_with(version, |hip| {
            let block = hip.allocate(place, 2 * PAGE, 0).unwrap();
            assert!(hip.export_dmabuf(block, 1 << 30, mapping).is_err());
            hip.export_dmabuf(block, 100, mapping).is_ok()
        });
    }
}

#[test]
fn a_retain_of_a_block_is_a_finding_where_it_would_crash() {
    let found = [71_399_999, 71_400_000].map(|version| {
        reported(|_, hip| {
            hip.configure(|runtime| runtime.version = version);
            assert_eq!(hip.mem_retain(hip.malloc(1).unwrap()).map(drop), INVALID);
        })
    });
    let crash = "misuse: dev#0 is no mapping, so this HIP would crash";
    assert_eq!(found, [vec![crash], vec![]]);
}

#[test]
fn a_grant_is_for_one_device_but_hip_6_takes_the_host_for_device_0() {
    let granted = |location, device| {
        around(70_000_000, move |hip| {
            hip.set_device_count(2);
            let start = hip.address_reserve(PAGE, 0).unwrap();
            let memory = hip.mem_create(PAGE, on(Location::Device(0))).unwrap();
            hip.mem_map(start, PAGE, memory)
                .and(hip.set_device(device))
                .unwrap();
            let granted = hip.mem_set_access(start, PAGE, &[Grant::read_write(location)]);
            granted.and_then(|()| fill(hip, start, 0, 1)).is_ok()
        })
    };
    assert_eq!(granted(Location::Device(1), 1), [true; 2]);
    assert_eq!(granted(Location::Device(1), 0), [false; 2]);
    assert_eq!(granted(Location::Host, 0), [true, false]);
}

#[test]
fn pinned_memory_cannot_be_both_coherent_and_uncached() {
    cleanly(|_, hip| {
        let both = HostFlags::COHERENT | HostFlags::UNCACHED;
        assert_eq!(hip.host_malloc(1, both).map(drop), INVALID);
    });
}

#[test]
fn with_no_device_every_call_says_so_every_time() {
    let rig = Rig::new();
    let hip = rig.hip();
    hip.show_only(&[]);
    let errors = [
        hip.free(DevicePtr::NULL).err(),
        fill(&hip, DevicePtr::NULL, 0, 0).err(),
        hip.stream_query(Stream::NULL).err(),
        as_call(&hip, "hipEventCreate", || Ok(())).err(),
        hip.take_last_error(),
        hip.take_last_error(),
    ];
    assert_eq!(errors, [Some(HipError::NO_DEVICE); 6]);
    assert!(hip.error_string(HipError::NO_DEVICE).is_ok());
}

#[test]
fn a_call_fails_first_with_its_likeliest_error_and_last_with_an_unknown_one() {
    let likeliest = [
        ("hipMallocAsync", HipError::OUT_OF_MEMORY),
        ("hip.init", HipError::NO_DEVICE),
        ("hipSetDevice", HipError::INVALID_DEVICE),
        ("hipSetDeviceFlags", HipError::UNKNOWN),
        ("hipEventQuery", HipError::ILLEGAL_ADDRESS),
        ("hipHostRegister", HipError::INVALID_VALUE),
        ("hipMemGetAllocationGranularity", HipError::UNKNOWN),
    ];
    for (name, error) in likeliest {
        let errors = errors_of(name);
        assert_eq!(
            [errors[0], errors[errors.len() - 1]],
            [error, HipError::UNKNOWN],
            "{name}"
        );
    }
}
