//! Host memory that a GPU can reach (A7).

use ginproof_seams::DevicePtr;
use ginproof_seams::alloc::Mapped;
use ginproof_seams::hip::HostFlags;

use super::Allocators;
use crate::error::{Attempt, Result};
use crate::held::{Held, Pinned};

/// Pinned memory, which starts out as zeros.
pub struct PinnedBlock(Option<Held<Pinned>>);

impl Allocators {
    /// Zeroed pinned memory, uncached if the runtime has that. A block of 0 bytes has no
    /// address.
    pub fn pinned(&self, bytes: usize) -> Result<PinnedBlock> {
        let _relaxed = self.relax()?;
        let mut flags = HostFlags::MAPPED;
        if self.runtime().uncached_memory {
            flags = flags | HostFlags::UNCACHED;
        }
        let start = self.hip().host_malloc(bytes, flags);
        let start = start.trying_to("allocate pinned memory")?;
        // SAFETY: the block is new, and `bytes` long.
        start.inspect(|start| unsafe { start.0.write_bytes(0, bytes) });
        Ok(PinnedBlock(start.map(|start| self.hold(Pinned(start)))))
    }
}

impl PinnedBlock {
    /// Where the block starts, unless it is empty.
    pub fn start(&self) -> Option<Mapped> {
        self.0.as_ref().map(|block| mapped(block.get()))
    }

    /// Frees the block.
    pub fn close(self) -> Result<()> {
        self.0.map_or(Ok(()), Held::close)
    }

    /// Passes the duty of freeing the block to the caller.
    pub(super) fn keep(self) -> Option<Mapped> {
        self.0.map(|block| mapped(block.keep()))
    }
}

fn mapped(Pinned(host): Pinned) -> Mapped {
    let device = DevicePtr(host.address());
    Mapped { host, device }
}
