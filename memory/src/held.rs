//! Owners of what the runtime hands out, so that `?` is the rollback.

use ginproof_seams::hip::{CaptureMode, Handle, Hip, HipError, Pool, Stream};
use ginproof_seams::os::Fd;
use ginproof_seams::{DevicePtr, HostPtr};

use crate::Allocators;
use crate::error::{Attempt, Result, or_warn};

/// Something that has to be given back, once.
pub(crate) trait Resource: Copy {
    fn release(self, process: &Allocators) -> Result<()>;
}

/// Releases its resource by [`Held::close`], which reports a failure, or else on drop,
/// which logs it.
#[must_use]
pub(crate) struct Held<R: Resource> {
    resource: R,
    /// `None` if the resource is not ours, or no longer.
    process: Option<Allocators>,
}

impl<R: Resource> Held<R> {
    /// A resource that somebody else releases.
    pub fn borrowed(resource: R) -> Self {
        let process = None;
        Self { resource, process }
    }

    pub fn get(&self) -> R {
        self.resource
    }

    /// Passes the duty of releasing it to the caller.
    pub fn keep(mut self) -> R {
        self.process = None;
        self.resource
    }

    pub fn close(mut self) -> Result<()> {
        self.release()
    }

    fn release(&mut self) -> Result<()> {
        let process = self.process.take();
        process.map_or(Ok(()), |process| self.resource.release(&process))
    }
}

impl<R: Resource> Drop for Held<R> {
    fn drop(&mut self) {
        or_warn(self.release());
    }
}

impl Allocators {
    /// Takes on the duty of releasing `resource`, which the caller must own.
    pub(crate) fn hold<R: Resource>(&self, resource: R) -> Held<R> {
        let process = Some(self.clone());
        Held { resource, process }
    }

    /// Calls the runtime to free something, unless it may be gone (A3).
    pub(crate) fn freeing(
        &self,
        action: &'static str,
        call: impl FnOnce(&dyn Hip) -> Result<(), HipError>,
    ) -> Result<()> {
        if self.is_exiting() {
            return Ok(());
        }
        call(self.hip()).trying_to(action)
    }
}

impl Resource for Handle {
    fn release(self, process: &Allocators) -> Result<()> {
        process.freeing("release physical memory", |hip| hip.mem_release(self))
    }
}

impl Resource for Stream {
    fn release(self, process: &Allocators) -> Result<()> {
        process.freeing("destroy a stream", |hip| hip.stream_destroy(self))
    }
}

impl Resource for Pool {
    fn release(self, process: &Allocators) -> Result<()> {
        process.freeing("destroy a memory pool", |hip| hip.pool_destroy(self))
    }
}

impl Resource for Fd {
    fn release(self, process: &Allocators) -> Result<()> {
        // SAFETY: whoever holds a descriptor owns it.
        unsafe { process.os().close(self) }.trying_to("close a descriptor")
    }
}

/// The mode to go back to.
impl Resource for CaptureMode {
    fn release(self, process: &Allocators) -> Result<()> {
        let restored = process.hip().exchange_capture_mode(self);
        restored.map(drop).trying_to("restore the capture mode")
    }
}

/// The device to go back to.
#[derive(Clone, Copy)]
pub(crate) struct FormerDevice(pub i32);

impl Resource for FormerDevice {
    fn release(self, process: &Allocators) -> Result<()> {
        let restored = process.hip().set_device(self.0);
        restored.trying_to("restore the current device")
    }
}

/// A block from `hipMalloc`.
#[derive(Clone, Copy)]
pub(crate) struct Plain(pub DevicePtr);

impl Resource for Plain {
    fn release(self, process: &Allocators) -> Result<()> {
        process.freeing("free device memory", |hip| hip.free(self.0))
    }
}

/// A block from `hipHostMalloc`.
#[derive(Clone, Copy)]
pub(crate) struct Pinned(pub HostPtr);

impl Resource for Pinned {
    fn release(self, process: &Allocators) -> Result<()> {
        // SAFETY: whoever holds a block owns it, and is done with it.
        process.freeing("free pinned memory", |hip| unsafe { hip.host_free(self.0) })
    }
}

/// Reserved addresses, with nothing mapped in them.
#[derive(Clone, Copy)]
pub(crate) struct Reservation(pub DevicePtr, pub usize);

impl Resource for Reservation {
    fn release(self, process: &Allocators) -> Result<()> {
        process.freeing("free addresses", |hip| hip.address_free(self.0, self.1))
    }
}

/// A mapping, in addresses that somebody else has reserved.
#[derive(Clone, Copy)]
pub(crate) struct Mapping(pub DevicePtr, pub usize);

impl Resource for Mapping {
    fn release(self, process: &Allocators) -> Result<()> {
        // SAFETY: whoever holds a mapping owns it, and is done with it.
        process.freeing("unmap memory", |hip| unsafe {
            hip.mem_unmap(self.0, self.1)
        })
    }
}

/// A mapping with its reservation, which stays if the mapping does (B1, B2).
#[derive(Clone, Copy)]
pub(crate) struct Placed(pub DevicePtr, pub usize);

impl Resource for Placed {
    fn release(self, process: &Allocators) -> Result<()> {
        Mapping(self.0, self.1).release(process)?;
        Reservation(self.0, self.1).release(process)
    }
}
