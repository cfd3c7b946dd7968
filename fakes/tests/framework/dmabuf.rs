//! What a DMA-BUF names, and where the fake plugin writes through one.

use ginproof_fakes::Rig;
use ginproof_fakes::memory::{Buffer, FRESH};
use ginproof_fakes::os::FakeOs;
use ginproof_seams::hip::{DmaBuf, DmaBufMapping, Hip, HipError, Vendor};
use ginproof_seams::rma::{Mr, MrFlags, Place, Rma};
use ginproof_seams::{DevicePtr, PointerType, Region, Status};

use crate::NONE;
use crate::hip_blocks::peek;
use crate::nic::{Loopback, reported};
use crate::os::close;

const PAGE: usize = 4096;
const MAPPING: DmaBufMapping = DmaBufMapping::Default;

pub fn export(rig: &Rig, buffer: &Buffer) -> DmaBuf {
    let (start, hip) = (DevicePtr(buffer.region().address()), rig.hip());
    let exported = hip.export_dmabuf_with_offset(start, PAGE, MAPPING);
    exported.unwrap()
}

/// Registers `buffer` at `offset` in its DMA-BUF, and puts `hi` there and gets it back.
fn round_trip(
    rig: &Rig,
    loopback: &Loopback,
    buffer: &Buffer,
    offset: u64,
) -> Result<Vec<u8>, Status> {
    let (fd, nic) = (export(rig, buffer).fd, &loopback.nic);
    let mr = nic.register_dmabuf(loopback.coll, buffer.region(), fd, offset, MrFlags::NONE);
    close(rig, fd).unwrap();
    let there = Place { mr: mr?, offset: 0 };
    let back = loopback.there_and_back(there);
    nic.deregister(loopback.coll, there.mr)?;
    Ok(back)
}

fn two_buffers(rig: &Rig) -> [Buffer; 2] {
    ["first", "second"].map(|name| rig.device_buffer(name, 2))
}

#[test]
fn the_right_offset_reaches_the_block() {
    let found = reported(|rig, loopback| {
        let [first, second] = two_buffers(rig);
        assert_eq!(round_trip(rig, loopback, &second, 4096).unwrap(), b"hi");
        assert_eq!([first.read(), second.read()], [b"\0\0", b"hi"]);
    });
    assert_eq!(found, NONE);
}

#[test]
fn offset_0_reaches_a_neighbour_on_hip_and_is_a_finding() {
    let found = reported(|rig, loopback| {
        let [first, second] = two_buffers(rig);
        assert_eq!(round_trip(rig, loopback, &second, 0).unwrap(), b"hi");
        assert_eq!([first.read(), second.read()], [b"hi", b"\0\0"]);
    });
    let expected = "misuse: second was registered at offset 0 of fd#0, where other memory lies";
    assert_eq!(found, [expected]);
}

#[test]
fn offset_0_reaches_the_block_on_cuda() {
    let found = reported(|rig, loopback| {
        rig.hip().configure(|runtime| runtime.vendor = Vendor::Cuda);
        let [first, second] = two_buffers(rig);
        round_trip(rig, loopback, &second, 0).unwrap();
        assert_eq!([first.read(), second.read()], [b"\0\0", b"hi"]);
    });
    assert_eq!(found, NONE);
}

