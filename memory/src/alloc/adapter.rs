//! The allocators behind the allocator seam, which names a block only by its address.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use ginproof_seams::alloc::{Allocator, Mapped};
use ginproof_seams::{DevicePtr, Host, HostPtr, Status};
use parking_lot::Mutex;

use super::{Block, Fill};
use crate::{Allocators, Error};

const EMPTY: Error = Error::Argument("0 bytes were asked for");
const NO_GDRCOPY: Error = Error::Usage("these allocators have no GDRCopy");

struct AllocatorAdapter {
    process: Allocators,
    /// The device blocks that have not been freed. They are never dropped with the adapter,
    /// because a NIC may be writing to them.
    live: Mutex<HashMap<DevicePtr, ManuallyDrop<Block>>>,
}

impl Allocators {
    /// The seams to start a proxy on, with these allocators behind the allocator seam.
    pub fn host(&self) -> Host {
        let seams = self.0.seams.clone();
        let allocator = Arc::new(AllocatorAdapter {
            process: self.clone(),
            live: Mutex::default(),
        });
        Host::new(seams.hip, allocator, seams.params, seams.os)
    }
}

impl AllocatorAdapter {
    fn insert(&self, block: Block) -> DevicePtr {
        let address = block.address();
        if !block.is_freed() {
            self.live.lock().insert(address, ManuallyDrop::new(block));
        }
        address
    }

    /// A block whose free fails half way stays live, so that the next free can finish it.
    fn free(&self, address: DevicePtr) -> Result<(), Status> {
        let (live, problem) = (self.live.lock().remove(&address), "was not allocated here");
        let mut block = ManuallyDrop::into_inner(live.ok_or(Error::Address { address, problem })?);
        let freed = block.free();
        self.insert(block);
        Ok(freed?)
    }
}

// SAFETY: each kind of block is zeroed where it is made. The heap's are aligned to 128
// bytes, and the runtime aligns its own to 256 or more.
unsafe impl Allocator for AllocatorAdapter {
    fn heap(&self, bytes: usize) -> Result<HostPtr, Status> {
        Ok(self.process.heap(bytes)?.into_raw().ok_or(EMPTY)?)
    }

    fn pinned(&self, bytes: usize) -> Result<Mapped, Status> {
        Ok(self.process.pinned(bytes)?.into_raw().ok_or(EMPTY)?)
    }

    fn device(&self, bytes: usize) -> Result<DevicePtr, Status> {
        Ok(self.insert(self.process.device(bytes, Fill::Zeroed, None)?))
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
        Ok(self.process.free_pinned(block.host)?)
    }

    unsafe fn free_device(&self, block: DevicePtr) -> Result<(), Status> {
        self.free(block)
    }

    unsafe fn free_gdr(&self, _: Mapped) -> Result<(), Status> {
        Err(NO_GDRCOPY.into())
    }
}
