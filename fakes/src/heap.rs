//! The fake C heap.
//!
//! ```
//! use ginproof_fakes::{Rig, heap::FakeHeap};
//! use ginproof_seams::heap::Heap;
//!
//! let rig = Rig::new();
//! let heap = rig.fake::<FakeHeap>();
//! let block = heap.allocate(100, 8).unwrap();
//! assert_eq!(rig.ledger().live(), ["heap#0"]);
//! // SAFETY: the block is ours.
//! unsafe { heap.free(block) };
//! ```

use std::sync::Arc;

use ginproof_seams::heap::Heap;
use ginproof_seams::{HostPtr, Status};

use crate::memory::{ADDRESS, FRESH, Memory, MemoryType};
use crate::{Fake, Finding, Kind, Rig, World, fake_seam};

const BLOCK: Kind = ADDRESS.sibling("heap");

/// A [`Heap`] on the rig's [`Memory`]. A new block is filled with [`FRESH`].
pub struct FakeHeap {
    world: World,
    memory: Arc<Memory>,
}

impl Fake for FakeHeap {
    fn attach(rig: &Rig) -> Self {
        Self {
            world: rig.world().clone(),
            memory: rig.memory(),
        }
    }
}

// SAFETY: `Memory` hands out page-aligned mappings of their own, which last as long as
// this fake does.
fake_seam! {
    unsafe impl Heap for FakeHeap as "heap" {
        Allocate = fn allocate(&self, bytes: usize, alignment: usize)
            -> Result<HostPtr, Status> => on_allocate;
        Free = unsafe fn free(&self, block: HostPtr) -> () => on_free;
    }
}

impl FakeHeap {
    fn on_allocate(&self, Allocate { bytes, alignment }: Allocate) -> Result<HostPtr, Status> {
        if bytes == 0 || alignment < 8 || !alignment.is_power_of_two() {
            let message = format!("{bytes} bytes aligned to {alignment} were asked for");
            self.world.ledger().report(Finding::misuse(message));
            return Err(Status::InvalidArgument);
        }
        let block = self.memory.allocate(BLOCK, bytes, MemoryType::Host);
        let block = block.ok_or(Status::System)?.host;
        // SAFETY: the block was just made, and is `bytes` long.
        unsafe { block.0.write_bytes(FRESH, bytes) };
        Ok(block)
    }

    fn on_free(&self, call: Free) {
        self.memory.free(BLOCK, call.block.address());
    }
}
