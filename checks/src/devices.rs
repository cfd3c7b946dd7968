//! The GPUs and NICs of this machine.

use std::path::PathBuf;
use std::sync::Arc;

use ginproof_harness::process::{Timeouts, isolated};
use ginproof_plugins::{Verbs, VerbsPort};
use ginproof_seams::hip::{Attribute, Hip, HipError, RealHip, Vendor};
use ginproof_seams::params::Env;
use ginproof_seams::verbs::RealIbv;
use serde::{Deserialize, Serialize};

const FEATURES: [(Attribute, &str); 4] = [
    (Attribute::VirtualMemory, "VMM"),
    (Attribute::MemoryPools, "pools"),
    (Attribute::DmaBuf, "DMA-BUF"),
    (Attribute::FabricHandles, "fabric handles"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuRuntime {
    /// `HIP` or `CUDA`.
    pub name: String,
    /// Its release, if it can be used.
    pub version: Option<String>,
    /// Its library, if it can be used.
    pub path: Option<PathBuf>,
    /// Its GPUs, by ordinal.
    pub devices: Vec<Device>,
    /// Why there are none.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    /// Such as `gfx942:sramecc+:xnack-` or `sm_90`.
    pub architecture: String,
    /// In bytes.
    pub memory: usize,
    pub bus_id: String,
    /// Which of the optional kinds of memory it has.
    pub features: Vec<String>,
}

/// Asks each vendor's runtime, in a child, since a broken driver may crash or hang.
pub fn gpu_runtimes() -> [GpuRuntime; 2] {
    [Vendor::Hip, Vendor::Cuda].map(|vendor| {
        let purpose = format!("look for {vendor} GPUs");
        let found = isolated(purpose, Timeouts::DEFAULT, || query(vendor));
        let mut found = found.unwrap_or_else(|failure| GpuRuntime {
            reason: Some(format!("the process that loaded it {failure}")),
            ..GpuRuntime::default()
        });
        found.name = vendor.to_string();
        found
    })
}

/// Every port, as the verbs plugin judges it in this environment, or why none can be listed.
pub fn verbs_ports() -> Result<Vec<VerbsPort>, String> {
    // SAFETY: only the plugin holds its handles.
    let ibv = unsafe { RealIbv::load() }.map_err(|error| error.to_string())?;
    Verbs::list_ports(&Arc::new(ibv), &Env)
}

fn query(vendor: Vendor) -> GpuRuntime {
    let mut found = GpuRuntime::default();
    // SAFETY: it is only asked about its devices, which takes no handle.
    let with_device = unsafe { RealHip::open(vendor) }.and_then(|gpu| {
        let (major, minor) = gpu.runtime().release();
        found.version = Some(format!("{major}.{minor}"));
        found.path = Some(gpu.file().to_owned());
        gpu.with_device()
    });
    match with_device.map(|gpu| gpus(&gpu)) {
        Ok(Ok(devices)) => found.devices = devices,
        Ok(Err(error)) => found.reason = Some(format!("its devices can't be listed: {error}")),
        Err(why) => found.reason = Some(why.to_string()),
    }
    found
}

pub(crate) fn gpus(hip: &dyn Hip) -> Result<Vec<Device>, HipError> {
    let describe = |ordinal| {
        let properties = hip.device_properties(ordinal)?;
        // An older runtime refuses the attributes that it doesn't know.
        let has = |&(attribute, _): &_| hip.device_attribute(attribute, ordinal) == Ok(1);
        let features = FEATURES.into_iter().filter(has);
        Ok(Device {
            name: properties.name,
            architecture: properties.architecture,
            memory: properties.total_memory,
            bus_id: hip.pci_bus_id(ordinal)?,
            features: features.map(|(_, name)| name.to_owned()).collect(),
        })
    };
    (0..hip.device_count()?).map(describe).collect()
}
