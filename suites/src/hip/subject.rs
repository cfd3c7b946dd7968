//! The runtime that a rig tests, with safe shorthands for the cases.

use std::ops::Deref;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::Arc;

use ginproof_fakes::c_shim::CShim;
use ginproof_fakes::{FindingKind, Rig};
use ginproof_seams::hip::{
    AllocationProperties, AnyPtr, Attribute, CopyKind, Grant, Granularity, Handle, HandleType, Hip,
    HipError, HostFlags, Location, Pool, PoolProperties, Stream, StreamFlags, Vendor,
};
use ginproof_seams::os::Fd;
use ginproof_seams::{DevicePtr, HostPtr};

use super::{Extras, Peer};
use crate::{NotRun, rig_local};

/// A rig whose cases run on `runtime`, in place of its own fake. Those that need more than the
/// seam are not run.
pub fn rig_on(runtime: Arc<dyn Hip>) -> Rig {
    let rig = Rig::new();
    rig_local::set(&rig, runtime);
    rig
}

/// As [`rig_on`], with the runtime's other calls and a second process, so that every case runs.
pub fn rig_with(runtime: Arc<dyn Hip>, extras: Arc<dyn Extras>, peer: Peer) -> Rig {
    let rig = rig_on(runtime);
    rig_local::set(&rig, extras);
    rig_local::set(&rig, peer);
    rig
}

/// The runtime under test. Its shorthands panic where a call fails.
pub struct GpuRuntime<'rig> {
    pub(super) rig: &'rig Rig,
    hip: Arc<dyn Hip>,
    extras: Option<Arc<dyn Extras>>,
}

impl Deref for GpuRuntime<'_> {
    type Target = dyn Hip;

    fn deref(&self) -> &Self::Target {
        &*self.hip
    }
}

type Release<'gpu> = Box<dyn FnOnce() -> Result<(), HipError> + 'gpu>;

/// A resource that is released on drop, so that a failed case leaves the device clean for the next.
pub struct Guard<'gpu, T> {
    value: T,
    release: Option<Release<'gpu>>,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        let released = self.release.take().map_or(Ok(()), |release| release());
        assert!(
            released.is_ok() || std::thread::panicking(),
            "a release failed: {released:?}"
        );
    }
}

impl<'rig> GpuRuntime<'rig> {
    /// The rig's runtime, on device 0 and with no last error.
    pub fn of(rig: &'rig Rig) -> Self {
        let (hip, extras) = match rig_local::get::<Arc<dyn Hip>>(rig) {
            Some(hip) => (hip, rig_local::get(rig)),
            None => (rig.hip() as _, Some(rig.hip() as _)),
        };
        hip.init().expect("the runtime starts");
        hip.set_device(0).expect("there is a device");
        hip.take_last_error();
        Self { rig, hip, extras }
    }

    /// The calls that the seam lacks.
    pub fn extras(&self) -> &dyn Extras {
        self.extras.as_deref().unwrap_or_else(|| {
            NotRun::because(self.rig, "only the calls of the seam were given".into())
        })
    }

    /// Makes a call that every runtime refuses, and that the fake must report as well.
    pub fn misusing<T>(&self, call: impl FnOnce() -> T) -> T {
        let reported = || CShim(self.rig.world().clone()).reported_after(0);
        let (before, value) = (reported().len(), call());
        if rig_local::get::<Arc<dyn Hip>>(self.rig).is_none() {
            let [finding] = reported()
                .split_off(before)
                .try_into()
                .expect("one finding");
            assert_eq!(finding.kind, FindingKind::Misuse);
            self.rig.expect(finding);
        }
        value
    }

    /// The runtime, for a unit that keeps it.
    pub fn shared(&self) -> Arc<dyn Hip> {
        Arc::clone(&self.hip)
    }

    /// Ends the case as "not run", unless the runtime `has` what it needs.
    pub fn need(&self, has: bool, what: &str) {
        if !has {
            NotRun::because(self.rig, format!("the runtime lacks {what}"));
        }
    }

    /// Whether device 0 has `attribute`.
    pub fn has(&self, attribute: Attribute) -> bool {
        self.device_attribute(attribute, 0) == Ok(1)
    }

    /// Whether this is NVIDIA's runtime.
    pub fn is_cuda(&self) -> bool {
        self.runtime().vendor == Vendor::Cuda
    }

    /// What is expected where the vendors differ.
    pub fn either<T>(&self, hip: T, cuda: T) -> T {
        if self.is_cuda() { cuda } else { hip }
    }

