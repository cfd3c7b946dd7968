//! The fake GPUs, and the memory that is in use on each.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ginproof_seams::hip::{HipError, PriorityRange};

/// What one fake GPU is and can do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Device {
    /// `gcnArchName`; a gfx942 by default.
    pub architecture: String,
    /// Bytes that can be allocated on it; 256 GiB by default.
    pub total_memory: usize,
    /// The bus in its PCI address, different for each device by default.
    pub pci_bus: u8,
    /// The nearest NUMA node; 0 by default.
    pub numa_node: i32,
    /// Whether it has VMM; it does by default.
    pub virtual_memory: bool,
    /// Whether it has memory pools; it does by default.
    pub pools: bool,
    /// Whether it has fabric handles; it doesn't by default.
    pub fabric: bool,
    /// Whether the CPU can reach its fine-grained and uncached blocks; it can't by default.
    pub large_bar: bool,
    /// VMM's minimum granularity, a multiple of the page size; 4096 by default.
    pub granularity: usize,
    /// VMM's recommended granularity; 2 MiB by default.
    pub recommended_granularity: usize,
    /// Its streams' priorities; from 1 to -1 by default.
    pub priorities: PriorityRange,
    /// The devices whose memory it can't reach; none by default.
    pub unreachable_peers: Vec<i32>,
    pub(crate) used: Arc<AtomicUsize>,
}

impl Device {
    pub(crate) fn numbered(ordinal: usize) -> Self {
        Self {
            architecture: "gfx942:sramecc+:xnack-".to_owned(),
            total_memory: 256 << 30,
            pci_bus: (0x10 + ordinal) as u8,
            numa_node: 0,
            virtual_memory: true,
            pools: true,
            fabric: false,
            large_bar: false,
            granularity: 4096,
            recommended_granularity: 2 << 20,
            priorities: PriorityRange {
                least: 1,
                greatest: -1,
            },
            unreachable_peers: Vec::new(),
            used: Arc::default(),
        }
    }

    pub(crate) fn free_memory(&self) -> usize {
        self.total_memory.saturating_sub(self.used.load(Relaxed))
    }

    pub(crate) fn charge(&self, bytes: usize) -> Result<Charge, HipError> {
        if bytes > self.free_memory() {
            return Err(HipError::OUT_OF_MEMORY);
        }
        Ok(Charge::to(&self.used, bytes))
    }
}

/// Bytes that count against a device or a pool until this is dropped.
pub(crate) struct Charge(Arc<AtomicUsize>, usize);

impl Charge {
    pub fn to(account: &Arc<AtomicUsize>, bytes: usize) -> Self {
        account.fetch_add(bytes, Relaxed);
        Self(account.clone(), bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

pub(crate) struct Devices(pub Vec<Device>);

impl Default for Devices {
    fn default() -> Self {
        Self(vec![Device::numbered(0)])
    }
}

impl Devices {
    pub fn get(&self, ordinal: i32) -> Result<&Device, HipError> {
        let device = usize::try_from(ordinal).ok().and_then(|at| self.0.get(at));
        device.ok_or(HipError::INVALID_DEVICE)
    }
}
