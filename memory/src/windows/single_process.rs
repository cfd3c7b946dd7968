//! `NCCL_SINGLE_PROC_MEM_REG_ENABLE`, which changes no stage of a registration (W20).

use ginproof_seams::params::Param;

use crate::Communicator;

const ENABLE: Param = Param {
    name: "NCCL_SINGLE_PROC_MEM_REG_ENABLE",
    default: 0,
};

/// The three decisions that depend on that flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SingleProcess {
    enabled: bool,
    /// Whether any process has two ranks.
    shares_a_process: bool,
}

impl SingleProcess {
    /// Reads the flag, and where the ranks are.
    pub fn new(comm: &Communicator) -> Self {
        let mut seen = std::collections::HashSet::new();
        let mut places = comm.peers.iter().map(|peer| (peer.host, peer.process));
        Self {
            enabled: comm.process.param(ENABLE) != 0,
            shares_a_process: !places.all(|place| seen.insert(place)),
        }
    }

    /// Whether buffers may be registered for NVLS.
    pub fn allows_nvls_registration(self, mnnvl: bool) -> bool {
        !mnnvl && (self.enabled || !self.shares_a_process)
    }

    /// Whether a group's tasks are prepared by a job for each communicator, and not by
    /// the thread that ends the group.
    pub fn prepares_tasks_in_jobs(self) -> bool {
        self.enabled
    }

    /// Whether a collective must do without the low-latency symmetric kernels.
    pub fn forces_fallback(self, either_buffer_in_window: bool) -> bool {
        !self.enabled && self.shares_a_process && !either_buffer_in_window
    }
}