    /// Holds `value` until `release` is called on it.
    pub fn hold<'gpu, T: Copy + 'gpu>(
        &'gpu self,
        value: T,
        release: impl FnOnce(&dyn Hip, T) -> Result<(), HipError> + 'gpu,
    ) -> Guard<'gpu, T> {
        let hip = &*self.hip;
        Guard {
            value,
            release: Some(Box::new(move || release(hip, value))),
        }
    }

    /// A block of device memory.
    pub fn block(&self, bytes: usize) -> Guard<'_, DevicePtr> {
        self.hold(self.malloc(bytes).unwrap(), |hip, block| hip.free(block))
    }

    /// A block of pinned memory, of at least one byte.
    pub fn pinned(&self, bytes: usize, flags: HostFlags) -> Guard<'_, HostPtr> {
        let block = self.host_malloc(bytes, flags).unwrap().unwrap();
        // SAFETY: the block is ours, and only the guard names it.
        self.hold(block, |hip, block| unsafe { hip.host_free(block) })
    }

    /// A stream.
    pub fn stream(&self, flags: StreamFlags) -> Guard<'_, Stream> {
        let stream = self.stream_create(flags).unwrap();
        self.hold(stream, |hip, stream| hip.stream_destroy(stream))
    }

    /// A pool on device 0.
    pub fn pool(&self) -> Guard<'_, Pool> {
        self.need(self.has(Attribute::MemoryPools), "memory pools");
        let properties = PoolProperties::new(0, HandleType::None, 0);
        let pool = self.pool_create(properties).unwrap();
        self.hold(pool, |hip, pool| hip.pool_destroy(pool))
    }

    /// The smallest unit of VMM on device 0.
    pub fn granule(&self) -> usize {
        self.need(self.has(Attribute::VirtualMemory), "VMM");
        let properties = AllocationProperties::new(Location::Device(0), HandleType::PosixFd);
        self.granularity(properties, Granularity::Minimum).unwrap()
    }

    /// Physical memory on device 0, which can be exported as a descriptor.
    pub fn physical(&self, bytes: usize) -> Guard<'_, Handle> {
        let properties = AllocationProperties::new(Location::Device(0), HandleType::PosixFd);
        self.reference(self.mem_create(bytes, properties).unwrap())
    }

    /// Holds one reference to physical memory.
    pub fn reference(&self, handle: Handle) -> Guard<'_, Handle> {
        self.hold(handle, |hip, handle| hip.mem_release(handle))
    }

    /// A range of addresses.
    pub fn reserve(&self, bytes: usize) -> Guard<'_, DevicePtr> {
        let start = self.address_reserve(bytes, 0).unwrap();
        self.hold(start, move |hip, start| hip.address_free(start, bytes))
    }

    /// A mapping of `handle` that device 0 may read and write.
    pub fn map(&self, start: DevicePtr, bytes: usize, handle: Handle) -> Guard<'_, DevicePtr> {
        self.mem_map(start, bytes, handle).unwrap();
        // SAFETY: no case keeps a reference into a mapping.
        let mapping = self.hold(start, move |hip, at| unsafe { hip.mem_unmap(at, bytes) });
        let grant = Grant::read_write(Location::Device(0));
        self.mem_set_access(start, bytes, &[grant]).unwrap();
        mapping
    }

    /// Takes a descriptor that the runtime exported.
    pub fn own(&self, Fd(fd): Fd) -> OwnedFd {
        // SAFETY: an exported descriptor is open, and is the caller's to close.
        unsafe { OwnedFd::from_raw_fd(fd) }
    }

    /// Copies `bytes` to the device, and waits until they are there.
    pub fn write(&self, to: DevicePtr, bytes: &[u8]) {
        let from = AnyPtr(bytes.as_ptr().expose_provenance() as u64);
        // SAFETY: the source is `bytes`, which outlives a copy that is waited for.
        unsafe { self.memcpy(to.into(), from, bytes.len(), CopyKind::HostToDevice) }.unwrap();
        self.stream_synchronize(Stream::NULL).unwrap();
    }

    /// Copies `len` bytes from memory that the runtime knows.
    pub fn read(&self, from: impl Into<AnyPtr>, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        let to = AnyPtr(bytes.as_mut_ptr().expose_provenance() as u64);
        // SAFETY: the target is `bytes`, which outlives a copy that is waited for.
        unsafe { self.memcpy(to, from.into(), len, CopyKind::Default) }.unwrap();
        bytes
    }

    /// `hipMemsetAsync`.
    pub fn fill(&self, at: DevicePtr, value: u8, len: usize, on: Stream) -> Result<(), HipError> {
        // SAFETY: no case keeps a reference into memory that the runtime knows.
        unsafe { self.memset_async(at, value, len, on) }
    }
}
