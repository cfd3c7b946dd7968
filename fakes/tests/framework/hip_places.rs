//! Registered, managed and fine-grained memory, variables, peers, and the reset of a device.

use ginproof_fakes::hip::Place;
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::*;

use crate::NONE;
use crate::hip_blocks::{self, INVALID, peek};
use crate::hip_work::{cleanly, reported, set, streams};
use crate::memory::cpu_reaches;

fn address_of(bytes: &mut [u8]) -> u64 {
    bytes.as_mut_ptr().expose_provenance() as u64
}

#[test]
fn registered_memory_is_worked_on_in_place_and_its_release_waits() {
    cleanly(|_, hip| {
        let mut bytes = vec![0; 4];
        let start = address_of(&mut bytes);
        hip.register_host(start, 4, 2).unwrap();
        let range = hip.range_of(start + 3).unwrap();
        assert_eq!(
            (range.start, range.place, range.flags),
            (start, Place::Registered, 2)
        );
        set(hip, Stream::NULL, DevicePtr(start + 1), 7, 2);
        assert_eq!(hip.pending_work(), 1);
        hip.unregister_host(start).unwrap();
        assert_eq!((bytes, hip.range_of(start)), (vec![0, 7, 7, 0], None));
    });
}

#[test]
fn memory_is_registered_once_and_only_if_it_is_the_programs() {
    let mut bytes = [0; 8];
    let found = hip_blocks::reported(|_, hip| {
        let (start, range) = (
            address_of(&mut bytes),
            hip.address_reserve(4096, 0).unwrap(),
        );
        hip.register_host(start + 4, 4, 0).unwrap();
        assert_eq!(
            hip.register_host(start, 5, 0),
            Err(HipError::ALREADY_REGISTERED)
        );
        for (start, bytes) in [(0, 1), (start, 0), (u64::MAX, 2), (range.0, 1)] {
            assert_eq!(hip.register_host(start, bytes, 0), INVALID);
        }
        assert_eq!(hip.unregister_host(0), INVALID);
        hip.register_host(start, 4, 0)
            .and(hip.unregister_host(start))
            .unwrap();
        assert_eq!(hip.unregister_host(start), Err(HipError::NOT_REGISTERED));
        hip.address_free(range, 4096).unwrap();
    });
    let leak = "leak: registered#0 (4 B) is still live";
    assert_eq!(found, ["double free: registered#1", leak]);
}

#[test]
fn managed_memory_is_the_cpus_until_it_is_freed() {
    cleanly(|_, hip| {
        let block = hip.allocate(Place::Managed, 4, 1).unwrap();
        set(hip, Stream::NULL, block, 7, 4);
        hip.device_synchronize().unwrap();
        let bytes = std::ptr::with_exposed_provenance::<[u8; 4]>(block.0 as usize);
        // SAFETY: the block is live, and the CPU reaches it.
        assert_eq!(unsafe { bytes.read_volatile() }, [7; 4]);
        hip.free(block).unwrap();
        assert!(!cpu_reaches(block.0));
        let too_much = hip.allocate(Place::Managed, 1 << 50, 1);
        assert_eq!(too_much, Err(HipError::OUT_OF_MEMORY));
    });
}

#[test]
fn a_large_bar_lets_the_cpu_reach_only_fine_grained_blocks() {
    cleanly(|_, hip| {
        let reached = [false, true].map(|large_bar| {
            hip.configure_devices(|device| device.large_bar = large_bar);
            let blocks = [
                hip.malloc(1),
                hip.malloc_with_flags(1, MallocKind::FineGrained),
            ];
            blocks.map(|block| cpu_reaches(block.unwrap().0))
        });
        assert_eq!(reached, [[false, false], [false, true]]);
    });
}

#[test]
fn a_variable_starts_as_zeros_and_is_neither_freed_nor_leaked() {
    let mut managed = [0; 4];
    let found = reported(|rig, hip| {
        let (symbol, start) = (
            hip.allocate_symbol("table", 2).unwrap(),
            address_of(&mut managed),
        );
        hip.adopt_managed("count", start, 4);
        assert_eq!(peek(rig, symbol, 2), [0, 0]);
        set(hip, Stream::NULL, DevicePtr(start), 7, 4);
        assert_eq!(hip.free(symbol), INVALID);
    });
    assert_eq!(found, ["wrong free: table can't be released this way"]);
    assert_eq!(managed, [7; 4]);
}

#[test]
fn peer_access_is_enabled_once_and_only_to_a_peer() {
    cleanly(|_, hip| {
        hip.set_device_count(2);
        let errors = [true, true, false, false].map(|on| hip.set_peer_access(1, on).err());
        let (on, off) = (
            HipError::PEER_ACCESS_ENABLED,
            HipError::PEER_ACCESS_NOT_ENABLED,
        );
        assert_eq!(errors, [None, Some(on), None, Some(off)]);
        assert_eq!(hip.set_peer_access(0, true), Err(HipError::INVALID_DEVICE));
        hip.set_peer_access(1, true).unwrap();
        hip.reset_device();
        assert_eq!(hip.set_peer_access(1, true), Ok(()));
    });
}

#[test]
fn only_the_devices_that_are_shown_are_left() {
    cleanly(|_, hip| {
        hip.set_device_count(3);
        hip.show_only(&[2, 0]);
        let buses = Vec::from_iter(hip.devices().iter().map(|device| device.pci_bus));
        assert_eq!(buses, [0x12, 0x10]);
    });
}

#[test]
fn a_reset_releases_what_is_on_its_device_and_nothing_else() {
    let found = hip_blocks::reported(|_, hip| {
        hip.set_device_count(2);
        let blocks = [0, 1].map(|device| hip.set_device(device).and(hip.malloc(1)).unwrap());
        let [stream] = streams(hip);
        hip.allocate_on(stream, 1).and(hip.create_event(0)).unwrap();
        set(hip, stream, blocks[1], 0, 1);
        hip.reset_device();
        assert_eq!([0, 1].map(|device| hip.used_memory(device)), [1, 0]);
        assert_eq!(hip.stream_query(stream), Err(HipError::CONTEXT_DESTROYED));
    });
    let leak = "leak: dev#0 (1 B) from call 2, hip.malloc, is still live";
    assert_eq!(found, ["use after free: stream#0", leak]);
}

#[test]
fn what_a_failed_reset_leaves_is_no_leak() {
    let found = hip_blocks::reported(|_, hip| {
        hip.allocate_on(streams::<1>(hip)[0], 1).unwrap();
        hip.reset_failed();
        assert_eq!(hip.used_memory(0), 1);
    });
    assert_eq!(found, NONE);
}
