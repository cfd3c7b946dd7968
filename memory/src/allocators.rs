//! What the allocators of one process share. Other modules add the calls that allocate.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use ginproof_seams::exit::{AtExit, Exit};
use ginproof_seams::heap::{Heap, Malloc};
use ginproof_seams::hip::{Attribute, HandleType, Hip, Runtime, Stream, Vendor};
use ginproof_seams::os::{Os, System};
use ginproof_seams::params::{Env, Param, Params};
use ginproof_seams::{DevicePtr, Owner, Status};
use parking_lot::Mutex;

use crate::error::{Attempt, Error, Result};
use crate::usage::{Usage, UsageCounter};

const CUMEM_ENABLE: &str = "NCCL_CUMEM_ENABLE";
const DETECT: i64 = -2;

/// A PCI bus id, which names a GPU whatever its ordinal, and a priority.
pub(crate) type StreamKey = (String, i32);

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
pub struct Allocators(pub(crate) Arc<Process>);

pub(crate) struct Process {
    pub seams: Seams,
    runtime: Runtime,
    cumem: bool,
    handle_type: Mutex<HandleType>,
    pub keeps_peer_mappings: OnceLock<bool>,
    pub keeps_flat_range: OnceLock<bool>,
    pub side_streams: Mutex<HashMap<StreamKey, Weak<Owner<Stream, Error>>>>,
    pub usage: UsageCounter,
    /// The user's range of every window, by the address of the window's descriptor.
    pub windows: Mutex<HashMap<DevicePtr, Range<DevicePtr>>>,
}

impl Allocators {
    /// Starts the allocators. This is when they decide whether cuMem is on (A2).
    pub fn new(seams: Seams) -> Self {
        let runtime = seams.hip.runtime();
        Self(Arc::new(Process {
            cumem: wants_cumem(&seams, runtime),
            seams,
            runtime,
            handle_type: Mutex::new(HandleType::PosixFd),
            keeps_peer_mappings: OnceLock::new(),
            keeps_flat_range: OnceLock::new(),
            side_streams: Mutex::default(),
            usage: UsageCounter::default(),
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

    /// What is allocated on `device`. Ordinals from 128 on are not counted.
    pub fn usage(&self, device: i32) -> Usage {
        self.0.usage.of(device)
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

    pub(crate) fn set_device(&self, device: i32) -> Result<()> {
        self.hip().set_device(device).trying_to("switch devices")
    }
}

fn wants_cumem(seams: &Seams, runtime: Runtime) -> bool {
    let is_nccl = runtime.vendor == Vendor::Cuda;
    let param = Param {
        name: CUMEM_ENABLE,
        // The defaults of NCCL and of RCCL.
        default: if is_nccl { DETECT } else { 0 },
    };
    match param.read(&*seams.params) {
        DETECT => has_working_vmm(runtime) && device_has_vmm(seams),
        value => value.is_positive(),
    }
}

/// HIP's VMM was fixed in 7.12, and the fixes were backported to late builds of 7.0.
fn has_working_vmm(runtime: Runtime) -> bool {
    runtime.vendor == Vendor::Cuda
        || matches!(runtime.version, 70_051_831..70_060_000 | 71_260_540..)
}

fn device_has_vmm(Seams { hip, .. }: &Seams) -> bool {
    let ask = |device| hip.device_attribute(Attribute::VirtualMemory, device);
    hip.get_device().and_then(ask) == Ok(1)
}
