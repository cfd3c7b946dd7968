//! Device memory, from VMM or not as cuMem says (A19).

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{MallocKind, Stream};

use super::block::{Block, Ownership};
use crate::Allocators;
use crate::error::{Attempt, Result};
use crate::tracking::Tracking;

/// What new device memory must hold. With cuMem on it is always zeroed, and waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// Anything.
    Raw,
    /// Zeros.
    Zeroed,
    /// Zeros, once this stream has got that far.
    ZeroedOn(Stream),
}

impl Allocators {
    /// Memory on the current device. A block of 0 bytes is at null. Only VMM memory can be
    /// suspended, so `tracking` counts only with cuMem on.
    pub fn device(
        &self,
        bytes: usize,
        fill: Fill,
        tracking: Option<Tracking<'_>>,
    ) -> Result<Block> {
        if bytes == 0 {
            return Ok(Block::empty(self));
        }
        let _relaxed = self.relax_capture_mode()?;
        if self.cumem() {
            return self.vmm(bytes, self.handle_type(), tracking);
        }
        let device = self.current_device()?;
        let start = self.hip().malloc_with_flags(bytes, MallocKind::Default);
        let start = start.trying_to("allocate device memory")?;
        let block = self.own(start, Self::free_plain);
        match fill {
            Fill::Raw => {}
            Fill::Zeroed => self.zero(start, bytes)?,
            Fill::ZeroedOn(stream) => self.start_zeroing(start, bytes, stream)?,
        }
        let block = Block::plain(self, block.into_inner(), 1);
        Ok(block.sized(bytes).counted(device))
    }

    /// Takes over memory of this many `segments`, which is VMM memory if cuMem is on.
    ///
    /// # Safety
    ///
    /// The caller must own the memory at `address`, and gives it up.
    pub unsafe fn adopt(&self, address: DevicePtr, segments: usize) -> Block {
        if address == DevicePtr::NULL {
            Block::empty(self)
        } else if self.cumem() {
            Block::mapped(self, address, Ownership::Owned, segments).already_counted(0)
        } else {
            Block::plain(self, address, segments).already_counted(0)
        }
    }

    /// Takes over one reservation, with this many mappings of imported memory in it.
    ///
    /// # Safety
    ///
    /// As for [`Allocators::adopt`].
    pub unsafe fn adopt_imported(&self, address: DevicePtr, segments: usize) -> Block {
        Block::mapped(self, address, Ownership::Imported, segments).already_counted(0)
    }
}
