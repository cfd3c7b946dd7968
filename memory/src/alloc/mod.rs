//! The allocators of one process.

mod block;
mod device;
mod gates;
mod heap;
mod lender;
mod pinned;
mod span;
mod streams;
mod tracker;
mod user;
mod vmm;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use ginproof_seams::exit::{AtExit, Exit};
use ginproof_seams::heap::{Heap, Malloc};
use ginproof_seams::hip::{CaptureMode, HandleType, Hip, Runtime};
use ginproof_seams::os::{Os, System};
use ginproof_seams::params::{Env, Param, Params};
use ginproof_seams::{DevicePtr, Status};
use parking_lot::Mutex;

pub use block::Block;
pub use device::Fill;
pub(crate) use heap::Boxed;
pub use heap::HeapBlock;
pub use pinned::PinnedBlock;
pub use span::{Segment, Span};
pub use streams::SideStream;
pub use tracker::Usage;
pub use user::UserBuffer;

use crate::error::{Attempt, Result};
use crate::held::{FormerDevice, Held};
use crate::windows::Window;

/// What the allocators call.
#[derive(Clone)]
pub struct Seams {
    /// The GPU runtime.
    pub hip: Arc<dyn Hip>,
    /// The C heap.
    pub heap: Arc<dyn Heap>,
    /// The `NCCL_*` variables.
    pub params: Arc<dyn Params>,
    /// The operating system.
    pub os: Arc<dyn Os>,
    /// The end of the process.
    pub exit: Arc<dyn Exit>,
}

impl Seams {
    /// `hip`, with this process's own heap, environment, operating system and exit.
    pub fn real(hip: Arc<dyn Hip>) -> Result<Self, Status> {
        Ok(Self {
            hip,
            heap: Arc::new(Malloc),
            params: Arc::new(Env),
            os: Arc::new(System),
            exit: Arc::new(AtExit::watch()?),
        })
    }
}

/// Every kind of memory, and what a process decides about it once. Clones are the same
/// allocators.
#[derive(Clone)]
pub struct Allocators(Arc<Process>);

struct Process {
    seams: Seams,
    runtime: Runtime,
    cumem: bool,
    handle_type: Mutex<HandleType>,
    skips: gates::Skips,
    side_streams: streams::SideStreams,
    tracker: tracker::Tracker,
    windows: Mutex<HashMap<Window, Range<DevicePtr>>>,
}

impl Allocators {
    /// Starts the allocators. This is when they decide whether cuMem is on (A2).
    pub fn start(seams: Seams) -> Self {
        let runtime = seams.hip.runtime();
        Self(Arc::new(Process {
            cumem: gates::cumem(&seams, runtime),
            seams,
            runtime,
            handle_type: Mutex::new(HandleType::PosixFd),
            skips: gates::Skips::default(),
            side_streams: streams::SideStreams::default(),
            tracker: tracker::Tracker::default(),
            windows: Mutex::default(),
        }))
    }

    /// Whether device memory comes from VMM (A2).
    pub fn cumem(&self) -> bool {
        self.0.cumem
    }

    /// How new memory can be exported: as a descriptor, until MNNVL is found (V6).
    pub fn handle_type(&self) -> HandleType {
        *self.0.handle_type.lock()
    }

    /// The user's range of a window, whichever communicator it belongs to.
    pub fn window_range(&self, window: Window) -> Option<Range<DevicePtr>> {
        self.windows().lock().get(&window).cloned()
    }

    pub(crate) fn windows(&self) -> &Mutex<HashMap<Window, Range<DevicePtr>>> {
        &self.0.windows
    }

    pub(crate) fn use_fabric_handles(&self) {
        *self.0.handle_type.lock() = HandleType::Fabric;
    }

    pub(crate) fn hip(&self) -> &dyn Hip {
        &*self.0.seams.hip
    }

    pub(crate) fn os(&self) -> &dyn Os {
        &*self.0.seams.os
    }

    pub(crate) fn runtime(&self) -> Runtime {
        self.0.runtime
    }

    pub(crate) fn param(&self, param: Param) -> i64 {
        param.read(&*self.0.seams.params)
    }

    pub(crate) fn is_exiting(&self) -> bool {
        self.0.seams.exit.has_begun()
    }

    pub(crate) fn current_device(&self) -> Result<i32> {
        self.hip().get_device().trying_to("get the current device")
    }

    /// Makes the current device current again when the answer is dropped.
    pub(crate) fn save_device(&self) -> Result<Held<FormerDevice>> {
        Ok(self.hold(FormerDevice(self.current_device()?)))
    }

    pub(crate) fn set_device(&self, device: i32) -> Result<()> {
        self.hip().set_device(device).trying_to("switch devices")
    }

    /// Lets this thread allocate while the application captures a graph (A8).
    pub(crate) fn relax(&self) -> Result<Held<CaptureMode>> {
        let former = self.hip().exchange_capture_mode(CaptureMode::Relaxed);
        Ok(self.hold(former.trying_to("relax the capture mode")?))
    }
}
