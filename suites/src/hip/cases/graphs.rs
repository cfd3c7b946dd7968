//! Stream capture, and the graphs that it makes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ginproof_suites::hip::prelude::*;

use CaptureMode::{Global, Relaxed, ThreadLocal};
use StreamFlags::{Blocking, NonBlocking};

/// What `call` fails with during a capture, and what the end of the capture then fails with.
fn errors_in_capture<T>(
    gpu: &GpuRuntime,
    stream: Stream,
    mode: CaptureMode,
    call: impl FnOnce() -> Result<T, HipError>,
) -> [Option<HipError>; 2] {
    let calls = gpu.extras();
    calls.capture_begin(stream, mode).unwrap();
    let reply = call();
    let ended = calls.capture_end(stream);
    [
        reply.err(),
        ended.and_then(|it| calls.graph_destroy(it)).err(),
    ]
}

fn spoilt_by(error: HipError) -> [Option<HipError>; 2] {
    [Some(error), Some(HipError::CAPTURE_INVALIDATED)]
}

cases!(
    #[rules(Graphs)]
    fn captured_work_runs_at_each_launch_and_not_before(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (to, from, stream) = (gpu.block(4), gpu.block(4), gpu.stream(Blocking));
        gpu.write(*to, b"....");
        let graph = gpu.capture(*stream, || {
            gpu.copy(&to, &from, *stream);
            gpu.fill(*to, b'-', 1, *stream).unwrap();
        });
        assert_eq!(gpu.extras().graph_size(*graph), Ok(2));
        let executable = gpu.executable(*graph);
        drop(graph);
        assert_eq!(gpu.read(*to, 4), b"....");
        for (source, result) in [(b"abcd", b"-bcd"), (b"efgh", b"-fgh")] {
            gpu.write(*from, source);
            gpu.extras().graph_launch(*executable, *stream).unwrap();
            assert_eq!(gpu.read(*to, 4), result);
        }
    }

    #[rules(Graphs)]
    fn a_captured_host_function_runs_at_each_launch(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (calls, stream) = (gpu.extras(), gpu.stream(NonBlocking));
        let runs = Arc::<AtomicUsize>::default();
        let counter = Arc::clone(&runs);
        let count = Arc::new(move || _ = counter.fetch_add(1, SeqCst));
        let graph = gpu.capture(*stream, || calls.launch_host(*stream, count).unwrap());
        let executable = gpu.executable(*graph);
        (0..3).for_each(|_| calls.graph_launch(*executable, *stream).unwrap());
        gpu.stream_synchronize(*stream).unwrap();
        assert_eq!(runs.load(SeqCst), 3);
    }

    #[rules(Graphs, Events)]
    fn events_fork_a_capture_and_join_it(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let [main, side] = [NonBlocking; 2].map(|flags| gpu.stream(flags));
        let (block, fork, join) = (gpu.block(4), gpu.event(UNTIMED), gpu.event(UNTIMED));
        let mut status = Vec::new();
        let graph = gpu.capture(*main, || {
            gpu.fill(*block, 1, 4, *main).unwrap();
            status.push(gpu.extras().capture_status(*side));
            gpu.order(*main, *side, *fork);
            status.push(gpu.extras().capture_status(*side));
            gpu.fill(*block, 2, 2, *side).unwrap();
            gpu.order(*side, *main, *join);
            gpu.fill(*block, 3, 1, *main).unwrap();
        });
        status.push(gpu.extras().capture_status(*side));
        let expected = [
            CaptureStatus::None,
            CaptureStatus::Active,
            CaptureStatus::None,
        ];
        assert_eq!(status, expected.map(Ok));
        let executable = gpu.executable(*graph);
        gpu.extras().graph_launch(*executable, *side).unwrap();
        gpu.stream_synchronize(*side).unwrap();
        assert_eq!(gpu.read(*block, 4), [3, 2, 1, 1]);
    }

    #[rules(Graphs, Order)]
    fn a_launch_takes_its_turn_in_its_stream(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, stream) = (gpu.block(4), gpu.stream(Blocking));
        let graph = gpu.capture(*stream, || gpu.fill(*block, 2, 2, *stream).unwrap());
        let executable = gpu.executable(*graph);
        gpu.fill(*block, 1, 4, *stream).unwrap();
        gpu.extras().graph_launch(*executable, *stream).unwrap();
        gpu.fill(*block, 3, 1, *stream).unwrap();
        assert_eq!(gpu.read(*block, 4), [3, 2, 1, 1]);
    }

    #[rules(Graphs)]
    fn a_capture_is_begun_once_ended_once_and_not_on_the_default_stream(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (calls, stream) = (gpu.extras(), gpu.stream(NonBlocking));
        let on_default = calls.capture_begin(Stream::NULL, Global);
        assert_eq!(on_default, Err(HipError::CAPTURE_UNSUPPORTED));
        let again = || calls.capture_begin(*stream, Global);
        let errors = errors_in_capture(&gpu, *stream, Global, again);
        assert_eq!(errors, [Some(HipError::ILLEGAL_STATE), None]);
        assert_eq!(calls.capture_end(*stream), Err(HipError::ILLEGAL_STATE));
    }

    #[rules(Graphs)]
    fn an_allocation_spoils_a_capture_that_is_not_relaxed(
        rig: &Rig,
        #[values(Global, ThreadLocal, Relaxed)] mode: CaptureMode,
    ) {
        let gpu = GpuRuntime::of(rig);
        let stream = gpu.stream(NonBlocking);
        let allocate = || Ok(gpu.hold(gpu.malloc(4)?, |hip, block| hip.free(block)));
        let errors = errors_in_capture(&gpu, *stream, mode, allocate);
        let spoilt = spoilt_by(HipError::CAPTURE_UNSUPPORTED);
        assert_eq!(errors, spoilt.map(|it| it.filter(|_| mode != Relaxed)));
    }

    #[rules(Graphs)]
    fn a_wait_for_a_capturing_stream_spoils_its_capture(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, stream) = (gpu.block(4), gpu.stream(NonBlocking));
        let mut later = None;
        let errors = errors_in_capture(&gpu, *stream, Global, || {
            let waited = gpu.stream_synchronize(*stream);
            let status = gpu.extras().capture_status(*stream);
            later = Some((status, gpu.fill(*block, 0, 4, *stream)));
            waited
        });
        assert_eq!(errors, spoilt_by(HipError::CAPTURE_UNSUPPORTED));
        let refused = Err(HipError::CAPTURE_INVALIDATED);
        assert_eq!(later, Some((Ok(CaptureStatus::Invalidated), refused)));
    }

    #[rules(Graphs, Events)]
    fn a_query_of_a_captured_event_spoils_the_capture(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (calls, event, stream) = (gpu.extras(), gpu.event(0), gpu.stream(NonBlocking));
        let errors = errors_in_capture(&gpu, *stream, Relaxed, || {
            calls.event_record(*event, *stream)?;
            calls.event_query(*event)
        });
        assert_eq!(errors, spoilt_by(HipError::CAPTURED_EVENT));
    }

    #[rules(Graphs)]
    fn the_default_stream_cannot_wait_for_a_capturing_one(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, stream) = (gpu.block(4), gpu.stream(Blocking));
        // SAFETY: the CPU can't reach the block.
        let memset = || unsafe { gpu.memset(*block, 0, 4) };
        let errors = errors_in_capture(&gpu, *stream, Global, memset);
        assert_eq!(errors, spoilt_by(HipError::CAPTURE_IMPLICIT));
    }

    #[rules(Graphs)]
    fn a_wait_for_the_device_spoils_even_a_relaxed_capture(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let stream = gpu.stream(NonBlocking);
        let errors = errors_in_capture(&gpu, *stream, Relaxed, || gpu.device_synchronize());
        assert_eq!(errors, spoilt_by(HipError::CAPTURE_UNSUPPORTED));
    }

    #[rules(Graphs, Events)]
    fn only_cuda_refuses_a_captured_wait_for_work_outside_the_capture(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let [stream, outside] = [NonBlocking; 2].map(|flags| gpu.stream(flags));
        let (calls, event) = (gpu.extras(), gpu.event(UNTIMED));
        calls.event_record(*event, *outside).unwrap();
        let errors =
            errors_in_capture(&gpu, *stream, Global, || calls.stream_wait(*stream, *event));
        assert_eq!(
            errors,
            gpu.either([None; 2], spoilt_by(HipError::CAPTURE_ISOLATION))
        );
    }

    /// HIP 6 leaves both streams capturing after this, which would fail every later case.
    #[rules(Graphs)]
    fn a_fork_that_is_not_joined_gives_no_graph(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        gpu.need(
            !gpu.runtime().is_hip_before(7, 0),
            "an end to a failed capture",
        );
        let (block, event) = (gpu.block(8), gpu.event(UNTIMED));
        let [main, side] = [NonBlocking; 2].map(|flags| gpu.stream(flags));
        let errors = errors_in_capture(&gpu, *main, Global, || {
            gpu.order(*main, *side, *event);
            gpu.fill(*block, 1, 4, *main)?;
            gpu.fill(block.offset(4), 2, 4, *side)
        });
        assert_eq!(errors, [None, Some(HipError::CAPTURE_UNJOINED)]);
    }
);
