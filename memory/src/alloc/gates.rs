//! What the runtime's version, the device and the parameters allow (A1, A2, A4).

use std::sync::OnceLock;

use ginproof_seams::hip::{Attribute, Runtime, Vendor};
use ginproof_seams::params::Param;

use super::{Allocators, Seams};
use crate::Error;
use crate::error::{Result, require};

const CUMEM_ENABLE: Param = Param {
    name: "NCCL_CUMEM_ENABLE",
    default: 0,
};
const DETECT: i64 = -2;

const SKIP_FREE: Param = Param {
    name: "NCCL_CUMEM_SKIP_FREE",
    default: -1,
};

pub(super) fn cumem(seams: &Seams, runtime: Runtime) -> bool {
    match CUMEM_ENABLE.read(&*seams.params) {
        DETECT => has_working_vmm(runtime) && device_has_vmm(seams),
        value => value.is_positive(),
    }
}

/// HIP's VMM was mended in 7.12, and the fixes went back into late builds of 7.0.
fn has_working_vmm(runtime: Runtime) -> bool {
    runtime.vendor == Vendor::Cuda
        || matches!(runtime.version, 70_051_831..70_060_000 | 71_260_540..)
}

fn device_has_vmm(Seams { hip, .. }: &Seams) -> bool {
    let ask = |device| hip.device_attribute(Attribute::VirtualMemory, device);
    hip.get_device().and_then(ask) == Ok(1)
}

/// On some GPUs unmapping a peer's memory hangs, and a leak is the lesser harm.
#[derive(Default)]
pub(super) struct Skips {
    peer_mappings: OnceLock<bool>,
    flat_range: OnceLock<bool>,
}

impl Allocators {
    pub(super) fn require_device_vmm(&self) -> Result<()> {
        require(self.has_device_vmm(), Error::OldRuntime("VMM"))
    }

    pub(super) fn has_device_vmm(&self) -> bool {
        !self.runtime().is_hip_before(7, 0)
    }

    pub(super) fn has_host_vmm(&self) -> bool {
        !self.runtime().is_hip_before(7, 12)
    }

    pub(super) fn keeps_peer_mappings(&self) -> bool {
        let decide = || self.skips_on(&["gfx950", "gfx1250"]);
        *self.0.skips.peer_mappings.get_or_init(decide)
    }

    pub(crate) fn keeps_flat_range(&self) -> bool {
        let decide = || self.skips_on(&["gfx1250"]);
        *self.0.skips.flat_range.get_or_init(decide)
    }

    fn skips_on(&self, architectures: &[&str]) -> bool {
        let forced = self.param(SKIP_FREE);
        if !forced.is_negative() {
            return forced != 0;
        }
        let hip = self.hip();
        let found = hip.get_device().and_then(|at| hip.device_properties(at));
        found.is_ok_and(|device| {
            let name = device.architecture.split(':').next();
            name.is_some_and(|name| architectures.contains(&name))
        })
    }
}
