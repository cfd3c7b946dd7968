//! [`Extras`] on the fake runtime.

use ginproof_fakes::hip::{Callback, Command, Event, FakeHip, Graph, GraphExec, IpcHandle, Manner};
use ginproof_seams::hip::{CaptureMode, HipError, Stream};
use ginproof_seams::{DevicePtr, HostPtr};

use super::{CaptureStatus, Extras};

impl Extras for FakeHip {
    fn event_create(&self, flags: u32) -> Result<Event, HipError> {
        self.create_event(flags)
    }

    fn event_destroy(&self, event: Event) -> Result<(), HipError> {
        self.destroy_event(event)
    }

    fn event_record(&self, event: Event, stream: Stream) -> Result<(), HipError> {
        self.record_event(event, stream)
    }

    fn event_query(&self, event: Event) -> Result<(), HipError> {
        self.query_event(event)
    }

    fn event_synchronize(&self, event: Event) -> Result<(), HipError> {
        self.synchronize_event(event)
    }

    fn event_elapsed(&self, start: Event, stop: Event) -> Result<f32, HipError> {
        self.elapsed_time(start, stop)
    }

    fn stream_wait(&self, stream: Stream, event: Event) -> Result<(), HipError> {
        self.stream_wait_event(stream, event)
    }

    fn launch_host(&self, stream: Stream, function: Callback) -> Result<(), HipError> {
        // SAFETY: a host function names no memory.
        unsafe { self.submit(stream, Command::Host(function), Manner::Async) }
    }

    fn capture_begin(&self, stream: Stream, mode: CaptureMode) -> Result<(), HipError> {
        self.begin_capture(stream, mode)
    }

    fn capture_end(&self, stream: Stream) -> Result<Graph, HipError> {
        self.end_capture(stream)
    }

    fn capture_status(&self, stream: Stream) -> Result<CaptureStatus, HipError> {
        Ok(match self.capture_info(stream)? {
            None => CaptureStatus::None,
            Some(info) if info.is_valid => CaptureStatus::Active,
            Some(_) => CaptureStatus::Invalidated,
        })
    }

    fn graph_size(&self, graph: Graph) -> Result<usize, HipError> {
        self.nodes_of(graph).map(|nodes| nodes.len())
    }

    fn graph_destroy(&self, graph: Graph) -> Result<(), HipError> {
        self.destroy_graph(graph)
    }

    fn graph_instantiate(&self, graph: Graph) -> Result<GraphExec, HipError> {
        self.instantiate(graph)
    }

    fn graph_launch(&self, executable: GraphExec, stream: Stream) -> Result<(), HipError> {
        self.launch_graph(executable, stream)
    }

    fn executable_destroy(&self, executable: GraphExec) -> Result<(), HipError> {
        self.destroy_executable(executable)
    }

    fn host_register(&self, start: HostPtr, bytes: usize) -> Result<(), HipError> {
        self.register_host(start.address(), bytes, 0)
    }

    fn host_unregister(&self, start: HostPtr) -> Result<(), HipError> {
        self.unregister_host(start.address())
    }

    fn ipc_export_memory(&self, block: DevicePtr) -> Result<IpcHandle, HipError> {
        self.ipc_memory_handle(block)
    }

    fn ipc_open_memory(&self, handle: IpcHandle) -> Result<DevicePtr, HipError> {
        self.open_ipc_memory(handle)
    }

    fn ipc_close_memory(&self, start: DevicePtr) -> Result<(), HipError> {
        self.close_ipc_memory(start)
    }

    fn ipc_export_event(&self, event: Event) -> Result<IpcHandle, HipError> {
        self.ipc_event_handle(event)
    }

    fn ipc_open_event(&self, handle: IpcHandle) -> Result<Event, HipError> {
        self.open_ipc_event(handle)
    }
}
