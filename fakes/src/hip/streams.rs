//! The calls on streams. Their work is done only when a caller waits for it.

use ginproof_seams::hip::{HipError, Stream, StreamFlags};

use super::dispatcher::this_thread;
use super::names::STREAM;
use super::order::{Caller, Clock, Queue, Touch};
use super::state::State;
use super::support::new_handle;
use super::{
    DeviceSynchronize, FakeHip, StreamCreate, StreamCreateWithPriority, StreamDestroy, StreamQuery,
    StreamSynchronize,
};

/// `hipStreamPerThread`: a blocking stream that each thread has on each device.
pub const PER_THREAD: Stream = Stream(2);

/// What a stream was made with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamInfo {
    /// A number that no other stream of the device has.
    pub id: u64,
    /// Its device.
    pub device: i32,
    /// Whether it is ordered with the null stream.
    pub flags: StreamFlags,
    /// Within the device's range. No work competes here, so it changes nothing.
    pub priority: i32,
}

impl StreamInfo {
    pub(super) fn queue(self) -> Queue {
        Queue {
            device: self.device,
            id: self.id,
            is_blocking: self.flags == StreamFlags::Blocking,
        }
    }
}

impl FakeHip {
    /// How many operations are queued and not done.
    pub fn pending_work(&self) -> usize {
        self.order.timeline().queued()
    }

    /// Waits for all the work that is queued, on every device.
    pub fn settle(&self) {
        let everything = self.order.timeline().frontier_of(|_| true);
        self.order.wait(&everything);
    }

    /// Does all the work that is queued, as if time had passed. Later work may still race with it.
    pub fn catch_up(&self) {
        let everything = self.order.timeline().frontier_of(|_| true);
        self.order.catch_up(&everything);
    }

    /// A stream on the current device.
    pub fn add_stream(&self, flags: StreamFlags, priority: i32) -> Result<Stream, HipError> {
        let (mut state, device) = (self.state.lock(), self.current_device());
        let range = state.devices.get(device)?.priorities;
        let (id, priority) = (new_handle(), priority.max(range.greatest).min(range.least));
        let info = StreamInfo {
            id,
            device,
            flags,
            priority,
        };
        state.streams.insert(Stream(id), info);
        self.ledger().acquire(STREAM.id(id));
        Ok(Stream(id))
    }

    /// What `stream` was made with.
    pub fn stream_info(&self, stream: Stream) -> Result<StreamInfo, HipError> {
        self.info_of(&mut self.state.lock(), stream)
    }

    /// Makes the null stream of `device` wait for that of the current device, as `hipMemcpyPeer` does.
    pub fn hand_over_to(&self, device: i32) {
        self.link(Queue::null(self.current_device()), Queue::null(device));
    }

    pub(super) fn queue_of(&self, state: &mut State, stream: Stream) -> Result<Queue, HipError> {
        self.info_of(state, stream).map(StreamInfo::queue)
    }

    fn info_of(&self, state: &mut State, stream: Stream) -> Result<StreamInfo, HipError> {
        let id = match stream {
            Stream::NULL => 0,
            PER_THREAD => this_thread(),
            _ => {
                return state.streams.get(&stream).copied().ok_or_else(|| {
                    self.ledger().require_live(STREAM.id(stream.0));
                    HipError::CONTEXT_DESTROYED
                });
            }
        };
        Ok(StreamInfo {
            id,
            device: self.current_device(),
            flags: StreamFlags::Blocking,
            priority: 0,
        })
    }

    /// The caller must not hold the state's lock: a host function may block until another thread
    /// has made a call.
    pub(super) fn await_device(&self, device: i32) {
        let work = self.order.timeline().frontier_of(|it| it.device == device);
        self.order.wait(&work);
    }

    /// That includes the device's blocking streams.
    pub(super) fn await_null_stream(&self, device: i32) {
        self.order.wait(&self.awaited_with(Queue::null(device)));
    }

    /// Reports the work that the host has not waited for, on memory that it is taking away.
    pub(super) fn require_idle(&self, memory: Touch) {
        let races = (self.order.timeline()).races(Caller::current(), &[memory], |_| 0);
        races
            .into_iter()
            .for_each(|race| race.report(self.ledger()));
    }

    /// Waiting for a blocking stream doesn't wait for what the null stream was given later.
    fn awaited_with(&self, queue: Queue) -> Clock {
        let is_awaited =
            |other| other == queue || (queue.id == 0 && queue.implicitly_follows(other));
        self.order.timeline().frontier_of(is_awaited)
    }

    fn work_to_await(&self, stream: Stream) -> Result<Clock, HipError> {
        let state = &mut *self.state.lock();
        let queue = self.queue_of(state, stream)?;
        state.captures.forbid_on(queue)?;
        // HIP lets a thread wait for the null stream while another stream is capturing.
        if stream != Stream::NULL || state.captures.is_pretended {
            self.outside_capture(state)?;
        }
        Ok(self.awaited_with(queue))
    }

    pub(super) fn on_stream_create(&self, call: StreamCreate) -> Result<Stream, HipError> {
        self.add_stream(call.flags, 0)
    }

    pub(super) fn on_stream_create_with_priority(
        &self,
        call: StreamCreateWithPriority,
    ) -> Result<Stream, HipError> {
        self.add_stream(call.flags, call.priority)
    }

    pub(super) fn on_stream_query(&self, call: StreamQuery) -> Result<(), HipError> {
        let is_done = self.order.poll(&self.work_to_await(call.stream)?);
        is_done.then_some(()).ok_or(HipError::NOT_READY)
    }

    pub(super) fn on_stream_synchronize(&self, call: StreamSynchronize) -> Result<(), HipError> {
        self.order.wait(&self.work_to_await(call.stream)?);
        self.state.lock().release_pooled_memory();
        Ok(())
    }

    pub(super) fn on_device_synchronize(&self, _: DeviceSynchronize) -> Result<(), HipError> {
        {
            let state = &mut *self.state.lock();
            state
                .captures
                .forbid(|_| true, HipError::CAPTURE_UNSUPPORTED)?;
            self.outside_capture(state)?;
        }
        self.await_device(self.current_device());
        self.state.lock().release_pooled_memory();
        Ok(())
    }

    /// HIP's manual leaves open whether this waits for the stream's work, so it doesn't.
    pub(super) fn on_stream_destroy(&self, call: StreamDestroy) -> Result<(), HipError> {
        if [Stream::NULL, PER_THREAD].contains(&call.stream) {
            return Err(HipError::INVALID_HANDLE);
        }
        self.abandon_capture(call.stream);
        self.ledger().release(STREAM.id(call.stream.0));
        let removed = self.state.lock().streams.remove(&call.stream);
        removed.map(drop).ok_or(HipError::CONTEXT_DESTROYED)
    }

    /// A wait fails when the device has stopped, and a program has no other way to wait. So what it
    /// does next races with none of that work, which must not run into freed memory later.
    pub(super) fn wait_failed<C>(&self, _: C) {
        self.order.drain();
    }

    pub(super) fn stream_destroy_failed(&self, call: StreamDestroy) {
        // Nothing else would end the capture, and it would fail the rest of the clean-up.
        self.abandon_capture(call.stream);
        self.ledger().excuse(STREAM.id(call.stream.0));
    }
}
