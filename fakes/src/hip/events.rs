//! Events: points in a stream's work that the host or another stream can wait for.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::time::Instant;

use ginproof_seams::hip::{HipError, Stream};

use super::FakeHip;
use super::graphs::{Graph, Node};
use super::names::EVENT;
use super::order::{Action, Caller, Clock, Queue, Work};
use super::state::State;
use super::support::{new_handle, require};
use crate::storage::{Physical, View};

/// A `hipEvent_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Event(pub u64);

impl Event {
    /// A queue on no device, for what it tells other processes and waits for in them.
    fn queue(self) -> Queue {
        Queue {
            device: -1,
            id: self.0,
            is_blocking: false,
        }
    }
}

const BLOCKING_SYNC: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// At most one of these three may be given.
const FENCES: u32 = 0xE000_0000;

pub(super) struct EventState {
    pub device: i32,
    flags: u32,
    recorded: Recorded,
    /// Two counts that other processes see: how often it was recorded, and how often reached.
    pub shared: Option<(Arc<Physical>, View)>,
    /// Which of the shared records is `recorded`. We know what that one follows.
    own_record: u64,
}

enum Recorded {
    Never,
    /// With the time of the call. Work takes no time here.
    After(Clock, Instant),
    InCapture(Graph, Vec<Node>),
}

impl EventState {
    pub fn is_interprocess(&self) -> bool {
        self.flags & INTERPROCESS != 0
    }

    /// Counts a record, and returns the work that tells other processes when it is reached.
    fn share_record(&mut self) -> Option<Work> {
        let counts = self.shared.as_ref()?.1.clone();
        let number = counts.u64s()[0].fetch_add(1, AcqRel) + 1;
        self.own_record = number;
        let reach = move || _ = counts.u64s()[1].fetch_max(number, Release);
        Some(Work::inline(reach).signalling_host())
    }

    /// The wait for the newest record, if that is another process's and has not been reached.
    fn foreign_record(&self) -> Option<Work> {
        let counts = self.shared.as_ref()?.1.clone();
        let recorded = counts.u64s()[0].load(Acquire);
        let is_reached = move || counts.u64s()[1].load(Acquire) >= recorded;
        (recorded != self.own_record && !is_reached())
            .then(|| Work::new(Action::Until(Box::new(is_reached))))
    }
}

impl FakeHip {
    /// `hipEventCreateWithFlags`.
    pub fn create_event(&self, flags: u32) -> Result<Event, HipError> {
        require(flags & !(BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS | FENCES) == 0)?;
        require((flags & FENCES).count_ones() <= 1)?;
        require(flags & (INTERPROCESS | DISABLE_TIMING) != INTERPROCESS)?;
        let event = Event(new_handle());
        let new = EventState {
            device: self.current_device(),
            flags,
            recorded: Recorded::Never,
            shared: None,
            own_record: 0,
        };
        self.state.lock().events.insert(event, new);
        self.ledger().acquire(EVENT.id(event.0));
        Ok(event)
    }

    /// `hipEventDestroy`. What already waits for it still does.
    pub fn destroy_event(&self, event: Event) -> Result<(), HipError> {
        if event.0 == 0 {
            return Err(HipError::INVALID_HANDLE);
        }
        self.ledger().release(EVENT.id(event.0));
        let removed = self.state.lock().events.remove(&event);
        removed.map(drop).ok_or(HipError::CONTEXT_DESTROYED)
    }

    /// `hipEventRecord`.
    pub fn record_event(&self, event: Event, stream: Stream) -> Result<(), HipError> {
        let state = &mut *self.state.lock();
        self.event(state, event)?;
        let queue = self.queue_of(state, stream)?;
        state.captures.has(queue)?;
        let Some((graph, capture)) = state.captures.of(queue) else {
            return self.record(state, event, queue);
        };
        let recorded = Recorded::InCapture(graph, capture.streams[&queue].clone());
        self.event(state, event).map(|it| it.recorded = recorded)
    }

    /// `hipStreamWaitEvent`. An event from a capture makes the stream join that capture.
    pub fn stream_wait_event(&self, stream: Stream, event: Event) -> Result<(), HipError> {
        let state = &mut *self.state.lock();
        self.event(state, event)?;
        let queue = self
            .queue_of(state, stream)
            .map_err(|_| HipError::INVALID_HANDLE)?;
        state.captures.has(queue)?;
        let own = state.captures.of(queue).map(|(graph, _)| graph);
        match &state.events[&event].recorded {
            Recorded::InCapture(graph, nodes) if state.captures.active.contains_key(graph) => {
                if stream == Stream::NULL {
                    return Err(HipError::INVALID_HANDLE);
                }
                if own.is_some_and(|own| own != *graph) {
                    return Err(HipError::CAPTURE_MERGE);
                }
                let capture = state.captures.active.get_mut(graph);
                capture
                    .into_iter()
                    .for_each(|it| it.follow(queue, nodes, false));
                Ok(())
            }
            // HIP makes the stream itself wait, and not the graph.
            Recorded::After(..) if own.is_some() && self.is_cuda() => {
                let captures = &mut state.captures;
                captures.forbid(
                    |it| it.streams.contains_key(&queue),
                    HipError::CAPTURE_ISOLATION,
                )
            }
            _ => self.await_event(state, event, queue),
        }
    }

