//! What a DMA-BUF names, and where the fake plugin writes through one.

use ginproof_fakes::Rig;
use ginproof_fakes::memory::Buffer;
use ginproof_fakes::os::FakeOs;
use ginproof_seams::hip::{DmaBuf, DmaBufMapping, Hip, HipError, Vendor};
use ginproof_seams::rma::{MrFlags, Place, Rma, Transfer};
use ginproof_seams::{DevicePtr, Status};

use crate::NONE;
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
    loopback.window.write(b"hi");
    nic.put(loopback.lane, Transfer::new(loopback.at(0), there, 2))?;
    nic.get(loopback.lane, Transfer::new(there, loopback.at(8), 2))?;
    loopback.drain();
    nic.deregister(loopback.coll, there.mr)?;
    Ok(loopback.window.read()[8..10].to_vec())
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
