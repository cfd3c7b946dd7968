//! Copies to and from GPU memory.

use std::sync::Arc;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{AnyPtr, CopyKind, Hip, HipError, Stream, StreamFlags};

/// Has a stream of its own. The default one would wait for the running kernel, which
/// may itself be waiting for the copy.
pub struct Copier {
    hip: Arc<dyn Hip>,
    stream: Stream,
}

impl Copier {
    pub fn new(hip: &Arc<dyn Hip>) -> Result<Self, HipError> {
        let stream = hip.stream_create(StreamFlags::NonBlocking)?;
        let hip = Arc::clone(hip);
        Ok(Self { hip, stream })
    }

    pub fn upload(&self, to: DevicePtr, bytes: &[u8]) -> Result<(), HipError> {
        let from = AnyPtr(bytes.as_ptr().expose_provenance() as u64);
        self.copy(to.into(), from, bytes.len(), CopyKind::HostToDevice)
    }

    pub fn download(&self, from: DevicePtr, into: &mut [u8]) -> Result<(), HipError> {
        let to = AnyPtr(into.as_mut_ptr().expose_provenance() as u64);
        self.copy(to, from.into(), into.len(), CopyKind::DeviceToHost)
    }

    fn copy(&self, to: AnyPtr, from: AnyPtr, bytes: usize, kind: CopyKind) -> Result<(), HipError> {
        // SAFETY: the host's side is a slice that our caller holds until the wait below is over.
        unsafe { self.hip.memcpy_async(to, from, bytes, kind, self.stream) }?;
        self.hip.stream_synchronize(self.stream)
    }
}

impl Drop for Copier {
    fn drop(&mut self) {
        if let Err(error) = self.hip.stream_destroy(self.stream) {
            tracing::warn!("RMA/Shm: could not destroy a stream: {error}");
        }
    }
}
