//! Whose offset allocator and shadow pool a rig tests.

use std::ptr::NonNull;

use ginproof_fakes::Rig;
use ginproof_memory::{ShadowPool, Space};
use ginproof_seams::hip::Stream;
use ginproof_seams::{DevicePtr, HostPtr, Status};

/// An implementation that the memory cases can run on.
pub trait Subject: Send + Sync {
    /// `ncclSpaceConstruct`.
    fn space(&self, rig: &Rig) -> Box<dyn OffsetAllocator>;

    /// `ncclShadowPoolConstruct`, on the rig's GPU runtime.
    fn shadow_pool(&self, rig: &Rig) -> Box<dyn ShadowAllocator>;
}

/// An offset allocator, which is destroyed when it is dropped.
pub trait OffsetAllocator {
    /// `ncclSpaceAlloc`.
    fn alloc(&mut self, limit: u64, size: u64, alignment: u64) -> Result<u64, Status>;

    /// `ncclSpaceFree`.
    fn free(&mut self, offset: u64, size: u64) -> Result<(), Status>;

    /// Where used ranges start and end, ascending, without 0.
    fn boundaries(&self) -> Vec<u64>;
}

/// A shadow pool. Dropping it destroys it, unless it has been closed.
pub trait ShadowAllocator {
    /// `ncclShadowPoolAlloc`: the object and its host copy.
    fn alloc(&mut self, size: usize, on: Stream) -> Result<(DevicePtr, Option<HostPtr>), Status>;

    /// `ncclShadowPoolToHost`.
    fn host_copy(&mut self, object: DevicePtr) -> Result<Option<HostPtr>, Status>;

    /// `ncclShadowPoolFree`.
    fn free(&mut self, object: DevicePtr, on: Stream) -> Result<(), Status>;

    /// `ncclShadowPoolDestruct`, on the default stream or on one of its own.
    fn close(self: Box<Self>) -> Result<(), Status>;
}

impl OffsetAllocator for Space {
    fn alloc(&mut self, limit: u64, size: u64, alignment: u64) -> Result<u64, Status> {
        Ok(Space::alloc(self, limit, size, alignment)?)
    }

    fn free(&mut self, offset: u64, size: u64) -> Result<(), Status> {
        Ok(Space::free(self, offset, size)?)
    }

    fn boundaries(&self) -> Vec<u64> {
        Space::boundaries(self)
    }
}

impl ShadowAllocator for ShadowPool {
    fn alloc(&mut self, size: usize, on: Stream) -> Result<(DevicePtr, Option<HostPtr>), Status> {
        let object = ShadowPool::alloc(self, size, on)?;
        Ok((object, ShadowAllocator::host_copy(self, object)?))
    }

    fn host_copy(&mut self, object: DevicePtr) -> Result<Option<HostPtr>, Status> {
        let host = ShadowPool::host_copy(self, object)?;
        Ok((!host.is_empty()).then(|| HostPtr(NonNull::from(host).cast())))
    }

    fn free(&mut self, object: DevicePtr, on: Stream) -> Result<(), Status> {
        Ok(ShadowPool::free(self, object, on)?)
    }

    fn close(mut self: Box<Self>) -> Result<(), Status> {
        Ok(self.clear(Stream::NULL)?)
    }
}
