//! Streams, the order of their work, and pools.

use ginproof_suites::hip::prelude::*;

cases!(
    #[rules(Streams)]
    fn an_idle_stream_is_ready(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let stream = gpu.stream(StreamFlags::NonBlocking);
        assert_ne!(*stream, Stream::NULL);
        assert_eq!(gpu.stream_query(*stream), Ok(()));
    }

    #[rules(Streams)]
    fn the_default_stream_cannot_be_destroyed(rig: &Rig) {
        let destroyed = GpuRuntime::of(rig).stream_destroy(Stream::NULL);
        assert_eq!(destroyed, Err(HipError::INVALID_HANDLE));
    }

    #[rules(Streams)]
    fn a_priority_out_of_range_is_accepted(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let PriorityRange { least, greatest } = gpu.stream_priority_range().unwrap();
        assert!(greatest <= 0 && 0 <= least, "{least} to {greatest}");
        for priority in [greatest - 100, greatest, least, least + 100] {
            let stream = gpu.stream_create_with_priority(StreamFlags::NonBlocking, priority);
            assert_eq!(gpu.stream_destroy(stream.unwrap()), Ok(()));
        }
    }

    #[rules(Streams)]
    fn a_stream_works_in_order(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (a, b) = (gpu.block(4), gpu.block(4));
        let stream = gpu.stream(StreamFlags::NonBlocking);
        gpu.fill(*a, 1, 4, *stream).unwrap();
        let (to, from) = ((*b).into(), (*a).into());
        // SAFETY: neither range is in host memory.
        unsafe { gpu.memcpy_async(to, from, 4, CopyKind::DeviceToDevice, *stream) }.unwrap();
        gpu.fill(*a, 2, 4, *stream).unwrap();
        gpu.stream_synchronize(*stream).unwrap();
        assert_eq!([gpu.read(*a, 4), gpu.read(*b, 4)], [[2; 4], [1; 4]]);
    }

    #[rules(Streams)]
    fn the_default_stream_waits_for_a_blocking_one(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, stream) = (gpu.block(4), gpu.stream(StreamFlags::Blocking));
        gpu.fill(*block, 7, 4, *stream).unwrap();
        assert_eq!(gpu.read(*block, 4), [7; 4]);
    }

    #[rules(Streams)]
    fn the_work_of_a_destroyed_stream_is_still_done(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let block = gpu.block(4);
        let stream = gpu.stream(StreamFlags::NonBlocking);
        gpu.fill(*block, 7, 4, *stream).unwrap();
        drop(stream);
        gpu.device_synchronize().unwrap();
        assert_eq!(gpu.read(*block, 4), [7; 4]);
    }

    #[rules(Streams, Errors)]
    fn polling_ends_with_the_work_done_and_no_last_error(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, stream) = (gpu.block(4), gpu.stream(StreamFlags::NonBlocking));
        gpu.fill(*block, 7, 4, *stream).unwrap();
        let mut answers = (0..10_000_000).map(|_| gpu.stream_query(*stream));
        let answer = answers.find(|&answer| answer != Err(HipError::NOT_READY));
        assert_eq!((answer, gpu.take_last_error()), (Some(Ok(())), None));
        assert_eq!(gpu.read(*block, 4), [7; 4]);
    }

    #[rules(Streams, Copies)]
    fn a_copy_to_pinned_memory_has_arrived_once_it_is_waited_for(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, pinned) = (gpu.block(4), gpu.pinned(4, HostFlags::default()));
        let stream = gpu.stream(StreamFlags::NonBlocking);
        gpu.write(*block, b"abcd");
        let (to, from) = ((*pinned).into(), (*block).into());
        // SAFETY: the pinned block has 4 bytes, and is read only once the copy is done.
        let arrived = unsafe {
            gpu.memcpy_async(to, from, 4, CopyKind::DeviceToHost, *stream)
                .and_then(|()| gpu.stream_synchronize(*stream))
                .map(|()| pinned.0.cast::<[u8; 4]>().read_volatile())
        };
        assert_eq!(arrived, Ok(*b"abcd"));
    }

    #[rules(Pools)]
    fn a_pool_hands_out_device_memory_in_stream_order(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (pool, stream) = (gpu.pool(), gpu.stream(StreamFlags::NonBlocking));
        let block = gpu.malloc_from_pool_async(64, *pool, *stream).unwrap();
        gpu.fill(block, 7, 64, *stream).unwrap();
        gpu.stream_synchronize(*stream).unwrap();
        assert_eq!(gpu.read(block, 64), [7; 64]);
        assert_eq!(gpu.free_async(block, *stream), Ok(()));
        gpu.stream_synchronize(*stream).unwrap();
    }

    #[rules(Pools)]
    fn null_is_freed_on_a_stream_from_hip_7(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let freed = gpu.free_async(DevicePtr::NULL, Stream::NULL);
        let is_refused = !gpu.runtime().has(Feature::FreeAsyncOfNull);
        assert_eq!(freed.err(), is_refused.then_some(HipError::INVALID_VALUE));
    }

    #[rules(Pools)]
    fn a_block_outlives_its_pool(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let pool = gpu.pool();
        let block = gpu.malloc_from_pool_async(4, *pool, Stream::NULL).unwrap();
        gpu.write(block, b"kept");
        drop(pool);
        assert_eq!(gpu.read(block, 4), b"kept");
        assert_eq!(gpu.free_async(block, Stream::NULL), Ok(()));
        gpu.device_synchronize().unwrap();
    }
);
