//! Memsets and copies.

use std::ptr;

use ginproof_seams::hip::{Access, AnyPtr, CopyKind, HipError, Stream};

use super::state::State;
use super::support::require;
use super::{FakeHip, Memcpy, MemcpyAsync, Memset, MemsetAsync};
use crate::memory::ADDRESS;
use crate::show::name_of;
use crate::storage::{Extent, View};

/// One end of a copy.
enum End {
    /// Memory that the runtime knows.
    Known(View),
    /// Ordinary host memory.
    Pageable(*mut u8),
}

impl FakeHip {
    pub(super) fn on_memset(&self, call: Memset) -> Result<(), HipError> {
        self.on_memset_async(MemsetAsync {
            start: call.start,
            value: call.value,
            bytes: call.bytes,
            stream: Stream::NULL,
        })?;
        self.drain_default_stream();
        Ok(())
    }

    pub(super) fn on_memset_async(&self, call: MemsetAsync) -> Result<(), HipError> {
        let mut state = self.state.lock();
        let queue = self.queue_of(&state, call.stream)?;
        if call.bytes > 0 {
            let extent = self.extent_at(&state, call.start.0, call.bytes, Access::ReadWrite)?;
            let extent = extent.ok_or(HipError::INVALID_VALUE)?;
            state.streams.push(queue, move || extent.fill(call.value));
        }
        Ok(())
    }

    pub(super) fn on_memcpy(&self, call: Memcpy) -> Result<(), HipError> {
        self.on_memcpy_async(MemcpyAsync {
            to: call.to,
            from: call.from,
            bytes: call.bytes,
            kind: call.kind,
            stream: Stream::NULL,
        })?;
        self.drain_default_stream();
        Ok(())
    }

    pub(super) fn on_memcpy_async(&self, call: MemcpyAsync) -> Result<(), HipError> {
        let MemcpyAsync { bytes, kind, .. } = call;
        let mut state = self.state.lock();
        let queue = self.queue_of(&state, call.stream)?;
        if bytes == 0 {
            return Ok(());
        }
        let to_device = matches!(kind, CopyKind::HostToDevice | CopyKind::DeviceToDevice);
        let from_device = matches!(kind, CopyKind::DeviceToHost | CopyKind::DeviceToDevice);
        let to = self.end(&state, call.to, bytes, Access::ReadWrite, to_device)?;
        let from = self.end(&state, call.from, bytes, Access::Read, from_device)?;
        match (to, from) {
            (End::Known(to), End::Known(from)) => {
                state.streams.push(queue, move || to.write(&from.read()));
            }
            // Pageable memory is staged before the call returns, and arrives later.
            (End::Known(to), End::Pageable(from)) => {
                // SAFETY: the caller of the seam vouches for a range in host memory.
                let staged = unsafe { std::slice::from_raw_parts(from, bytes) }.to_vec();
                state.streams.push(queue, move || to.write(&staged));
            }
            // A copy to pageable memory is never asynchronous.
            (End::Pageable(to), from) => {
                state.streams.drain(queue);
                // SAFETY: as above; and a known end is a view of `bytes`.
                unsafe {
                    match from {
                        End::Known(from) => ptr::copy(from.read().as_ptr(), to, bytes),
                        End::Pageable(from) => ptr::copy(from, to, bytes),
                    }
                }
            }
        }
        Ok(())
    }

    fn drain_default_stream(&self) {
        self.state.lock().streams.drain((self.current_device(), 0));
    }

    fn end(
        &self,
        state: &State,
        AnyPtr(start): AnyPtr,
        bytes: usize,
        access: Access,
        said_to_be_on_device: bool,
    ) -> Result<End, HipError> {
        require(start != 0)?;
        match self.extent_at(state, start, bytes, access)? {
            Some(extent) => extent.view().map(End::Known).ok_or(HipError::OUT_OF_MEMORY),
            None if said_to_be_on_device => {
                let name = name_of(self.ledger(), start);
                Err(self.misuse(format!("{name} is not GPU memory")))
            }
            None => Ok(End::Pageable(ptr::with_exposed_provenance_mut(
                start as usize,
            ))),
        }
    }

    /// The bytes at `start`, or `None` if the runtime has never had that address.
    fn extent_at(
        &self,
        state: &State,
        start: u64,
        bytes: usize,
        access: Access,
    ) -> Result<Option<Extent>, HipError> {
        let name = || name_of(self.ledger(), start);
        if !state.mappings.allow(start, bytes, access) {
            return Err(self.misuse(format!("no device has {access:?} access to {}", name())));
        }
        if let Some(extent) = self.memory.extent(start, bytes) {
            return Ok(Some(extent));
        }
        // The runtime checks for running off the end, and nothing else.
        require(self.find(state, start).is_none())?;
        if !state.arena.contains(start) && !self.memory.is_freed(start) {
            return Ok(None);
        }
        if self.ledger().require_live(ADDRESS.id(start)) {
            self.misuse(format!("nothing is mapped at {}", name()));
        }
        Err(HipError::INVALID_VALUE)
    }
}
