//! Device and pinned blocks, and the copies between them.

use std::ptr::NonNull;

use ginproof_seams::HostPtr;
use ginproof_suites::hip::prelude::*;

cases!(
    #[rules(Blocks)]
    fn blocks_are_aligned_and_apart(rig: &Rig, #[values(1, 300, 3_000_000)] bytes: usize) {
        let gpu = GpuRuntime::of(rig);
        let (a, b) = (gpu.block(bytes), gpu.block(bytes));
        assert!(a.0.is_multiple_of(256) && b.0.is_multiple_of(256));
        assert!(a.0.abs_diff(b.0) >= bytes as u64);
    }

    #[rules(Blocks)]
    fn nothing_is_null_and_can_be_freed(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        assert_eq!(gpu.malloc(0), Ok(DevicePtr::NULL));
        assert_eq!(gpu.host_malloc(0, HostFlags::default()), Ok(None));
        assert_eq!(gpu.free(DevicePtr::NULL), Ok(()));
    }

    #[rules(Blocks)]
    fn more_than_the_device_has_is_out_of_memory_and_no_more(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (_, total) = gpu.memory_info().unwrap();
        assert_eq!(gpu.malloc(2 * total), Err(HipError::OUT_OF_MEMORY));
        assert_ne!(*gpu.block(64), DevicePtr::NULL);
    }

    #[rules(Blocks)]
    fn fine_grained_memory_holds_bytes(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let block = gpu.malloc_with_flags(8, MallocKind::FineGrained).unwrap();
        let block = gpu.hold(block, |hip, block| hip.free(block));
        gpu.write(*block, b"coherent");
        assert_eq!(gpu.read(*block, 8), b"coherent");
    }

    #[rules(Blocks)]
    fn any_address_in_a_block_finds_its_start(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let block = gpu.block(4096);
        for offset in [0, 1, 4095] {
            assert_eq!(gpu.address_range(block.offset(offset)), Ok((*block, 4096)));
        }
    }

    #[rules(Blocks)]
    fn a_freed_block_is_not_found(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let freed = *gpu.block(4 << 20);
        assert_eq!(gpu.address_range(freed), Err(HipError::NOT_FOUND));
    }

    #[rules(Blocks)]
    fn an_address_knows_its_side_and_its_device(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let last = gpu.device_count().unwrap() - 1;
        gpu.set_device(last).unwrap();
        let (block, pinned) = (gpu.block(64), gpu.pinned(64, HostFlags::MAPPED));
        let (block, pinned) = (block.offset(8).into(), (*pinned).into());
        let side = |pointer| gpu.pointer_attribute(PointerAttribute::MemoryType, pointer);
        assert_eq!((side(pinned), side(block)), (Ok(1), Ok(2)));
        let device = gpu.pointer_attribute(PointerAttribute::DeviceOrdinal, block);
        assert_eq!(device, Ok(last));
    }

    #[rules(Blocks)]
    fn ordinary_host_memory_has_no_attributes(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let word = Box::new(0_u64);
        let pointer = AnyPtr(&raw const *word as u64);
        let side = gpu.pointer_attribute(PointerAttribute::MemoryType, pointer);
        assert_eq!(side, Err(HipError::INVALID_VALUE));
    }

    #[rules(Blocks)]
    fn the_cpu_and_the_gpu_share_pinned_memory_at_one_address(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let pinned = gpu.pinned(4, HostFlags::MAPPED | HostFlags::PORTABLE);
        let word = pinned.0.cast::<[u8; 4]>();
        // SAFETY: the block is ours, and has 4 bytes.
        unsafe { word.write_volatile(*b"abcd") };
        let start = DevicePtr(pinned.address());
        gpu.fill(start.offset(1), b'-', 2, Stream::NULL).unwrap();
        gpu.device_synchronize().unwrap();
        // SAFETY: as above, and the GPU is done with it.
        assert_eq!(unsafe { word.read_volatile() }, *b"a--d");
    }

    #[rules(Blocks)]
    fn registered_memory_is_known_until_it_is_unregistered(rig: &Rig) {
        #[repr(align(65536))]
        struct Pages([u8; 65536]);

        let (gpu, mut pages) = (GpuRuntime::of(rig), Box::new(Pages([7; 65536])));
        let (calls, start) = (gpu.extras(), HostPtr(NonNull::from(&mut pages.0).cast()));
        let side = || gpu.pointer_attribute(PointerAttribute::MemoryType, start.into());
        calls.host_register(start, 65536).unwrap();
        let registered = gpu.hold(start, |_, start| calls.host_unregister(start));
        assert_eq!((side(), gpu.read(start, 2)), (Ok(1), vec![7; 2]));
        drop(registered);
        assert_eq!(side(), Err(HipError::INVALID_VALUE));
    }

    #[rules(Copies)]
    fn a_memset_changes_its_range_and_nothing_else(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let block = gpu.block(8);
        gpu.write(*block, b"abcdefgh");
        // SAFETY: the CPU can't reach the block.
        unsafe { gpu.memset(block.offset(3), b'.', 2) }.unwrap();
        assert_eq!(gpu.read(*block, 8), b"abc..fgh");
    }

    #[rules(Copies)]
    fn a_copy_goes_from_block_to_block(
        rig: &Rig,
        #[values(CopyKind::DeviceToDevice, CopyKind::Default)] kind: CopyKind,
    ) {
        let gpu = GpuRuntime::of(rig);
        let (to, from) = (gpu.block(6), gpu.block(6));
        gpu.write(*to, b"......");
        gpu.write(*from, b"abcdef");
        // SAFETY: neither range is in host memory.
        unsafe { gpu.memcpy(to.offset(1).into(), from.offset(2).into(), 3, kind) }.unwrap();
        assert_eq!(gpu.read(*to, 6), b".cde..");
    }

    #[rules(Copies)]
    fn a_copy_goes_from_host_to_host(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (mut to, from) = (*b"....", *b"abcd");
        let target = AnyPtr(to.as_mut_ptr().expose_provenance() as u64);
        let source = AnyPtr(from.as_ptr().expose_provenance() as u64);
        // SAFETY: both arrays have more than 3 bytes, and outlive the copy.
        unsafe { gpu.memcpy(target, source, 3, CopyKind::HostToHost) }.unwrap();
        assert_eq!(&to, b"abc.");
    }

    #[rules(Copies)]
    fn no_bytes_need_no_addresses(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        assert_eq!(gpu.fill(DevicePtr::NULL, 0, 0, Stream::NULL), Ok(()));
        // SAFETY: no byte is copied.
        let copied = unsafe { gpu.memcpy(AnyPtr(0), AnyPtr(0), 0, CopyKind::Default) };
        assert_eq!(copied, Ok(()));
    }

    #[rules(Copies)]
    fn a_memset_of_null_or_past_the_end_is_refused(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, refused) = (gpu.block(4 << 20), Err(HipError::INVALID_VALUE));
        for (at, bytes) in [(DevicePtr::NULL, 1), (block.offset(1), 4 << 20)] {
            assert_eq!(
                gpu.misusing(|| gpu.fill(at, 0, bytes, Stream::NULL)),
                refused
            );
        }
    }

    #[rules(Copies)]
    fn a_copy_past_the_end_is_refused(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (small, large) = (gpu.block(2 << 20), gpu.block(4 << 20));
        for (to, from) in [(*small, *large), (*large, *small)] {
            // SAFETY: neither range is in host memory.
            let copy = || unsafe { gpu.memcpy(to.into(), from.into(), 3 << 20, CopyKind::Default) };
            assert_eq!(gpu.misusing(copy), Err(HipError::INVALID_VALUE));
        }
    }
);
