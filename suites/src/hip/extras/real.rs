//! [`Extras`] on `libamdhip64` or on CUDA's driver, where the calls differ only in name.

use ginproof_fakes::hip::{Callback, Event, Graph, GraphExec, IpcHandle};
use ginproof_seams::hip::{CaptureMode, Hip, HipError, RealHip, Stream, Vendor};
use ginproof_seams::{DevicePtr, HostPtr};
use libloading::Library;

use super::{CaptureStatus, Extras};

/// `hipIpcMemLazyEnablePeerAccess`, the only flag that HIP takes.
const LAZY_PEER_ACCESS: u32 = 1;

macro_rules! entry_points {
    ($($field:ident = $hip:ident | $cuda:ident: fn($($type:ty),*);)*) => {
        /// The [`Extras`] of a [`RealHip`].
        pub struct RealExtras {
            $($field: extern "C" fn($($type),*) -> u32,)*
        }

        impl RealExtras {
            /// Fails with what the loader says of the first symbol that is missing.
            ///
            /// # Safety
            ///
            /// As for [`RealHip::open`]: the methods must be given only live handles and memory.
            pub unsafe fn of(runtime: &RealHip) -> Result<Self, libloading::Error> {
                // SAFETY: `runtime` has loaded this library, so no code of it runs now.
                let library = unsafe { Library::new(runtime.file()) }?;
                let is_hip = runtime.runtime().vendor == Vendor::Hip;
                Ok(Self {$(
                    $field: {
                        let name = if is_hip { stringify!($hip) } else { stringify!($cuda) };
                        // SAFETY: the symbol has this type, and `runtime` never unloads it.
                        *unsafe { library.get(name) }?
                    },
                )*})
            }
        }
    };
}

