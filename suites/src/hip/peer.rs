//! What an IPC case asks a second process to do. On the fake, a second rig plays that process.

use std::sync::Arc;

use ginproof_fakes::Rig;
use ginproof_fakes::hip::IpcHandle;
use ginproof_seams::hip::{AnyPtr, CopyKind, Hip, HipError, Stream};
use serde::{Deserialize, Serialize};

use super::{Extras, GpuRuntime};
use crate::rig_local;

/// The bytes that an errand read, or the code of the first call that failed.
pub type PeerReply = Result<Vec<u8>, u32>;

/// Has another process [run](Errand::run) an errand on the same GPU.
pub type Peer = Arc<dyn Fn(Errand) -> PeerReply + Send + Sync>;

/// Work on IPC handles, each of which is opened and closed again.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Errand {
    /// Asks whether `event` has been reached.
    Query { event: Vec<u8> },
    /// Makes a stream wait for `event`, if there is one. Then it reads as many bytes of `memory`
    /// as `bytes` has, and writes those in their place.
    Exchange {
        event: Option<Vec<u8>>,
        memory: Vec<u8>,
        bytes: Vec<u8>,
    },
}

impl Errand {
    /// Does it, on device 0.
    pub fn run(&self, hip: &dyn Hip, extras: &dyn Extras) -> PeerReply {
        let done = hip.set_device(0).and_then(|()| self.attempt(hip, extras));
        done.map_err(|error| error.0)
    }

    fn attempt(&self, hip: &dyn Hip, extras: &dyn Extras) -> Result<Vec<u8>, HipError> {
        match self {
            Self::Query { event } => {
                let event = extras.ipc_open_event(handle(event)?)?;
                let answer = extras.event_query(event);
                extras.event_destroy(event).and(answer).map(|()| Vec::new())
            }
            Self::Exchange {
                event,
                memory,
                bytes,
            } => {
                let open = |event: &Vec<u8>| extras.ipc_open_event(handle(event)?);
                let event = event.as_ref().map(open).transpose()?;
                let start = extras.ipc_open_memory(handle(memory)?)?;
                event.map_or(Ok(()), |event| extras.stream_wait(Stream::NULL, event))?;
                let mut old = vec![0; bytes.len()];
                let at = |bytes: *const u8| AnyPtr(bytes.expose_provenance() as u64);
                let (to, from) = (at(old.as_mut_ptr()), at(bytes.as_ptr()));
                // SAFETY: both vectors have this length, and outlive copies that are waited for.
                unsafe {
                    hip.memcpy(to, start.into(), bytes.len(), CopyKind::DeviceToHost)?;
                    hip.memcpy(start.into(), from, bytes.len(), CopyKind::HostToDevice)?;
                }
                event.map_or(Ok(()), |event| extras.event_destroy(event))?;
                extras.ipc_close_memory(start).map(|()| old)
            }
        }
    }
}

fn handle(bytes: &[u8]) -> Result<IpcHandle, HipError> {
    let bytes = bytes.try_into().map_err(|_| HipError::INVALID_VALUE)?;
    Ok(IpcHandle(bytes))
}

impl GpuRuntime<'_> {
    /// Has another process run `errand`, and waits for it.
    pub fn in_another_process(&self, errand: Errand) -> Result<Vec<u8>, HipError> {
        let on_a_second_rig = |errand: Errand| {
            let rig = Rig::new();
            rig.hip().configure(|runtime| *runtime = self.runtime());
            errand.run(&*rig.hip(), &*rig.hip())
        };
        match rig_local::get::<Peer>(self.rig) {
            Some(peer) => peer(errand),
            None => on_a_second_rig(errand),
        }
        .map_err(HipError)
    }
}