#[test]
fn an_offset_between_blocks_loses_the_bytes_and_one_past_the_object_is_refused() {
    let found = reported(|rig, loopback| {
        let buffer = rig.device_buffer("buf", 2);
        let last = (2 << 20) - 2;
        assert_eq!(round_trip(rig, loopback, &buffer, last).unwrap(), [0xDD; 2]);
        let refused = round_trip(rig, loopback, &buffer, last + 1);
        assert_eq!(refused, Err(Status::InvalidArgument));
    });
    let expected = [
        "misuse: buf was registered at offset 2097150 of fd#0, where other memory lies",
        "misuse: buf was registered at offset 2097151 of fd#1, and runs past its end",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_plain_file_is_no_dmabuf() {
    let found = reported(|rig, Loopback { nic, coll, .. }| {
        let (buffer, fd) = (rig.device_buffer("buf", 2), rig.fake::<FakeOs>().open());
        let mr = nic.register_dmabuf(*coll, buffer.region(), fd.unwrap(), 0, MrFlags::NONE);
        assert_eq!(mr, Err(Status::InvalidArgument));
        close(rig, fd.unwrap()).unwrap();
    });
    let expected = "misuse: buf was registered at offset 0 of fd#0, which is no DMA-BUF";
    assert_eq!(found, [expected]);
}

/// The offset of a new block in its object, and the size of that.
fn place_of_a_new_block(rig: &Rig, bytes: usize) -> (u64, u64) {
    let (hip, block) = (rig.hip(), rig.hip().malloc(bytes).unwrap());
    let DmaBuf { fd, offset } = hip.export_dmabuf_with_offset(block, 1, MAPPING).unwrap();
    let object = std::fs::metadata(format!("/proc/self/fd/{}", fd.0)).unwrap();
    close(rig, fd).unwrap();
    hip.free(block).unwrap();
    (offset, object.len())
}

#[test]
fn small_blocks_share_an_object_of_their_device_and_never_start_it() {
    let (rig, mib) = (Rig::new(), 1 << 20);
    let places = [1, PAGE + 1, mib, mib, 2 * mib + 1].map(|it| place_of_a_new_block(&rig, it));
    let shared = [4096, 8192, 16384, 4096].map(|offset| (offset, 2 << 20));
    assert_eq!(places[..4], shared);
    assert_eq!(places[4], (0, (2 << 20) + 4096));
    rig.hip().set_device_count(2);
    rig.hip().set_device(1).unwrap();
    assert_eq!(place_of_a_new_block(&rig, 1), shared[0]);
}

#[test]
fn an_export_must_end_in_the_pages_of_its_block() {
    for vendor in [Vendor::Hip, Vendor::Cuda] {
        let rig = Rig::new();
        rig.hip().configure(|runtime| runtime.vendor = vendor);
        let buffer = rig.device_buffer("buf", PAGE + 1);
        let start = DevicePtr(buffer.region().address());
        let export = |bytes| rig.hip().export_dmabuf(start, bytes, MAPPING);
        close(&rig, export(2 * PAGE).unwrap()).unwrap();
        assert_eq!(export(3 * PAGE), Err(HipError::INVALID_VALUE));
    }
}

/// Registers `bytes` at `start` by `exported`, and closes the descriptor.
pub fn register(
    rig: &Rig,
    loopback: &Loopback,
    start: DevicePtr,
    bytes: usize,
    exported: DmaBuf,
) -> Mr {
    // SAFETY: the CPU follows only regions of host memory, and this is not one.
    let region = unsafe { Region::new(start.0, bytes, PointerType::DEVICE) };
    let DmaBuf { fd, offset } = exported;
    let mr = loopback
        .nic
        .register_dmabuf(loopback.coll, region, fd, offset, MrFlags::NONE);
    close(rig, fd).unwrap();
    mr.unwrap()
}

#[test]
fn the_first_and_the_last_byte_of_a_registration_must_both_be_in_place() {
    let is_misplaced = |skipped, bytes, offset| {
        let found = reported(|rig, loopback| {
            let [_first, second] = two_buffers(rig);
            let start = DevicePtr(second.region().address()).offset(skipped);
            let exported = DmaBuf {
                offset,
                ..export(rig, &second)
            };
            let mr = register(rig, loopback, start, bytes, exported);
            loopback.nic.deregister(loopback.coll, mr).unwrap();
        });
        assert!(
            found
                .iter()
                .all(|it| it.ends_with("where other memory lies")),
            "{found:?}"
        );
        !found.is_empty()
    };
    assert!(!is_misplaced(1, 1, 4097));
    assert!(is_misplaced(0, 1, 4095));
    assert!(is_misplaced(0, 3, 4096));
}

#[test]
fn offsets_into_a_block_and_into_its_window_add_up() {
    let found = reported(|rig, loopback| {
        let (hip, block) = (rig.hip(), rig.hip().malloc(8).unwrap());
        let exported = hip
            .export_dmabuf_with_offset(block.offset(2), 6, MAPPING)
            .unwrap();
        let mr = register(rig, loopback, block.offset(2), 6, exported);
        assert_eq!(loopback.there_and_back(Place { mr, offset: 3 }), b"hi");
        assert_eq!(peek(rig, block.offset(4), 4), [FRESH, b'h', b'i', FRESH]);
        loopback.nic.deregister(loopback.coll, mr).unwrap();
        hip.free(block).unwrap();
    });
    assert_eq!(found, NONE);
}

#[test]
fn an_export_from_the_middle_of_a_block_ends_with_the_block_too() {
    let rig = Rig::new();
    let buffer = rig.device_buffer("buf", 2 * PAGE);
    let middle = DevicePtr(buffer.region().address()).offset(PAGE);
    let exported = rig.hip().export_dmabuf(middle, 2 * PAGE, MAPPING);
    assert_eq!(exported, Err(HipError::INVALID_VALUE));
}

#[test]
fn cuda_exports_only_whole_pages() {
    let rig = Rig::new();
    rig.hip().configure(|runtime| runtime.vendor = Vendor::Cuda);
    let buffer = rig.device_buffer("buf", 2 * PAGE);
    for (skipped, bytes) in [(1, PAGE), (0, 1), (1, 1)] {
        let start = DevicePtr(buffer.region().address()).offset(skipped);
        assert_eq!(
            rig.hip().export_dmabuf(start, bytes, MAPPING),
            Err(HipError::INVALID_VALUE)
        );
    }
}
