//! The fake allocators, and the memory behind them.

use std::sync::atomic::Ordering::Relaxed;

use ginproof_fakes::heap::FakeHeap;
use ginproof_fakes::memory::{FRESH, MAX_BLOCK};
use ginproof_fakes::{Rig, sweep};
use ginproof_seams::alloc::Allocator;
use ginproof_seams::heap::Heap;
use ginproof_seams::{DevicePtr, HostPtr, Owner, PointerType, Status};

use crate::{findings, panic_of, resources};

const INVALID: Status = Status::InvalidArgument;

fn poke(block: HostPtr, offset: usize) {
    // SAFETY: fake memory stays mapped, freed or not, and has a guard after it.
    unsafe { block.0.add(offset).write(1) };
}

/// Whether the CPU could read at `address`, asked without a fault.
pub fn cpu_reaches(address: u64) -> bool {
    let (reader, writer) = std::io::pipe().unwrap();
    let fd = std::os::fd::AsRawFd::as_raw_fd(&writer);
    // SAFETY: the kernel checks the address.
    let written = unsafe { libc::write(fd, address as *const _, 1) };
    drop(reader);
    written == 1
}

#[test]
fn every_kind_of_block_may_stay_if_its_free_fails() {
    let report = sweep(|rig| {
        rig.allocator().set_gdrcopy(true);
        let mut owners = Vec::new();
        macro_rules! own {
            ($($allocate:ident $free:ident),*) => {$(
                let (allocator, block) = (rig.allocator(), rig.allocator().$allocate(8)?);
                // SAFETY: the block is ours.
                let free = move || unsafe { allocator.$free(block) };
                owners.push(Owner::new(move || free().map_err(ginproof_seams::Failed::to("free"))));
            )*};
        }
        own!(heap free_heap, pinned free_pinned, device free_device, gdr free_gdr);
        Ok::<_, Status>(())
    });
    report.assert_clean();
    assert_eq!(report.swept().len(), 8);
}

#[test]
fn each_side_reaches_only_its_own_addresses() {
    let found = findings(|rig| {
        let (allocator, memory) = (rig.allocator(), rig.memory());
        assert!(!allocator.has_gdrcopy());
        allocator.set_gdrcopy(true);
        assert!(allocator.has_gdrcopy());
        let (heap, device) = (allocator.heap(4).unwrap(), allocator.device(4).unwrap());
        let (pinned, gdr) = (allocator.pinned(4).unwrap(), allocator.gdr(4).unwrap());
        let addresses = [
            heap.address(),
            device.0,
            pinned.device.0,
            gdr.host.address(),
            gdr.device.0,
        ];
        let gpu_reaches = |address| memory.device_view(DevicePtr(address), 4).is_some();
        assert_eq!(addresses.map(cpu_reaches), [true, false, true, true, false]);
        assert_eq!(addresses.map(gpu_reaches), [false, true, true, false, true]);
        poke(gdr.host, 2);
        assert_eq!(
            memory.device_view(gdr.device, 4).unwrap().read(),
            [0, 0, 1, 0]
        );
    });
    assert_eq!(resources(&found), ["heap#0", "dev#0", "pin#0", "gdr#0"]);
}

