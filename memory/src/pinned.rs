//! Host memory that a GPU can reach (A7).

use ginproof_seams::alloc::Mapped;
use ginproof_seams::hip::HostFlags;
use ginproof_seams::{DevicePtr, HostPtr};

use crate::Allocators;
use crate::error::{Attempt, Result};
use crate::resource::Owned;

/// Pinned memory, which starts out as zeros.
pub struct PinnedBlock(Option<Owned<HostPtr>>);

impl Allocators {
    /// Zeroed pinned memory, uncached if the runtime has that. A block of 0 bytes has no
    /// address.
    pub fn pinned(&self, bytes: usize) -> Result<PinnedBlock> {
        let _relaxed = self.relax_capture_mode()?;
        let mut flags = HostFlags::MAPPED;
        if self.runtime().uncached_memory {
            flags = flags | HostFlags::UNCACHED;
        }
        let start = self.hip().host_malloc(bytes, flags);
        let start = start.trying_to("allocate pinned memory")?;
        // SAFETY: the block is new, and `bytes` long.
        start.inspect(|start| unsafe { start.0.write_bytes(0, bytes) });
        let owner = start.map(|start| self.own(start, Self::free_pinned));
        Ok(PinnedBlock(owner))
    }
}

impl PinnedBlock {
    /// Where the block starts, unless it is empty.
    pub fn start(&self) -> Option<Mapped> {
        self.0.as_ref().map(|block| mapped(block.get()))
    }

    /// Frees the block.
    pub fn close(self) -> Result<()> {
        self.0.map_or(Ok(()), Owned::close)
    }

    /// Passes the duty of freeing the block to the caller.
    pub(crate) fn into_raw(self) -> Option<Mapped> {
        self.0.map(|block| mapped(block.into_inner()))
    }
}

fn mapped(host: HostPtr) -> Mapped {
    let device = DevicePtr(host.address());
    Mapped { host, device }
}
