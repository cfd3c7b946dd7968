//! Which work waits for which, and which calls wait for their work.

use std::sync::{Arc, mpsc};

use ginproof_suites::hip::prelude::*;

use StreamFlags::{Blocking, NonBlocking};

const NOT_READY: Result<(), HipError> = Err(HipError::NOT_READY);

cases!(
    #[rules(Order)]
    fn a_stream_holds_up_no_other(rig: &Rig, #[values(Blocking, NonBlocking)] flags: StreamFlags) {
        let gpu = GpuRuntime::of(rig);
        let (block, held, other) = (gpu.block(4), gpu.stream(flags), gpu.stream(flags));
        let _gate = gpu.gate(*held);
        gpu.fill(*block, 7, 4, *other).unwrap();
        gpu.stream_synchronize(*other).unwrap();
        assert_eq!(gpu.stream_query(*held), NOT_READY);
    }

    #[rules(Order)]
    fn the_per_thread_stream_is_one_more_blocking_stream(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, other) = (gpu.block(8), gpu.stream(Blocking));
        let gate = gpu.gate(PER_THREAD);
        gpu.fill(*block, 7, 4, *other).unwrap();
        gpu.stream_synchronize(*other).unwrap();
        gpu.fill(*block, 8, 4, Stream::NULL).unwrap();
        assert_eq!(gpu.stream_query(Stream::NULL), NOT_READY);
        drop(gate);
        assert_eq!(gpu.read(*block, 4), [8; 4]);
    }

    #[rules(Order)]
    fn a_blocking_stream_and_the_default_one_wait_for_each_other(
        rig: &Rig,
        #[values(true, false)] default_first: bool,
    ) {
        let gpu = GpuRuntime::of(rig);
        let (block, stream) = (gpu.block(4), gpu.stream(Blocking));
        let mut streams = [Stream::NULL, *stream];
        streams.rotate_left(usize::from(!default_first));
        let gate = gpu.gate(streams[0]);
        gpu.fill(*block, 1, 4, streams[0]).unwrap();
        gpu.fill(*block, 2, 4, streams[1]).unwrap();
        assert_eq!(gpu.stream_query(streams[1]), NOT_READY);
        drop(gate);
        assert_eq!(gpu.read(*block, 4), [2; 4]);
    }

    #[rules(Order)]
    fn a_non_blocking_stream_and_the_default_one_do_not(
        rig: &Rig,
        #[values(true, false)] default_first: bool,
    ) {
        let gpu = GpuRuntime::of(rig);
        let (block, stream) = (gpu.block(4), gpu.stream(NonBlocking));
        let mut streams = [Stream::NULL, *stream];
        streams.rotate_left(usize::from(!default_first));
        let _gate = gpu.gate(streams[0]);
        gpu.fill(*block, 2, 4, streams[1]).unwrap();
        gpu.stream_synchronize(streams[1]).unwrap();
        assert_eq!(gpu.stream_query(streams[0]), NOT_READY);
    }

    #[rules(Order)]
    fn the_default_stream_is_busy_while_a_blocking_one_is(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let stream = gpu.stream(Blocking);
        let gate = gpu.gate(*stream);
        assert_eq!(gpu.stream_query(Stream::NULL), NOT_READY);
        drop(gate);
        gpu.stream_synchronize(Stream::NULL).unwrap();
        assert_eq!(gpu.stream_query(*stream), Ok(()));
    }

    #[rules(Order)]
    fn a_blocking_stream_with_no_work_is_ready_while_the_default_one_is_busy(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let stream = gpu.stream(Blocking);
        let gate = gpu.gate(Stream::NULL);
        assert_eq!(gpu.stream_query(*stream), Ok(()));
        drop(gate);
        gpu.device_synchronize().unwrap();
    }

    #[rules(Order, Errors)]
    fn not_ready_is_the_last_error_only_before_hip_7(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let stream = gpu.stream(NonBlocking);
        let is_kept = !gpu.runtime().has(Feature::StickyLastError);
        let gate = gpu.gate(*stream);
        let answer = gpu.stream_query(*stream).unwrap_err();
        assert_eq!(gpu.take_last_error(), is_kept.then_some(answer));
        drop(gate);
        gpu.stream_synchronize(*stream).unwrap();
    }

    /// On CUDA the seam's memset waits, so no gate can stand before it.
    #[rules(Order, Copies)]
    fn hips_memset_of_a_block_returns_before_it_is_done(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let block = gpu.block(4);
        let gate = (!gpu.is_cuda()).then(|| gpu.gate(Stream::NULL));
        // SAFETY: the CPU can't reach the block.
        unsafe { gpu.memset(*block, 7, 4) }.unwrap();
        assert_eq!(
            gpu.stream_query(Stream::NULL),
            gpu.either(NOT_READY, Ok(()))
        );
        drop(gate);
        assert_eq!(gpu.read(*block, 4), [7; 4]);
    }

    #[rules(Order, Copies)]
    fn a_copy_from_host_to_host_is_done_on_return(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let [to, from] = [0; 2].map(|_| gpu.pinned(4, HostFlags::default()));
        let stream = gpu.stream(NonBlocking);
        to.set_first(0);
        gpu.fill(DevicePtr(from.address()), 7, 4, *stream).unwrap();
        gpu.copy(&to, &from, *stream);
        assert_eq!(to.first(), 7);
    }

    #[rules(Order, Copies)]
    fn pageable_memory_is_finished_with_on_return(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, stream, mut bytes) = (gpu.block(4), gpu.stream(NonBlocking), *b"abcd");
        let (device, start) = ((*block).into(), &raw mut bytes);
        let host = AnyPtr(start.expose_provenance() as u64);
        // SAFETY: the array has 4 bytes, and outlives the wait below.
        let arrived = unsafe {
            let sent = gpu.memcpy_async(device, host, 4, CopyKind::HostToDevice, *stream);
            start.write_volatile(*b"....");
            sent.and_then(|()| gpu.memcpy_async(host, device, 4, CopyKind::DeviceToHost, *stream))
                .map(|()| start.read_volatile())
        };
        gpu.stream_synchronize(*stream).unwrap();
        assert_eq!(arrived, Ok(*b"abcd"));
    }

    #[rules(Order, Copies)]
    fn pinned_memory_is_read_only_when_the_copy_runs(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, pinned) = (gpu.block(4), gpu.pinned(4, HostFlags::default()));
        let stream = gpu.stream(Blocking);
        let gate = gpu.gate(*stream);
        pinned.set_first(1);
        gpu.copy(&block, &pinned, *stream);
        pinned.set_first(2);
        drop(gate);
        assert_eq!(gpu.read(*block, 1), [2]);
    }

    #[rules(Order, Blocks)]
    fn a_free_waits_for_every_stream(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, stream) = (gpu.block(16 << 20), gpu.stream(NonBlocking));
        for value in 0..100 {
            gpu.fill(*block, value, 16 << 20, *stream).unwrap();
        }
        drop(block);
        assert_eq!(gpu.stream_query(*stream), Ok(()));
    }

    #[rules(Order)]
    fn a_host_function_runs_in_its_turn_though_nobody_waits_for_the_stream(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (pinned, stream) = (gpu.pinned(1, HostFlags::default()), gpu.stream(NonBlocking));
        let (start, (sender, seen)) = (DevicePtr(pinned.address()), mpsc::channel());
        let byte = move || std::ptr::with_exposed_provenance::<u8>(start.0 as usize);
        // SAFETY: the block is freed only when the device is idle.
        let report = move || _ = sender.send(unsafe { byte().read_volatile() });
        gpu.fill(start, 1, 1, *stream).unwrap();
        gpu.extras().launch_host(*stream, Arc::new(report)).unwrap();
        gpu.fill(start, 2, 1, *stream).unwrap();
        assert_eq!(seen.recv_timeout(std::time::Duration::from_secs(30)), Ok(1));
    }
);
