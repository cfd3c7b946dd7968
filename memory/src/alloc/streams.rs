//! Side streams, and the zeroing and copying that use them (A9 to A11).

use std::sync::{Arc, Weak};

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{AnyPtr, CopyKind, Stream, StreamFlags};

use crate::allocators::{Allocators, StreamKey};
use crate::error::{Attempt, Result, or_warn};
use crate::resource::Owned;

/// A share in the non-blocking stream of one GPU and priority. The last share to go
/// destroys the stream.
pub struct SideStream(Arc<Owned<Stream>>);

impl SideStream {
    /// The stream, for as long as this share lives.
    pub fn stream(&self) -> Stream {
        self.0.get()
    }

    /// Gives up the share. A stream that fails to be destroyed is forgotten all the same.
    pub fn close(self) -> Result<()> {
        Arc::into_inner(self.0).map_or(Ok(()), Owned::close)
    }
}

impl Allocators {
    /// The current device's side stream of this priority, which is made if there is none.
    pub fn side_stream(&self, priority: i32) -> Result<SideStream> {
        let key = self.side_stream_key(priority)?;
        let mut streams = self.0.side_streams.lock();
        if let Some(shared) = streams.get(&key).and_then(Weak::upgrade) {
            return Ok(SideStream(shared));
        }
        let hip = self.hip();
        let stream = hip.stream_create_with_priority(StreamFlags::NonBlocking, key.1);
        let stream = stream.trying_to("create a side stream")?;
        let shared = Arc::new(self.own(stream, Self::destroy_stream));
        streams.insert(key, Arc::downgrade(&shared));
        Ok(SideStream(shared))
    }

    /// The current device's side stream of this priority, if somebody has a share in it.
    pub fn find_side_stream(&self, priority: i32) -> Result<Option<SideStream>> {
        let key = self.side_stream_key(priority)?;
        let streams = self.0.side_streams.lock();
        Ok(streams.get(&key).and_then(Weak::upgrade).map(SideStream))
    }

    fn side_stream_key(&self, priority: i32) -> Result<StreamKey> {
        let bus = self.hip().pci_bus_id(self.current_device()?);
        let bus = bus.trying_to("get the PCI bus id")?;
        let range = self.hip().stream_priority_range();
        let range = or_warn(range.trying_to("get the range of stream priorities"));
        let clamped = range.map(|range| priority.max(range.greatest).min(range.least));
        Ok((bus, clamped.unwrap_or(0)))
    }

    /// Copies `bytes` to GPU memory, and waits until they are there.
    pub fn upload(&self, to: DevicePtr, bytes: &[u8]) -> Result<()> {
        self.run_and_wait(|stream| self.start_upload(to, bytes, stream))
    }

    /// Fills `bytes` from GPU memory.
    pub fn download(&self, bytes: &mut [u8], from: DevicePtr) -> Result<()> {
        let (hip, kind) = (self.hip(), CopyKind::DeviceToHost);
        let to = AnyPtr(bytes.as_mut_ptr().expose_provenance() as u64);
        self.run_and_wait(|stream| {
            // SAFETY: `bytes` is borrowed until the stream has been waited for.
            unsafe { hip.memcpy_async(to, from.into(), bytes.len(), kind, stream) }
                .trying_to("copy from the GPU")
        })
    }

    /// The runtime stages pageable memory before it returns, so `bytes` may go at once.
    pub(crate) fn start_upload(&self, to: DevicePtr, bytes: &[u8], stream: Stream) -> Result<()> {
        let (hip, kind) = (self.hip(), CopyKind::HostToDevice);
        let from = AnyPtr(bytes.as_ptr().expose_provenance() as u64);
        // SAFETY: callers either wait for the stream or pass pageable memory.
        unsafe { hip.memcpy_async(to.into(), from, bytes.len(), kind, stream) }
            .trying_to("copy to the GPU")
    }

    /// Zeroes memory that was just allocated, and waits.
    pub(crate) fn zero(&self, start: DevicePtr, bytes: usize) -> Result<()> {
        self.run_and_wait(|stream| self.start_zeroing(start, bytes, stream))
    }

    pub(crate) fn start_zeroing(&self, at: DevicePtr, bytes: usize, stream: Stream) -> Result<()> {
        // SAFETY: only new device memory is zeroed, to which Rust has no reference.
        unsafe { self.hip().memset_async(at, 0, bytes, stream) }.trying_to("zero device memory")
    }

    pub(crate) fn private_stream(&self) -> Result<Owned<Stream>> {
        let stream = self.hip().stream_create(StreamFlags::NonBlocking);
        Ok(self.own(stream.trying_to("create a stream")?, Self::destroy_stream))
    }

    pub(crate) fn wait_for(&self, stream: Stream) -> Result<()> {
        let waited = self.hip().stream_synchronize(stream);
        waited.trying_to("wait for a stream")
    }

    /// This never uses the default stream, which would wait for the application's kernels.
    fn run_and_wait(&self, start: impl FnOnce(Stream) -> Result<()>) -> Result<()> {
        let _relaxed = self.relax_capture_mode()?;
        let side = match self.find_side_stream(0)? {
            Some(shared) => shared,
            None => SideStream(Arc::new(self.private_stream()?)),
        };
        start(side.stream())?;
        self.wait_for(side.stream())?;
        side.close()
    }
}