#[test]
fn a_write_past_the_end_or_after_a_free_is_found() {
    let found = findings(|rig| {
        let allocator = rig.allocator();
        let blocks = [8, 8, 8].map(|bytes| allocator.heap(bytes).unwrap());
        poke(blocks[0], 7);
        poke(blocks[1], 8);
        // SAFETY: the blocks are ours.
        let freed = blocks.map(|block| unsafe { allocator.free_heap(block) });
        assert_eq!(freed, [Ok(()); 3]);
        poke(blocks[2], 7);
    });
    let expected = [
        "misuse: heap#1 was written past its end",
        "use after free: heap#2 was written",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_free_by_the_wrong_allocator_or_a_second_one_is_found() {
    let found = findings(|rig| {
        let (allocator, block) = (rig.allocator(), rig.allocator().pinned(8).unwrap());
        // SAFETY: the fake checks each address.
        unsafe {
            assert_eq!(allocator.free_heap(block.host), Ok(()));
            assert_eq!(allocator.free_pinned(block), Err(INVALID));
        }
        assert!(rig.memory().device_view(block.device, 1).is_none());
    });
    let expected = [
        "wrong free: pin#0 was released as a heap in call 2, alloc.free_heap",
        "double free: pin#0 in call 3, alloc.free_pinned",
    ];
    assert_eq!(found, expected);
}

#[test]
fn the_allocators_refuse_what_their_contract_forbids() {
    let found = findings(|rig| {
        let (allocator, buffer) = (rig.allocator(), rig.device_buffer("buf", 4));
        let start = DevicePtr(buffer.region().address());
        assert_eq!(allocator.device(0), Err(INVALID));
        assert_eq!(allocator.gdr(8), Err(INVALID));
        assert_eq!(allocator.upload(start.offset(1), b"abcd"), Err(INVALID));
        assert_eq!(allocator.heap(MAX_BLOCK + 1), Err(Status::System));
        allocator.upload(start.offset(1), b"abc").unwrap();
        assert_eq!(buffer.read(), b"\0abc");
    });
    let expected = [
        "misuse: 0 bytes were asked for in call 1, alloc.device",
        "misuse: GDRCopy was used, and there is none in call 2, alloc.gdr",
        "misuse: 4 bytes at buf+1 are not live GPU memory in call 3, alloc.upload",
    ];
    assert_eq!(found, expected);
}

#[test]
fn the_heap_poisons_new_blocks_and_checks_each_request() {
    let found = findings(|rig| {
        let heap = rig.fake::<FakeHeap>();
        for (bytes, alignment) in [(0, 8), (1, 4), (1, 24)] {
            assert_eq!(heap.allocate(bytes, alignment), Err(INVALID));
        }
        let block = heap.allocate(2, 8).unwrap();
        // SAFETY: the block is ours, and has 2 bytes.
        assert_eq!(unsafe { block.0.cast::<[u8; 2]>().read() }, [FRESH; 2]);
        // SAFETY: as above.
        unsafe { heap.free(block) };
    });
    assert_eq!(found.len(), 3, "{found:?}");
    assert_eq!(
        found[2],
        "misuse: 1 bytes aligned to 24 were asked for in call 3, heap.allocate"
    );
}

#[test]
fn a_view_reads_as_bytes_or_words_and_stays_in_bounds() {
    let rig = Rig::new();
    let buffer = rig.host_buffer("buf", 16);
    let second = buffer.part(8, 8).unwrap();
    // SAFETY: there is no other thread.
    let halves = unsafe { second.u32s() };
    halves[1].store(1, Relaxed);
    let words = buffer.u64s().iter().map(|it| it.load(Relaxed));
    assert_eq!(Vec::from_iter(words), [0, 1 << 32]);
    assert_eq!(second.part(4, 4).unwrap().read(), [1, 0, 0, 0]);
    assert!(buffer.part(16, 0).unwrap().is_empty() && !second.is_empty());
    assert!(buffer.part(9, 8).is_none() && buffer.part(1, usize::MAX).is_none());
    assert_eq!(panic_of(|| second.write(&[0; 9])), "9 bytes don't fit in 8");
    assert!(panic_of(|| buffer.part(4, 8).unwrap().u64s().len()).contains("not aligned to 8"));
}

#[test]
fn a_view_changes_its_own_bytes_and_no_others_at_any_alignment() {
    let rig = Rig::new();
    let buffer = rig.host_buffer("buf", 29);
    for (start, end) in (0..=29).flat_map(|end| (0..=end).map(move |start| (start, end))) {
        let (part, mut expected) = (buffer.part(start, end - start).unwrap(), [0xEE; 29]);
        buffer.fill(0xEE);
        part.fill(7);
        expected[start..end].fill(7);
        assert_eq!(buffer.read(), expected);
        let half = Vec::from_iter(0..part.len() as u8 / 2);
        part.write(&half);
        expected[start..][..half.len()].copy_from_slice(&half);
        assert_eq!(buffer.read(), expected);
        assert_eq!(part.read(), expected[start..end]);
    }
}

/// Byte 0 of the word counts atomically, while two more threads own a byte each.
#[test]
fn threads_that_share_a_word_lose_none_of_each_others_writes() {
    let rig = Rig::new();
    let buffer = rig.host_buffer("buf", 8);
    std::thread::scope(|scope| {
        for own in [3, 7].map(|at| buffer.part(at, 1).unwrap()) {
            scope.spawn(move || {
                for value in (0..=u8::MAX).cycle().take(20_000) {
                    own.write(&[value]);
                    assert_eq!(own.read(), [value]);
                }
            });
        }
        (0..20_000).for_each(|_| _ = buffer.u64s()[0].fetch_add(1, Relaxed));
    });
    assert_eq!(buffer.read()[..2], 20_000_u16.to_le_bytes());
}

#[test]
fn a_buffer_cannot_be_passed_off_as_host_memory() {
    let rig = Rig::new();
    let buffer = rig.device_buffer("buf", 16);
    assert_eq!(
        buffer.region_as(PointerType(9)).pointer_type(),
        PointerType(9)
    );
    assert!(panic_of(|| buffer.region_as(PointerType::HOST)).contains("can vouch"));
}

#[test]
fn a_write_past_the_end_of_a_buffer_is_reported_by_the_buffers_name() {
    let found = findings(|rig| {
        let buffer = rig.host_buffer("buf", 8);
        poke(HostPtr(std::ptr::NonNull::new(buffer.as_ptr()).unwrap()), 8);
    });
    assert_eq!(found, ["misuse: buf was written past its end"]);
}
