//! The public calls of NCCL and RCCL, and the runtime's calls for graphs.

use std::error::Error;
use std::ffi::{CStr, c_char};
use std::path::Path;

use ginproof_seams::hip::{Hip, RealHip, Vendor};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::testbed::subject::{Result, StepError};

/// A communicator, a window, a stream, a graph or a device address.
pub type Opaque = u64;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct UniqueId(pub [u8; 128]);

/// A loaded library. It is never unloaded, for its threads outlive its communicators.
pub struct Api(&'static Library);

/// Calls a function that returns 0 for success, by its name. The caller vouches for the
/// types of the arguments, which are written out.
macro_rules! call {
    ($api:expr, $name:expr $(, $argument:expr => $type:ty)* $(,)?) => {{
        let (api, name): (&Api, &str) = (&$api, $name);
        let function = api.symbol::<unsafe extern "C" fn($($type),*) -> i32>(name);
        function.and_then(|function| api.check(name, function($($argument),*)))
    }};
}
pub(super) use call;

impl Api {
    /// # Safety
    ///
    /// This runs the library's code.
    pub unsafe fn open(file: &Path) -> Result<Self> {
        // SAFETY: this function's contract.
        let library = unsafe { Library::open(Some(file), RTLD_NOW | RTLD_LOCAL) };
        let library = library.map_err(|error| {
            let reason = error.source().unwrap_or(&error);
            StepError::call_failed(format!("cannot load {}: {reason}", file.display()))
        })?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    pub fn has(&self, name: &str) -> bool {
        // SAFETY: any symbol has an address.
        unsafe { self.symbol::<*const ()>(name) }.is_ok()
    }

    /// # Safety
    ///
    /// The symbol must be a `T`.
    pub unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T> {
        // SAFETY: this function's contract.
        let symbol = unsafe { self.0.get::<T>(name) };
        let missing = |_| StepError::NotRun(format!("the library does not export {name}"));
        symbol.map(|symbol| *symbol).map_err(missing)
    }

    pub fn check(&self, name: &str, code: i32) -> Result {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: that is its type in `nccl.h`. It takes null, and its text ends with a NUL.
        let words = unsafe {
            let last =
                self.symbol::<unsafe extern "C" fn(Opaque) -> *const c_char>("ncclGetLastError");
            let text = last.ok().map(|last| last(0)).filter(|text| !text.is_null());
            text.map(|text| CStr::from_ptr(text).to_string_lossy().trim().to_owned())
        };
        let message = match words.filter(|words| !words.is_empty()) {
            Some(words) => format!("{name} returned {code}: {words}"),
            None => format!("{name} returned {code}"),
        };
        Err(StepError::call_failed(message))
    }

    /// Makes the calls of `body` as one group.
    pub fn group(&self, body: impl FnOnce() -> Result) -> Result {
        // SAFETY: it takes no arguments.
        unsafe { call!(self, "ncclGroupStart") }?;
        body()?;
        // SAFETY: as above.
        unsafe { call!(self, "ncclGroupEnd") }
    }
}

/// Capture and replay, which HIP and CUDA's driver spell alike but for the prefix.
pub struct Graphs {
    api: Api,
    vendor: Vendor,
}

/// A captured graph, and its instance.
pub struct Graph(Opaque, Opaque);

impl Graphs {
    pub fn new(hip: &RealHip) -> Result<Self> {
        // SAFETY: the runtime is loaded already.
        let api = unsafe { Api::open(hip.file()) }?;
        let vendor = hip.runtime().vendor;
        Ok(Self { api, vendor })
    }

    fn name(&self, stem: &str) -> String {
        match self.vendor {
            Vendor::Hip => format!("hip{stem}"),
            // The first version has no mode.
            Vendor::Cuda if stem == "StreamBeginCapture" => format!("cu{stem}_v2"),
            Vendor::Cuda => format!("cu{stem}"),
        }
    }

    pub fn begin(&self, stream: Opaque) -> Result {
        const RELAXED: u32 = 2;
        // SAFETY: these are its types in both runtimes.
        unsafe {
            call!(self.api, &self.name("StreamBeginCapture"), stream => Opaque, RELAXED => u32)
        }
    }

    pub fn end(&self, stream: Opaque) -> Result<Graph> {
        let (mut graph, mut instance) = (0, 0);
        let end = self.name("StreamEndCapture");
        let instantiate = self.name("GraphInstantiateWithFlags");
        // SAFETY: these are their types in both runtimes, and the outputs are locals.
        unsafe {
            call!(self.api, &end, stream => Opaque, &raw mut graph => *mut Opaque)?;
            call!(self.api, &instantiate, &raw mut instance => *mut Opaque, graph => Opaque, 0 => u64)?;
        }
        Ok(Graph(graph, instance))
    }

    pub fn launch(&self, graph: &Graph, stream: Opaque) -> Result {
        // SAFETY: these are its types in both runtimes, and the instance is live.
        unsafe { call!(self.api, &self.name("GraphLaunch"), graph.1 => Opaque, stream => Opaque) }
    }

    pub fn destroy(&self, graph: Graph) -> Result {
        // SAFETY: each takes one handle, which nothing uses afterwards.
        unsafe {
            call!(self.api, &self.name("GraphExecDestroy"), graph.1 => Opaque)?;
            call!(self.api, &self.name("GraphDestroy"), graph.0 => Opaque)
        }
    }
}
