//! What the fake GPU runtime rejects of blocks, pools and copies.

use ginproof_fakes::hip::FakeHip;
use ginproof_fakes::memory::FRESH;
use ginproof_fakes::{Finding, Rig, sweep};
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::*;

use crate::memory::cpu_reaches;

pub const INVALID: Result<(), HipError> = Err(HipError::INVALID_VALUE);

pub const UNSUPPORTED: HipError = HipError::NOT_SUPPORTED;

pub fn reported(body: impl FnOnce(&Rig, &FakeHip)) -> Vec<String> {
    crate::reported(|rig| body(rig, &rig.hip()))
}

/// What is in GPU memory now, with no call and so no wait.
pub fn peek(rig: &Rig, start: DevicePtr, bytes: usize) -> Vec<u8> {
    rig.memory().device_view(start, bytes).unwrap().read()
}

pub fn fill(hip: &FakeHip, start: DevicePtr, value: u8, bytes: usize) -> Result<(), HipError> {
    // SAFETY: no test keeps a reference into GPU memory.
    unsafe { hip.memset(start, value, bytes) }
}

fn pool(hip: &FakeHip, device: i32, handle_type: HandleType) -> Result<Pool, HipError> {
    let max_bytes = 100;
    hip.pool_create(PoolProperties::new(device, handle_type, max_bytes))
}