entry_points! {
    event_create = hipEventCreateWithFlags | cuEventCreate: fn(&mut u64, u32);
    event_destroy = hipEventDestroy | cuEventDestroy_v2: fn(Event);
    event_record = hipEventRecord | cuEventRecord: fn(Event, u64);
    event_query = hipEventQuery | cuEventQuery: fn(Event);
    event_synchronize = hipEventSynchronize | cuEventSynchronize: fn(Event);
    event_elapsed = hipEventElapsedTime | cuEventElapsedTime: fn(&mut f32, Event, Event);
    stream_wait = hipStreamWaitEvent | cuStreamWaitEvent: fn(u64, Event, u32);
    launch_host = hipLaunchHostFunc | cuLaunchHostFunc:
        fn(u64, extern "C" fn(&Callback), &'static Callback);
    capture_begin = hipStreamBeginCapture | cuStreamBeginCapture_v2: fn(u64, u32);
    capture_end = hipStreamEndCapture | cuStreamEndCapture: fn(u64, &mut u64);
    capture_status = hipStreamIsCapturing | cuStreamIsCapturing: fn(u64, &mut u32);
    graph_size = hipGraphGetNodes | cuGraphGetNodes: fn(Graph, Option<&mut u64>, &mut usize);
    graph_destroy = hipGraphDestroy | cuGraphDestroy: fn(Graph);
    graph_instantiate = hipGraphInstantiateWithFlags | cuGraphInstantiateWithFlags:
        fn(&mut u64, Graph, u64);
    graph_launch = hipGraphLaunch | cuGraphLaunch: fn(GraphExec, u64);
    executable_destroy = hipGraphExecDestroy | cuGraphExecDestroy: fn(GraphExec);
    host_register = hipHostRegister | cuMemHostRegister_v2: fn(u64, usize, u32);
    host_unregister = hipHostUnregister | cuMemHostUnregister: fn(u64);
    ipc_export_memory = hipIpcGetMemHandle | cuIpcGetMemHandle: fn(&mut IpcHandle, u64);
    ipc_open_memory = hipIpcOpenMemHandle | cuIpcOpenMemHandle_v2: fn(&mut u64, IpcHandle, u32);
    ipc_close_memory = hipIpcCloseMemHandle | cuIpcCloseMemHandle: fn(u64);
    ipc_export_event = hipIpcGetEventHandle | cuIpcGetEventHandle: fn(&mut IpcHandle, Event);
    ipc_open_event = hipIpcOpenEventHandle | cuIpcOpenEventHandle: fn(&mut u64, IpcHandle);
}

fn check(code: u32) -> Result<(), HipError> {
    (code == 0).then_some(()).ok_or(HipError(code))
}

fn output<T: Default>(call: impl FnOnce(&mut T) -> u32) -> Result<T, HipError> {
    let mut value = T::default();
    check(call(&mut value)).map(|()| value)
}

impl Extras for RealExtras {
    fn event_create(&self, flags: u32) -> Result<Event, HipError> {
        output(|event| (self.event_create)(event, flags)).map(Event)
    }

    fn event_destroy(&self, event: Event) -> Result<(), HipError> {
        check((self.event_destroy)(event))
    }

    fn event_record(&self, event: Event, stream: Stream) -> Result<(), HipError> {
        check((self.event_record)(event, stream.0))
    }

    fn event_query(&self, event: Event) -> Result<(), HipError> {
        check((self.event_query)(event))
    }

    fn event_synchronize(&self, event: Event) -> Result<(), HipError> {
        check((self.event_synchronize)(event))
    }

    fn event_elapsed(&self, start: Event, stop: Event) -> Result<f32, HipError> {
        output(|time| (self.event_elapsed)(time, start, stop))
    }

    fn stream_wait(&self, stream: Stream, event: Event) -> Result<(), HipError> {
        check((self.stream_wait)(stream.0, event, 0))
    }

    fn launch_host(&self, stream: Stream, function: Callback) -> Result<(), HipError> {
        extern "C" fn run(function: &Callback) {
            function();
        }
        // A graph may run it at any later time.
        let function = Box::leak(Box::new(function));
        check((self.launch_host)(stream.0, run, function))
    }

    fn capture_begin(&self, stream: Stream, mode: CaptureMode) -> Result<(), HipError> {
        check((self.capture_begin)(stream.0, mode as u32))
    }

    fn capture_end(&self, stream: Stream) -> Result<Graph, HipError> {
        output(|graph| (self.capture_end)(stream.0, graph)).map(Graph)
    }

    fn capture_status(&self, stream: Stream) -> Result<CaptureStatus, HipError> {
        Ok(
            match output(|status| (self.capture_status)(stream.0, status))? {
                0 => CaptureStatus::None,
                1 => CaptureStatus::Active,
                _ => CaptureStatus::Invalidated,
            },
        )
    }

    fn graph_size(&self, graph: Graph) -> Result<usize, HipError> {
        output(|count| (self.graph_size)(graph, None, count))
    }

    fn graph_destroy(&self, graph: Graph) -> Result<(), HipError> {
        check((self.graph_destroy)(graph))
    }

    fn graph_instantiate(&self, graph: Graph) -> Result<GraphExec, HipError> {
        output(|executable| (self.graph_instantiate)(executable, graph, 0)).map(GraphExec)
    }

    fn graph_launch(&self, executable: GraphExec, stream: Stream) -> Result<(), HipError> {
        check((self.graph_launch)(executable, stream.0))
    }

    fn executable_destroy(&self, executable: GraphExec) -> Result<(), HipError> {
        check((self.executable_destroy)(executable))
    }

    fn host_register(&self, start: HostPtr, bytes: usize) -> Result<(), HipError> {
        check((self.host_register)(start.address(), bytes, 0))
    }

    fn host_unregister(&self, start: HostPtr) -> Result<(), HipError> {
        check((self.host_unregister)(start.address()))
    }

    fn ipc_export_memory(&self, block: DevicePtr) -> Result<IpcHandle, HipError> {
        let mut handle = IpcHandle([0; 64]);
        check((self.ipc_export_memory)(&mut handle, block.0)).map(|()| handle)
    }

    fn ipc_open_memory(&self, handle: IpcHandle) -> Result<DevicePtr, HipError> {
        output(|start| (self.ipc_open_memory)(start, handle, LAZY_PEER_ACCESS)).map(DevicePtr)
    }

    fn ipc_close_memory(&self, start: DevicePtr) -> Result<(), HipError> {
        check((self.ipc_close_memory)(start.0))
    }

    fn ipc_export_event(&self, event: Event) -> Result<IpcHandle, HipError> {
        let mut handle = IpcHandle([0; 64]);
        check((self.ipc_export_event)(&mut handle, event)).map(|()| handle)
    }

    fn ipc_open_event(&self, handle: IpcHandle) -> Result<Event, HipError> {
        output(|event| (self.ipc_open_event)(event, handle)).map(Event)
    }
}
