//! What the runtime's version, the device and the parameters allow (A1, A4).

use ginproof_seams::hip::Feature;
use ginproof_seams::params::Param;

use crate::error::{Result, require};
use crate::{Allocators, Error};

const SKIP_FREE: Param = Param {
    name: "NCCL_CUMEM_SKIP_FREE",
    default: -1,
};

impl Allocators {
    pub(super) fn require_device_vmm(&self) -> Result<()> {
        require(self.has_device_vmm(), Error::OldRuntime("VMM"))
    }

    pub(super) fn has_device_vmm(&self) -> bool {
        !self.runtime().is_hip_before(7, 0)
    }

    pub(super) fn has_host_vmm(&self) -> bool {
        self.runtime().has(Feature::HostVmm)
    }

    /// On some GPUs unmapping a peer's memory hangs, and a leak does less harm.
    pub(super) fn keeps_peer_mappings(&self) -> bool {
        let decide = || self.skips_on(&["gfx950", "gfx1250"]);
        *self.0.keeps_peer_mappings.get_or_init(decide)
    }

    pub(crate) fn keeps_flat_range(&self) -> bool {
        let decide = || self.skips_on(&["gfx1250"]);
        *self.0.keeps_flat_range.get_or_init(decide)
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
