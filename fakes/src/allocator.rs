//! The fake allocators.
//!
//! ```
//! use ginproof_fakes::Rig;
//! use ginproof_seams::alloc::Allocator;
//!
//! let verdict = Rig::new().run(|rig| {
//!     rig.allocator().set_gdrcopy(true);
//!     rig.allocator().gdr(64).unwrap();
//! });
//! assert_eq!(verdict.to_string(), "leak: gdr#0 (64 B) from call 1, alloc.gdr, is still live\n");
//! ```

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ginproof_seams::alloc::{Allocator, Mapped};
use ginproof_seams::{DevicePtr, HostPtr, Status};

use crate::memory::{ADDRESS, Memory, MemoryType};
use crate::{Fake, Finding, Kind, Rig, Show, World, fake_seam};

const HEAP: Kind = ADDRESS.sibling("heap");
const PINNED: Kind = ADDRESS.sibling("pin");
const DEVICE: Kind = ADDRESS.sibling("dev");
const GDR: Kind = ADDRESS.sibling("gdr");

/// An [`Allocator`] on the rig's [`Memory`]. It has no GDRCopy until told so.
pub struct FakeAllocator {
    world: World,
    memory: Arc<Memory>,
    gdrcopy: AtomicBool,
}

impl Fake for FakeAllocator {
    fn attach(rig: &Rig) -> Self {
        Self {
            world: rig.world().clone(),
            memory: rig.memory(),
            gdrcopy: AtomicBool::new(false),
        }
    }
}

// SAFETY: `Memory` hands out zeroed, page-aligned mappings of their own, which last as
// long as this fake does.
fake_seam! {
    unsafe impl Allocator for FakeAllocator as "alloc" {
        Heap = fn heap(&self, bytes: usize) -> Result<HostPtr, Status> => on_heap;
        Pinned = fn pinned(&self, bytes: usize) -> Result<Mapped, Status> => on_pinned;
        Device = fn device(&self, bytes: usize) -> Result<DevicePtr, Status> => on_device;
        HasGdrCopy = fn has_gdrcopy(&self) -> bool => on_has_gdrcopy;
        Gdr = fn gdr(&self, bytes: usize) -> Result<Mapped, Status> => on_gdr;
        StoreFence = fn store_fence(&self) -> () => on_store_fence;
        Upload = fn upload(&self, to: DevicePtr, bytes: &[u8] as Vec<u8>)
            -> Result<(), Status> => on_upload;
        FreeHeap = unsafe fn free_heap(&self, block: HostPtr)
            -> Result<(), Status> => on_free_heap excuses HEAP.id(block.address());
        FreePinned = unsafe fn free_pinned(&self, block: Mapped)
            -> Result<(), Status> => on_free_pinned excuses PINNED.id(block.host.address());
        FreeDevice = unsafe fn free_device(&self, block: DevicePtr)
            -> Result<(), Status> => on_free_device excuses DEVICE.id(block.0);
        FreeGdr = unsafe fn free_gdr(&self, block: Mapped)
            -> Result<(), Status> => on_free_gdr excuses GDR.id(block.host.address());
    }
}

impl FakeAllocator {
    /// Says whether GDRCopy is there.
    pub fn set_gdrcopy(&self, present: bool) {
        self.gdrcopy.store(present, Relaxed);
    }

    fn on_heap(&self, call: Heap) -> Result<HostPtr, Status> {
        Ok(self.allocate(HEAP, call.bytes, MemoryType::Host)?.host)
    }

    fn on_pinned(&self, call: Pinned) -> Result<Mapped, Status> {
        self.allocate(PINNED, call.bytes, MemoryType::Pinned)
    }

    fn on_device(&self, call: Device) -> Result<DevicePtr, Status> {
        Ok(self
            .allocate(DEVICE, call.bytes, MemoryType::Device)?
            .device)
    }

    fn on_has_gdrcopy(&self, _: HasGdrCopy) -> bool {
        self.gdrcopy.load(Relaxed)
    }

    fn on_gdr(&self, call: Gdr) -> Result<Mapped, Status> {
        if !self.gdrcopy.load(Relaxed) {
            return Err(self.refuse("GDRCopy was used, and there is none".to_owned()));
        }
        self.allocate(GDR, call.bytes, MemoryType::GdrCopy)
    }

    /// The fake's memory is not write-combined, so the call only has to be in the journal.
    fn on_store_fence(&self, _: StoreFence) {}

    fn on_upload(&self, Upload { to, bytes }: Upload) -> Result<(), Status> {
        let view = self.memory.device_view(to, bytes.len()).ok_or_else(|| {
            let to = to.show(self.world.ledger());
            self.refuse(format!(
                "{} bytes at {to} are not live GPU memory",
                bytes.len()
            ))
        })?;
        view.write(&bytes);
        Ok(())
    }

    fn on_free_heap(&self, call: FreeHeap) -> Result<(), Status> {
        self.free(HEAP, call.block.address())
    }

    fn on_free_pinned(&self, call: FreePinned) -> Result<(), Status> {
        self.free(PINNED, call.block.host.address())
    }

    fn on_free_device(&self, call: FreeDevice) -> Result<(), Status> {
        self.free(DEVICE, call.block.0)
    }

    fn on_free_gdr(&self, call: FreeGdr) -> Result<(), Status> {
        self.free(GDR, call.block.host.address())
    }

    fn allocate(
        &self,
        kind: Kind,
        bytes: usize,
        memory_type: MemoryType,
    ) -> Result<Mapped, Status> {
        if bytes == 0 {
            return Err(self.refuse("0 bytes were asked for".to_owned()));
        }
        self.memory
            .allocate(kind, bytes, memory_type)
            .ok_or(Status::System)
    }

    fn free(&self, kind: Kind, address: u64) -> Result<(), Status> {
        self.memory
            .free(kind, address)
            .then_some(())
            .ok_or(Status::InvalidArgument)
    }

    fn refuse(&self, message: String) -> Status {
        self.world.ledger().report(Finding::misuse(message));
        Status::InvalidArgument
    }
}
