//! What a runtime keeps and CUDA's driver doesn't: a current device and a last error.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::symbols::{CudaCalls, Shared, output, text};
use crate::hip::{Attribute, DeviceProperties, HipError, HostFlags};

const COMPUTE_CAPABILITY_MAJOR: u32 = 75;
const COMPUTE_CAPABILITY_MINOR: u32 = 76;

thread_local! {
    pub static LAST_ERROR: Cell<Option<HipError>> = const { Cell::new(None) };
}

pub struct Cuda {
    pub calls: CudaCalls,
    /// Put off until the first call, since a process that has done it can't fork.
    initialised: OnceLock<Result<(), HipError>>,
    /// By device. They are the contexts that CUDA's runtime uses, so memory is shared
    /// with it; and like it we never release them.
    primary_contexts: Mutex<HashMap<i32, u64>>,
}

impl Cuda {
    pub fn new(calls: CudaCalls) -> Self {
        Self {
            calls,
            initialised: OnceLock::new(),
            primary_contexts: Mutex::default(),
        }
    }

    pub fn init(&self, shared: &Shared) -> Result<(), HipError> {
        *self.initialised.get_or_init(|| (shared.init)(0).check())
    }

    /// A thread that has chosen no device is on device 0.
    pub fn enter_context(&self) -> Result<(), HipError> {
        match self.has_context()? {
            true => Ok(()),
            false => self.set_device(0),
        }
    }

    pub fn get_device(&self) -> Result<i32, HipError> {
        match self.has_context()? {
            true => output(|device| (self.calls.context_device)(device)),
            false => Ok(0),
        }
    }

    pub fn set_device(&self, device: i32) -> Result<(), HipError> {
        let contexts = self.primary_contexts.lock();
        let mut contexts = contexts.unwrap_or_else(PoisonError::into_inner);
        let context = match contexts.get(&device) {
            Some(&context) => context,
            None => output(|context| (self.calls.retain_primary)(context, device))?,
        };
        contexts.insert(device, context);
        (self.calls.set_context)(context).check()
    }

    pub fn properties(&self, shared: &Shared, device: i32) -> Result<DeviceProperties, HipError> {
        let mut name = [0; 256];
        // SAFETY: the buffer has the room that is stated.
        unsafe { (self.calls.device_name)(name.as_mut_ptr(), name.len() as i32, device) }
            .check()?;
        let attribute = |which| output(|value| (shared.device_attribute)(value, which, device));
        let major = attribute(COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(COMPUTE_CAPABILITY_MINOR)?;
        Ok(DeviceProperties {
            name: text(&name),
            architecture: format!("sm_{major}{minor}"),
            total_memory: output(|bytes| (self.calls.total_memory)(bytes, device))?,
        })
    }

    fn has_context(&self) -> Result<bool, HipError> {
        output(|context| (self.calls.current_context)(context)).map(|context| context != 0)
    }
}

/// The `CUdevice_attribute` of the same meaning.
pub fn attribute(attribute: Attribute) -> u32 {
    match attribute {
        Attribute::PciBus => 33,
        Attribute::PciDevice => 34,
        Attribute::PciDomain => 50,
        Attribute::VirtualMemory => 102,
        Attribute::RdmaWithVirtualMemory => 110,
        Attribute::MemoryPools => 115,
        Attribute::DmaBuf => 124,
        Attribute::FabricHandles => 128,
        Attribute::HostNumaId => 134,
    }
}

/// The flags of `cuMemHostAlloc`. Its memory is always coherent, and never uncached.
pub fn host_flags(flags: HostFlags) -> Result<u32, HipError> {
    let coherence = HostFlags::COHERENT | HostFlags::NON_COHERENT;
    if flags.contains(coherence) || flags.contains(HostFlags::UNCACHED) {
        return Err(HipError::INVALID_VALUE);
    }
    Ok(flags.0 & !coherence.0)
}
