//! The calls on streams. Their work is done only when a caller waits for it.

use ginproof_seams::hip::{CaptureMode, HipError, Stream, StreamFlags};

use super::names::STREAM;
use super::state::{Queue, State};
use super::support::new_handle;
use super::{
    DeviceSynchronize, FakeHip, StreamCreate, StreamCreateWithPriority, StreamDestroy, StreamQuery,
    StreamSynchronize,
};

impl FakeHip {
    /// How many memsets and copies nobody has waited for yet.
    pub fn pending_work(&self) -> usize {
        let waiting = &self.state.lock().streams.waiting;
        waiting.values().map(Vec::len).sum()
    }

    /// Does all the work that is queued, as if enough time had passed.
    pub fn settle(&self) {
        let waiting = std::mem::take(&mut self.state.lock().streams.waiting);
        waiting.into_values().flatten().for_each(|work| work());
    }

    /// Says whether the application is capturing a graph. While it is, calls that allocate,
    /// free or wait fail, unless the thread's capture mode is relaxed.
    pub fn set_capturing(&self, capturing: bool) {
        self.state.lock().streams.capturing = capturing;
    }

    pub(super) fn outside_capture(&self, state: &State) -> Result<(), HipError> {
        if state.streams.capturing && self.capture_mode() != CaptureMode::Relaxed {
            return Err(HipError::CAPTURE_UNSUPPORTED);
        }
        Ok(())
    }

    pub(super) fn queue_of(&self, state: &State, stream: Stream) -> Result<Queue, HipError> {
        if stream == Stream::NULL {
            return Ok((self.current_device(), 0));
        }
        self.ledger().require_live(STREAM.id(stream.0));
        let queue = state.streams.live.get(&stream);
        queue.copied().ok_or(HipError::CONTEXT_DESTROYED)
    }

    pub(super) fn on_stream_create(&self, call: StreamCreate) -> Result<Stream, HipError> {
        let (mut state, device) = (self.state.lock(), self.current_device());
        state.devices.get(device)?;
        let stream = Stream(new_handle());
        let queue = match call.flags {
            StreamFlags::Blocking => (device, 0),
            StreamFlags::NonBlocking => (device, stream.0),
        };
        state.streams.live.insert(stream, queue);
        self.ledger().acquire(STREAM.id(stream.0));
        Ok(stream)
    }

    /// No work competes here, so the priority shows only in the journal.
    pub(super) fn on_stream_create_with_priority(
        &self,
        call: StreamCreateWithPriority,
    ) -> Result<Stream, HipError> {
        self.on_stream_create(StreamCreate { flags: call.flags })
    }

    /// Queued work is reported as not ready once, and is done by the next query. So a polling
    /// loop repeats at least once, and still ends.
    pub(super) fn on_stream_query(&self, call: StreamQuery) -> Result<(), HipError> {
        let mut state = self.state.lock();
        let queue = self.queue_of(&state, call.stream)?;
        if state.streams.drain(queue) {
            return Err(HipError::NOT_READY);
        }
        Ok(())
    }

    pub(super) fn on_stream_synchronize(&self, call: StreamSynchronize) -> Result<(), HipError> {
        let mut state = self.state.lock();
        self.outside_capture(&state)?;
        let queue = self.queue_of(&state, call.stream)?;
        state.streams.drain(queue);
        Ok(())
    }

    pub(super) fn on_device_synchronize(&self, _: DeviceSynchronize) -> Result<(), HipError> {
        let (mut state, device) = (self.state.lock(), self.current_device());
        state.devices.get(device)?;
        self.outside_capture(&state)?;
        state.streams.drain_device(device);
        Ok(())
    }

    pub(super) fn on_stream_destroy(&self, call: StreamDestroy) -> Result<(), HipError> {
        if call.stream == Stream::NULL {
            return Err(HipError::INVALID_HANDLE);
        }
        self.ledger().release(STREAM.id(call.stream.0));
        let queue = self.state.lock().streams.live.remove(&call.stream);
        queue.map(drop).ok_or(HipError::CONTEXT_DESTROYED)
    }
}
