//! The calls that the contract makes and the seam lacks, since no Rust unit needs them.

mod fake;
#[cfg(feature = "hw")]
mod real;

use ginproof_fakes::hip::{Callback, Event, Graph, GraphExec, IpcHandle};
use ginproof_seams::hip::{CaptureMode, HipError, Stream};
use ginproof_seams::{DevicePtr, HostPtr};

#[cfg(feature = "hw")]
pub use real::RealExtras;

/// `hipEventDisableTiming`.
pub const UNTIMED: u32 = 2;
/// `hipEventInterprocess`.
pub const INTERPROCESS: u32 = 4;

/// A `hipStreamCaptureStatus`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureStatus {
    /// The stream is not capturing.
    None,
    /// It is.
    Active,
    /// It is, and a forbidden call has spoilt the graph.
    Invalidated,
}

/// Events, host functions, graphs, registration and IPC. A method is one call of the runtime, on
/// a thread that has set its device.
pub trait Extras: Send + Sync {
    /// `hipEventCreateWithFlags`.
    fn event_create(&self, flags: u32) -> Result<Event, HipError>;
    /// `hipEventDestroy`.
    fn event_destroy(&self, event: Event) -> Result<(), HipError>;
    /// `hipEventRecord`.
    fn event_record(&self, event: Event, stream: Stream) -> Result<(), HipError>;
    /// `hipEventQuery`.
    fn event_query(&self, event: Event) -> Result<(), HipError>;
    /// `hipEventSynchronize`.
    fn event_synchronize(&self, event: Event) -> Result<(), HipError>;
    /// `hipEventElapsedTime`, in milliseconds.
    fn event_elapsed(&self, start: Event, stop: Event) -> Result<f32, HipError>;
    /// `hipStreamWaitEvent`.
    fn stream_wait(&self, stream: Stream, event: Event) -> Result<(), HipError>;
    /// `hipLaunchHostFunc`.
    fn launch_host(&self, stream: Stream, function: Callback) -> Result<(), HipError>;

    /// `hipStreamBeginCapture`.
    fn capture_begin(&self, stream: Stream, mode: CaptureMode) -> Result<(), HipError>;
    /// `hipStreamEndCapture`.
    fn capture_end(&self, stream: Stream) -> Result<Graph, HipError>;
    /// `hipStreamIsCapturing`.
    fn capture_status(&self, stream: Stream) -> Result<CaptureStatus, HipError>;
    /// `hipGraphGetNodes`, for their number.
    fn graph_size(&self, graph: Graph) -> Result<usize, HipError>;
    /// `hipGraphDestroy`.
    fn graph_destroy(&self, graph: Graph) -> Result<(), HipError>;
    /// `hipGraphInstantiateWithFlags`.
    fn graph_instantiate(&self, graph: Graph) -> Result<GraphExec, HipError>;
    /// `hipGraphLaunch`.
    fn graph_launch(&self, executable: GraphExec, stream: Stream) -> Result<(), HipError>;
    /// `hipGraphExecDestroy`.
    fn executable_destroy(&self, executable: GraphExec) -> Result<(), HipError>;

    /// `hipHostRegister`.
    fn host_register(&self, start: HostPtr, bytes: usize) -> Result<(), HipError>;
    /// `hipHostUnregister`.
    fn host_unregister(&self, start: HostPtr) -> Result<(), HipError>;

    /// `hipIpcGetMemHandle`.
    fn ipc_export_memory(&self, block: DevicePtr) -> Result<IpcHandle, HipError>;
    /// `hipIpcOpenMemHandle`.
    fn ipc_open_memory(&self, handle: IpcHandle) -> Result<DevicePtr, HipError>;
    /// `hipIpcCloseMemHandle`.
    fn ipc_close_memory(&self, start: DevicePtr) -> Result<(), HipError>;
    /// `hipIpcGetEventHandle`.
    fn ipc_export_event(&self, event: Event) -> Result<IpcHandle, HipError>;
    /// `hipIpcOpenEventHandle`.
    fn ipc_open_event(&self, handle: IpcHandle) -> Result<Event, HipError>;
}
