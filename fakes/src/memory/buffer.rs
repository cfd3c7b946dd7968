//! Memory that a test owns, for windows.

use std::ops::Deref;
use std::sync::Arc;

use ginproof_seams::{PointerType, Region};

use super::blocks::{BUFFER, Memory, MemoryType};
use crate::storage::View;

/// A block that belongs to the test, and reads as a [`View`] of its bytes. Dropping
/// it while it is still registered is a finding, unless deregistering it was failed.
///
/// ```
/// let rig = ginproof_fakes::Rig::new();
/// let window = rig.device_buffer("window", 4);
/// window.part(1, 2).unwrap().write(b"hi");
/// assert_eq!(window.read(), b"\0hi\0");
/// ```
pub struct Buffer {
    memory: Arc<Memory>,
    region: Region,
    view: View,
}

impl Buffer {
    pub(crate) fn device(memory: Arc<Memory>, name: &str, bytes: usize) -> Self {
        Self::new(memory, name, bytes, MemoryType::Device)
    }

    pub(crate) fn host(memory: Arc<Memory>, name: &str, bytes: usize) -> Self {
        Self::new(memory, name, bytes, MemoryType::Host)
    }

    fn new(memory: Arc<Memory>, name: &str, bytes: usize, memory_type: MemoryType) -> Self {
        let block = memory.allocate(BUFFER, bytes, memory_type);
        let block = block.expect("a smaller buffer");
        let (address, pointer_type) = match memory_type {
            MemoryType::Device => (block.device.0, PointerType::DEVICE),
            _ => (block.host.address(), PointerType::HOST),
        };
        memory.rename(address, name);
        let view = memory.block_view(address, bytes);
        let view = view.expect("the block was just made");
        // SAFETY: fake memory stays mapped as long as its rig's fakes, freed or not.
        let region = unsafe { Region::new(address, view.len(), pointer_type) };
        Self {
            memory,
            region,
            view,
        }
    }

    /// The whole buffer, to register.
    pub fn region(&self) -> Region {
        self.region
    }

    /// The whole buffer, passed off as another type, to test a refusal.
    pub fn region_as(&self, pointer_type: PointerType) -> Region {
        assert_ne!(
            pointer_type,
            PointerType::HOST,
            "only `region` can vouch for host memory"
        );
        // SAFETY: the CPU follows only regions of host memory, and this is not one.
        unsafe { Region::new(self.region.address(), self.region.size(), pointer_type) }
    }
}

impl Deref for Buffer {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let address = self.region.address();
        if !self.memory.world.ledger().is_stuck(BUFFER.id(address)) {
            self.memory.free(BUFFER, address);
        }
    }
}