#[test]
fn new_memory_is_poisoned_and_only_pinned_memory_is_the_cpus() {
    let found = reported(|rig, hip| {
        let block = hip.malloc(2).unwrap();
        let pinned = hip.host_malloc(2, HostFlags::MAPPED).unwrap().unwrap();
        let starts = [block, DevicePtr(pinned.address())];
        assert_eq!(starts.map(|start| peek(rig, start, 2)), [[FRESH; 2]; 2]);
        assert_eq!(starts.map(|start| cpu_reaches(start.0)), [false, true]);
    });
    let expected = [
        "leak: dev#0 (2 B) from call 1, hip.malloc, is still live",
        "leak: pin#0 (2 B) from call 2, hip.host_malloc, is still live",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_device_runs_out_of_memory_and_gets_it_back() {
    let rig = Rig::new();
    let hip = rig.hip();
    hip.configure_devices(|device| device.total_memory = 100);
    let blocks = [60, 40].map(|bytes| hip.malloc(bytes).unwrap());
    assert_eq!(hip.malloc(1), Err(HipError::OUT_OF_MEMORY));
    hip.free(blocks[0]).unwrap();
    assert_eq!((hip.memory_info(), hip.used_memory(0)), (Ok((60, 100)), 40));
    hip.free(blocks[1]).unwrap();
}

#[test]
fn huge_blocks_cost_nothing_until_they_are_read() {
    let rig = Rig::new();
    let (hip, bytes) = (rig.hip(), 200 << 30);
    for _ in 0..1000 {
        let block = hip.malloc(bytes).unwrap();
        fill(&hip, block, 0, bytes).unwrap();
        hip.free(block).unwrap();
    }
    assert_eq!(hip.used_memory(0), 0);
}

#[test]
fn overlapping_memsets_read_as_the_last_one_at_each_byte() {
    let rig = Rig::new();
    let (hip, block) = (rig.hip(), rig.hip().malloc(8).unwrap());
    for (offset, value, bytes) in [(1, 1, 6), (2, 0, 3), (4, 3, 2)] {
        fill(&hip, block.offset(offset), value, bytes).unwrap();
    }
    assert_eq!(peek(&rig, block.offset(3), 2), [0, 3]);
    fill(&hip, block.offset(6), 4, 1).unwrap();
    assert_eq!(peek(&rig, block, 8), [FRESH, 1, 0, 0, 3, 3, 4, FRESH]);
    hip.free(block).unwrap();
}

#[test]
fn a_free_of_anything_but_the_start_of_a_live_block_is_a_finding() {
    let found = reported(|rig, hip| {
        let block = hip.malloc(8).unwrap();
        let as_pinned = ginproof_seams::HostPtr(std::ptr::NonNull::new(block.0 as _).unwrap());
        // SAFETY: the fake checks the address.
        assert_eq!(unsafe { hip.host_free(as_pinned) }, INVALID);
        let buffer = rig.device_buffer("buf", 8);
        assert_eq!(hip.free(block.offset(4)), INVALID);
        assert_eq!(hip.free(DevicePtr(buffer.region().address())), INVALID);
        assert_eq!([hip.free(block), hip.free(block)], [Ok(()), INVALID]);
        assert_eq!(hip.free(DevicePtr(64)), INVALID);
    });
    let expected = [
        "wrong free: dev#0 can't be released this way",
        "wrong free: dev#0+4 can't be released this way",
        "wrong free: buf can't be released this way",
        "double free: dev#0",
        "misuse: addr?0 was released but never acquired",
    ];
    assert_eq!(found, expected);
}

#[test]
fn freed_memory_is_a_finding_to_touch() {
    let found = reported(|_, hip| {
        let pinned = hip.host_malloc(8, HostFlags::default()).unwrap().unwrap();
        for start in [hip.malloc(8).unwrap(), DevicePtr(pinned.address())] {
            hip.free(start).unwrap();
            assert_eq!(fill(hip, start.offset(7), 0, 1), INVALID);
        }
    });
    assert_eq!(found, ["use after free: dev#0", "use after free: pin#0"]);
}

#[test]
fn a_free_waits_for_the_work_of_its_device() {
    let rig = Rig::new();
    let hip = rig.hip();
    let [kept, freed] = [1, 1].map(|bytes| hip.malloc(bytes).unwrap());
    // SAFETY: the CPU can't reach the block.
    unsafe { hip.memset_async(kept, 7, 1, Stream::NULL) }.unwrap();
    hip.free(freed).unwrap();
    assert_eq!(peek(&rig, kept, 1), [7]);
    hip.free(kept).unwrap();
}

#[test]
fn a_copy_must_not_call_host_memory_a_gpus() {
    let found = reported(|_, hip| {
        let mut word = 0_u8;
        let host = AnyPtr((&raw mut word).expose_provenance() as u64);
        // SAFETY: the only byte of host memory is `word`, and the fake refuses null.
        let copy = |to, from, kind| unsafe { hip.memcpy(to, from, 1, kind) };
        assert_eq!(copy(host, host, CopyKind::HostToDevice), INVALID);
        assert_eq!(copy(host, host, CopyKind::DeviceToHost), INVALID);
        assert_eq!(copy(AnyPtr(0), host, CopyKind::Default), INVALID);
        assert_eq!(fill(hip, DevicePtr(host.0), 0, 1), INVALID);
    });
    let pageable = "misuse: addr?0 is not GPU memory";
    let null = "misuse: null was given as 1 bytes of memory";
    assert_eq!(found, [pageable, pageable, null, pageable]);
}

#[test]
fn a_range_query_knows_the_rigs_buffers_to_their_last_byte() {
    let rig = Rig::new();
    let (hip, buffer) = (rig.hip(), rig.device_buffer("buf", 8));
    let block = hip.malloc(8).unwrap();
    for start in [block, DevicePtr(buffer.region().address())] {
        assert_eq!(hip.address_range(start.offset(7)), Ok((start, 8)));
        assert_eq!(hip.address_range(start.offset(8)), Err(HipError::NOT_FOUND));
    }
    hip.free(block).unwrap();
}

#[test]
fn pinned_memory_cannot_be_both_coherent_and_not() {
    let both = HostFlags::COHERENT | HostFlags::NON_COHERENT;
    assert_eq!(Rig::new().hip().host_malloc(1, both).map(drop), INVALID);
}

#[test]
fn a_pool_needs_a_device_that_has_it_and_keeps_to_its_limit() {
    let found = reported(|_, hip| {
        assert_eq!(pool(hip, 1, HandleType::None).map(drop), INVALID);
        assert_eq!(pool(hip, 0, HandleType::Fabric), Err(UNSUPPORTED));
        let made = pool(hip, 0, HandleType::PosixFd).unwrap();
        let take = |bytes| hip.malloc_from_pool_async(bytes, made, Stream::NULL);
        let give = |block| hip.free_async(block, Stream::NULL);
        let blocks = [60, 40].map(|bytes| take(bytes).unwrap());
        assert_eq!(take(1), Err(HipError::OUT_OF_MEMORY));
        assert_eq!(blocks.map(give), [Ok(()); 2]);
        assert_eq!(take(100).and_then(give), Ok(()));
        assert_eq!(give(DevicePtr::NULL), Ok(()));
        assert_eq!(hip.pool_destroy(made), Ok(()));
        assert_eq!([made, Pool(0)].map(|it| hip.pool_destroy(it)), [INVALID; 2]);
        assert_eq!(take(1).map(drop), INVALID);
        hip.configure_devices(|device| device.pools = false);
        assert_eq!(pool(hip, 0, HandleType::None), Err(UNSUPPORTED));
    });
    assert_eq!(found, ["double free: pool#0", "use after free: pool#0"]);
}

#[test]
fn what_cannot_be_released_is_no_leak() {
    let report = sweep(|rig| {
        let hip = rig.hip();
        let (block, pinned) = (hip.malloc(1)?, hip.host_malloc(1, HostFlags::default())?);
        let pool = pool(&hip, 0, HandleType::None)?;
        let stream = hip.stream_create(StreamFlags::Blocking)?;
        let pooled = hip.malloc_from_pool_async(1, pool, stream)?;
        rig.armed(|| {
            // SAFETY: the block is ours.
            let unpinned = unsafe { hip.host_free(pinned.unwrap()) };
            let freed = unpinned
                .and(hip.free(block))
                .and(hip.free_async(pooled, stream));
            freed
                .and(hip.pool_destroy(pool))
                .and(hip.stream_destroy(stream))
        })
    });
    report.assert_clean();
    assert_eq!(report.swept().len(), 5);
}

#[test]
fn only_what_was_freed_is_taken_for_freed() {
    let found = reported(|rig, hip| {
        let live = rig.host_buffer("live", 8);
        let freed = rig.host_buffer("freed", 8).region().address();
        let block = hip.malloc_with_flags(1, MallocKind::Uncached).unwrap();
        // SAFETY: fake memory stays mapped, with a guard after it.
        let read =
            |from| unsafe { hip.memcpy(block.into(), AnyPtr(from), 1, CopyKind::HostToDevice) };
        let sources = [live.region().address(), freed + 8, freed + 7];
        assert_eq!(sources.map(read), [Ok(()), Ok(()), INVALID]);
        hip.free(block).unwrap();
    });
    assert_eq!(found, ["use after free: freed"]);
}

#[test]
fn running_off_the_end_of_a_block_never_lands_in_the_next() {
    let rig = Rig::new();
    let hip = rig.hip();
    let mut blocks =
        [4096, 4096, 3 << 30, 3 << 30].map(|bytes| (hip.malloc(bytes).unwrap(), bytes));
    blocks.sort();
    assert!(blocks.is_sorted_by(|(a, bytes), (b, _)| a.offset(*bytes) < *b));
    assert_eq!(blocks.map(|(block, _)| hip.free(block)), [Ok(()); 4]);
}

fn copy(hip: &FakeHip, to: AnyPtr, from: AnyPtr, bytes: usize) -> Result<(), HipError> {
    // SAFETY: each test names only host memory of its own, and keeps no reference to it.
    unsafe { hip.memcpy(to, from, bytes, CopyKind::Default) }
}

fn pageable(bytes: &mut [u8]) -> AnyPtr {
    AnyPtr(bytes.as_mut_ptr().expose_provenance() as u64)
}

#[test]
fn a_synchronous_copy_has_arrived_when_it_returns() {
    let rig = Rig::new();
    let hip = rig.hip();
    let [first, second] = [2, 2].map(|bytes| hip.malloc(bytes).unwrap());
    let (mut sent, mut back, mut beside) = (*b"hi", [0; 2], [0; 2]);
    copy(&hip, first.into(), pageable(&mut sent), 2).unwrap();
    copy(&hip, second.into(), first.into(), 2).unwrap();
    assert_eq!(peek(&rig, second, 2), b"hi");
    copy(&hip, pageable(&mut back), second.into(), 2).unwrap();
    copy(&hip, pageable(&mut beside), pageable(&mut back), 2).unwrap();
    assert_eq!([back, beside], [*b"hi"; 2]);
    hip.free(first).and(hip.free(second)).unwrap();
}

#[test]
fn a_copy_to_pageable_memory_sees_the_earlier_work_of_its_stream() {
    let rig = Rig::new();
    let (hip, buffer, mut back) = (rig.hip(), rig.device_buffer("buf", 2), [0; 2]);
    let start = DevicePtr(buffer.region().address());
    // SAFETY: the CPU can't reach the buffer.
    unsafe { hip.memset_async(start, 7, 2, Stream::NULL) }.unwrap();
    copy(&hip, pageable(&mut back), start.into(), 2).unwrap();
    assert_eq!(back, [7; 2]);
}

#[test]
fn an_empty_copy_or_memset_needs_no_memory() {
    let rig = Rig::new();
    assert_eq!(copy(&rig.hip(), AnyPtr(0), AnyPtr(0), 0), Ok(()));
    assert_eq!(fill(&rig.hip(), DevicePtr::NULL, 7, 0), Ok(()));
}

#[test]
fn a_copy_past_the_end_of_pinned_memory_is_refused() {
    let rig = Rig::new();
    let complaint = "9 bytes at pin#0 run past its end, which is 8 bytes on";
    rig.expect(Finding::misuse(complaint));
    let (hip, mut back) = (rig.hip(), [0; 9]);
    let pinned = hip.host_malloc(8, HostFlags::default()).unwrap().unwrap();
    assert_eq!(
        copy(&hip, pageable(&mut back), AnyPtr(pinned.address()), 9),
        INVALID
    );
    hip.free(DevicePtr(pinned.address())).unwrap();
}

#[test]
fn freed_memory_is_a_finding_to_touch_however_much_was_allocated_before() {
    let found = reported(|_, hip| {
        let blocks = [3 << 30; 3].map(|bytes| hip.malloc(bytes).unwrap());
        assert_eq!(blocks.map(|block| hip.free(block)), [Ok(()); 3]);
        assert_eq!(fill(hip, blocks[2], 0, 1), INVALID);
    });
    assert_eq!(found, ["use after free: dev#2"]);
}

#[test]
fn a_pool_cannot_be_used_on_a_destroyed_stream() {
    let found = reported(|_, hip| {
        let pool = pool(hip, 0, HandleType::None).unwrap();
        let stream = hip.stream_create(StreamFlags::Blocking).unwrap();
        let block = hip.malloc_from_pool_async(1, pool, stream).unwrap();
        hip.stream_destroy(stream).unwrap();
        let taken = hip.malloc_from_pool_async(1, pool, stream).map(drop);
        assert_eq!(
            [taken, hip.free_async(block, stream)],
            [Err(HipError::INVALID_HANDLE); 2]
        );
        hip.free(block).and(hip.pool_destroy(pool)).unwrap();
    });
    assert_eq!(found, ["use after free: stream#0"; 2]);
}

#[test]
fn pinned_memory_cannot_be_freed_during_a_capture() {
    let found = reported(|_, hip| {
        let pinned = hip.host_malloc(1, HostFlags::UNCACHED).unwrap().unwrap();
        hip.set_capturing(true);
        // SAFETY: the block is ours.
        let freed = unsafe { hip.host_free(pinned) };
        assert_eq!(freed, Err(HipError::CAPTURE_UNSUPPORTED));
    });
    assert_eq!(crate::resources(&found), ["pin#0"]);
}

#[test]
fn a_pointer_query_tells_gpu_memory_from_pinned_memory() {
    let rig = Rig::new();
    let (hip, buffer) = (rig.hip(), rig.device_buffer("buf", 1));
    let pinned = hip.host_malloc(1, HostFlags::default()).unwrap().unwrap();
    let blocks = [DevicePtr(pinned.address()), hip.malloc(1).unwrap()];
    let kind = |at: DevicePtr| hip.pointer_attribute(PointerAttribute::MemoryType, at.into());
    assert_eq!(blocks.map(kind), [Ok(1), Ok(2)]);
    assert_eq!(kind(DevicePtr(buffer.region().address())), Ok(2));
    assert_eq!(blocks.map(|block| hip.free(block)), [Ok(()); 2]);
}