    /// `hipEventQuery`.
    pub fn query_event(&self, event: Event) -> Result<(), HipError> {
        let is_done = self.order.poll(&self.work_before(event)?);
        is_done.then_some(()).ok_or(HipError::NOT_READY)
    }

    /// `hipEventSynchronize`.
    pub fn synchronize_event(&self, event: Event) -> Result<(), HipError> {
        self.order.wait(&self.work_before(event)?);
        self.state.lock().release_pooled_memory();
        Ok(())
    }

    /// `hipEventElapsedTime`: the milliseconds between the calls that recorded them.
    pub fn elapsed_time(&self, start: Event, stop: Event) -> Result<f32, HipError> {
        let timed = |event| {
            let state = &mut *self.state.lock();
            let event = self.event(state, event)?;
            match &event.recorded {
                Recorded::After(clock, time) if event.flags & DISABLE_TIMING == 0 => {
                    Ok((event.device, clock.clone(), *time))
                }
                _ => Err(HipError::INVALID_HANDLE),
            }
        };
        let ((device, mut work, start), (other_device, more, stop)) = (timed(start)?, timed(stop)?);
        work.join(&more);
        if device != other_device {
            return Err(HipError::INVALID_HANDLE);
        }
        // One of the two is 0.
        let seconds = (stop - start).as_secs_f32() - (start - stop).as_secs_f32();
        self.order
            .poll(&work)
            .then_some(seconds * 1000.0)
            .ok_or(HipError::NOT_READY)
    }

    pub(super) fn event<'a>(
        &self,
        state: &'a mut State,
        event: Event,
    ) -> Result<&'a mut EventState, HipError> {
        state.events.get_mut(&event).ok_or_else(|| {
            if event.0 != 0 {
                self.ledger().require_live(EVENT.id(event.0));
            }
            HipError::INVALID_HANDLE
        })
    }

    pub(super) fn record(
        &self,
        state: &mut State,
        event: Event,
        queue: Queue,
    ) -> Result<(), HipError> {
        let event = self.event(state, event)?;
        if event.device != queue.device {
            return Err(HipError::INVALID_HANDLE);
        }
        if let Some(reach) = event.share_record() {
            self.push(queue, Caller::current(), reach);
        }
        let mut timeline = self.order.timeline();
        timeline.follow_implicitly(queue);
        event.recorded = Recorded::After(timeline.frontier(queue), Instant::now());
        Ok(())
    }

    /// Tells other processes of a record that was made before the event had a handle.
    pub(super) fn share_earlier_record(&self, handle: Event, event: &mut EventState) {
        if let Recorded::After(clock, _) = &event.recorded {
            self.order.timeline().follow(handle.queue(), clock);
            if let Some(reach) = event.share_record() {
                self.push(handle.queue(), Caller::current(), reach);
            }
        }
    }

    pub(super) fn await_event(
        &self,
        state: &mut State,
        event: Event,
        queue: Queue,
    ) -> Result<(), HipError> {
        let event = self.event(state, event)?;
        self.order.timeline().follow_implicitly(queue);
        if let Recorded::After(clock, _) = &event.recorded {
            self.order.timeline().follow(queue, clock);
        }
        if let Some(wait) = event.foreign_record() {
            self.push(queue, Caller::current(), wait);
        }
        Ok(())
    }

    /// What the host waits for when it waits for `event`.
    fn work_before(&self, handle: Event) -> Result<Clock, HipError> {
        let state = &mut *self.state.lock();
        let event = self.event(state, handle)?;
        let mut clock = match &event.recorded {
            Recorded::Never => Clock::default(),
            Recorded::After(clock, _) => clock.clone(),
            &Recorded::InCapture(graph, _) => {
                let capture = state.captures.active.get_mut(&graph);
                let spoilt = capture.map(|capture| capture.is_valid = false);
                return spoilt.map_or(Ok(Clock::default()), |()| Err(HipError::CAPTURED_EVENT));
            }
        };
        if let Some(wait) = event.foreign_record() {
            self.push(handle.queue(), Caller::current(), wait);
        }
        clock.join(&self.order.timeline().frontier(handle.queue()));
        Ok(clock)
    }
}
