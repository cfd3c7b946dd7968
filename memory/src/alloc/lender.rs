//! The allocators behind the allocator seam, where memory goes by its address alone.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use ginproof_seams::alloc::{Allocator, Mapped};
use ginproof_seams::{DevicePtr, Host, HostPtr, Status};
use parking_lot::Mutex;

use super::{Allocators, Block, Fill};
use crate::Error;
use crate::held::{Pinned, Resource};

const EMPTY: Error = Error::Argument("0 bytes were asked for");
const NO_GDRCOPY: Error = Error::Usage("these allocators have no GDRCopy");

struct Lender {
    process: Allocators,
    /// The device blocks that are out. Those that never come back must stay, for a NIC may
    /// be writing to them.
    lent: Mutex<HashMap<DevicePtr, ManuallyDrop<Block>>>,
}

impl Allocators {
    /// The seams to start a proxy on, with these allocators behind the allocator seam.
    pub fn host(&self) -> Host {
        let seams = self.0.seams.clone();
        let allocator = Arc::new(Lender {
            process: self.clone(),
            lent: Mutex::default(),
        });
        Host::new(seams.hip, allocator, seams.params, seams.os)
    }
}

impl Lender {
    fn lend(&self, block: Block) -> DevicePtr {
        let address = block.address();
        if !block.is_freed() {
            self.lent.lock().insert(address, ManuallyDrop::new(block));
        }
        address
    }

    /// A block whose free fails half way is still out, and knows how far it got.
    fn take_back(&self, address: DevicePtr) -> Result<(), Status> {
        let (lent, problem) = (self.lent.lock().remove(&address), "was not allocated here");
        let mut block = ManuallyDrop::into_inner(lent.ok_or(Error::Address { address, problem })?);
        let freed = block.free();
        self.lend(block);
        Ok(freed?)
    }
}

// SAFETY: each kind of block is zeroed where it is made. The heap's are aligned to 128
// bytes, and the runtime aligns its own to 256 or more.
unsafe impl Allocator for Lender {
    fn heap(&self, bytes: usize) -> Result<HostPtr, Status> {
        Ok(self.process.heap(bytes)?.keep().ok_or(EMPTY)?)
    }

    fn pinned(&self, bytes: usize) -> Result<Mapped, Status> {
        Ok(self.process.pinned(bytes)?.keep().ok_or(EMPTY)?)
    }

    fn device(&self, bytes: usize) -> Result<DevicePtr, Status> {
        Ok(self.lend(self.process.device(bytes, Fill::Zeroed, None)?))
    }

    fn has_gdrcopy(&self) -> bool {
        false
    }

    fn gdr(&self, _: usize) -> Result<Mapped, Status> {
        Err(NO_GDRCOPY.into())
    }

    fn upload(&self, to: DevicePtr, bytes: &[u8]) -> Result<(), Status> {
        Ok(self.process.upload(to, bytes)?)
    }

    unsafe fn free_heap(&self, block: HostPtr) -> Result<(), Status> {
        // SAFETY: the block came from this heap, and the caller gives it up.
        unsafe { self.process.0.seams.heap.free(block) };
        Ok(())
    }

    unsafe fn free_pinned(&self, block: Mapped) -> Result<(), Status> {
        Ok(Pinned(block.host).release(&self.process)?)
    }

    unsafe fn free_device(&self, block: DevicePtr) -> Result<(), Status> {
        self.take_back(block)
    }

    unsafe fn free_gdr(&self, _: Mapped) -> Result<(), Status> {
        Err(NO_GDRCOPY.into())
    }
}
