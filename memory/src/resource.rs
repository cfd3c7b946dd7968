//! How each thing that the runtime hands out is owned and released, so that `?` is the rollback.

use ginproof_seams::hip::{CaptureMode, Handle, Hip, HipError, Stream};
use ginproof_seams::os::Fd;
use ginproof_seams::{DevicePtr, HostPtr, Owner};

use crate::error::{Attempt, Result};
use crate::{Allocators, Error};

pub(crate) type Owned<T> = Owner<T, Error>;

/// The start and the size of a reservation or a mapping.
pub(crate) type Extent = (DevicePtr, usize);

impl Allocators {
    /// An owner of `resource`, which the caller gives up.
    pub(crate) fn own<T: Copy + 'static>(
        &self,
        resource: T,
        release: fn(&Self, T) -> Result<()>,
    ) -> Owned<T> {
        let process = self.clone();
        Owner::of(resource, move |resource| release(&process, resource))
    }

    /// Makes the current device current again when the owner is dropped.
    pub(crate) fn save_device(&self) -> Result<Owned<i32>> {
        Ok(self.own(self.current_device()?, |process, device| {
            let restored = process.hip().set_device(device);
            restored.trying_to("restore the current device")
        }))
    }

    /// Lets this thread allocate while the application captures a graph (A8).
    pub(crate) fn relax_capture_mode(&self) -> Result<Owned<CaptureMode>> {
        let former = self.hip().exchange_capture_mode(CaptureMode::Relaxed);
        let former = former.trying_to("relax the capture mode")?;
        Ok(self.own(former, |process, former| {
            let restored = process.hip().exchange_capture_mode(former);
            restored.map(drop).trying_to("restore the capture mode")
        }))
    }

    /// Calls the runtime to free something, unless the runtime may be gone (A3).
    pub(crate) fn unless_exiting(
        &self,
        action: &'static str,
        call: impl FnOnce(&dyn Hip) -> Result<(), HipError>,
    ) -> Result<()> {
        if self.is_exiting() {
            return Ok(());
        }
        call(self.hip()).trying_to(action)
    }

    pub(crate) fn release_handle(&self, handle: Handle) -> Result<()> {
        self.unless_exiting("release physical memory", |hip| hip.mem_release(handle))
    }

    pub(crate) fn destroy_stream(&self, stream: Stream) -> Result<()> {
        self.unless_exiting("destroy a stream", |hip| hip.stream_destroy(stream))
    }

    pub(crate) fn close_fd(&self, fd: Fd) -> Result<()> {
        // SAFETY: only a descriptor's owner calls this.
        unsafe { self.os().close(fd) }.trying_to("close a descriptor")
    }

    /// Frees a block from `hipMalloc`.
    pub(crate) fn free_plain(&self, block: DevicePtr) -> Result<()> {
        self.unless_exiting("free device memory", |hip| hip.free(block))
    }

    pub(crate) fn free_pinned(&self, block: HostPtr) -> Result<()> {
        // SAFETY: only a block's owner calls this, once it is done with the block.
        self.unless_exiting("free pinned memory", |hip| unsafe { hip.host_free(block) })
    }

    /// Frees reserved addresses, in which nothing may be mapped.
    pub(crate) fn free_addresses(&self, (start, bytes): Extent) -> Result<()> {
        self.unless_exiting("free addresses", |hip| hip.address_free(start, bytes))
    }

    pub(crate) fn unmap(&self, (start, bytes): Extent) -> Result<()> {
        // SAFETY: only a mapping's owner calls this, once it is done with the mapping.
        self.unless_exiting("unmap memory", |hip| unsafe { hip.mem_unmap(start, bytes) })
    }

    /// The reservation stays if the mapping does (B1, B2).
    pub(crate) fn unmap_and_free(&self, extent: Extent) -> Result<()> {
        self.unmap(extent)?;
        self.free_addresses(extent)
    }
}
