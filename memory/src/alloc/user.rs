//! Memory for the application: `ncclMemAlloc` and `ncclMemFree` (L1 to L5).

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Attribute, Granularity, HandleType, Location, PointerAttribute};

use super::Block;
use crate::Allocators;
use crate::error::{Attempt, Result, or_warn};
use crate::resource::Owned;

/// Memory from [`Allocators::mem_alloc`]. It is freed by [`UserBuffer::free`], which
/// reports a failure, or else on drop, which logs it.
#[must_use = "the memory is freed when its buffer is dropped"]
pub struct UserBuffer {
    process: Allocators,
    address: DevicePtr,
    backing: Backing,
}

enum Backing {
    Plain(Option<Owned<DevicePtr>>),
    Mapped(Block),
}

impl Allocators {
    /// `ncclMemAlloc`: memory that holds anything. With cuMem on it can be a window, and
    /// every device that can reach it has access.
    pub fn mem_alloc(&self, bytes: usize) -> Result<UserBuffer> {
        if self.has_device_vmm() && bytes != 0 {
            self.hip().init().trying_to("start the GPU runtime")?;
            let device = self.driver_device()?;
            if self.cumem() {
                let block = self.shared_vmm(bytes, device)?;
                return Ok(self.user_buffer(block.address(), Backing::Mapped(block)));
            }
        }
        let start = self.hip().malloc(bytes);
        let start = start.trying_to("allocate device memory")?;
        let block = self.own(start, Self::free_plain);
        Ok(self.user_buffer(start, Backing::Plain(Some(block))))
    }

    fn shared_vmm(&self, bytes: usize, device: i32) -> Result<Block> {
        let hip = self.hip();
        let has_fabric = self.handle_type() == HandleType::Fabric
            && hip.device_attribute(Attribute::FabricHandles, device) == Ok(1);
        let handle_type = if has_fabric {
            HandleType::Fabric
        } else {
            HandleType::PosixFd
        };
        let devices = hip.device_count().trying_to("count the devices")?;
        let properties = self.device_memory(device, handle_type);
        let new = self.create_and_map(bytes, properties, Granularity::Recommended)?;
        let (address, bytes) = new.mapping.get();
        for other in 0..devices {
            if other == device || hip.can_access_peer(other, device) == Ok(true) {
                self.grant(address, bytes, Location::Device(other))?;
            }
        }
        Ok(self.block_of(new))
    }

    fn user_buffer(&self, address: DevicePtr, backing: Backing) -> UserBuffer {
        UserBuffer {
            process: self.clone(),
            address,
            backing,
        }
    }
}

impl UserBuffer {
    /// The first byte; null for 0 bytes.
    pub fn address(&self) -> DevicePtr {
        self.address
    }

    /// `ncclMemFree`: frees the memory on its own device, whichever is current. After a
    /// failure, the next call goes on from there; after a success it does nothing.
    pub fn free(&mut self) -> Result<()> {
        if self.backing.is_freed() || self.process.is_exiting() {
            return Ok(());
        }
        if !self.process.has_device_vmm() {
            return self.backing.free();
        }
        let saved = self.process.save_device()?;
        if self.address != DevicePtr::NULL {
            self.process.set_device(self.look_up_device()?)?;
        }
        self.backing.free()?;
        saved.close()
    }

    fn look_up_device(&self) -> Result<i32> {
        let hip = self.process.hip();
        let device = hip.pointer_attribute(PointerAttribute::DeviceOrdinal, self.address.into());
        device.trying_to("find the device of a buffer")
    }
}

impl Backing {
    fn is_freed(&self) -> bool {
        match self {
            Self::Plain(block) => block.is_none(),
            Self::Mapped(block) => block.is_freed(),
        }
    }

    fn free(&mut self) -> Result<()> {
        match self {
            Self::Plain(block) => block.take().map_or(Ok(()), Owned::close),
            Self::Mapped(block) => block.free(),
        }
    }
}

impl Drop for UserBuffer {
    fn drop(&mut self) {
        or_warn(self.free());
    }
}
