//! Stream capture: work that is given to a capturing stream becomes the nodes of a graph.

use std::collections::BTreeMap;

use ginproof_seams::hip::{CaptureMode, HipError, Stream};

use super::dispatcher::this_thread;
use super::graphs::{Graph, Node};
use super::order::Queue;
use super::state::{Capture, State};
use super::support::require;
use super::{Command, FakeHip, PER_THREAD};

/// What a capturing stream is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CaptureInfo {
    /// The graph so far.
    pub graph: Graph,
    /// Whether no forbidden call has spoilt it.
    pub is_valid: bool,
    /// The nodes that the stream's next one will follow.
    pub dependencies: Vec<Node>,
}

impl FakeHip {
    /// Says whether the application is capturing a graph. While it is, calls that allocate,
    /// free or wait fail, unless the thread's capture mode is relaxed.
    pub fn set_capturing(&self, capturing: bool) {
        self.state.lock().captures.is_pretended = capturing;
    }

    /// `hipStreamBeginCapture`.
    pub fn begin_capture(&self, stream: Stream, mode: CaptureMode) -> Result<(), HipError> {
        let state = &mut *self.state.lock();
        let origin = self.queue_of(state, stream)?;
        if stream == Stream::NULL {
            return Err(HipError::CAPTURE_UNSUPPORTED);
        }
        if state.captures.of(origin).is_some() {
            return Err(HipError::ILLEGAL_STATE);
        }
        let capture = Capture {
            origin,
            mode,
            thread: this_thread(),
            is_valid: true,
            streams: BTreeMap::from([(origin, Vec::new())]),
        };
        let graph = self.add_graph(state);
        state.captures.active.insert(graph, capture);
        Ok(())
    }

    /// `hipStreamEndCapture`. A capture that was spoilt or not joined ends too, with no graph.
    pub fn end_capture(&self, stream: Stream) -> Result<Graph, HipError> {
        let (graph, outcome) = {
            let state = &mut *self.state.lock();
            let queue = self.queue_of(state, stream)?;
            let (graph, capture) = state.captures.of(queue).ok_or(HipError::ILLEGAL_STATE)?;
            if capture.origin != queue {
                return Err(HipError::CAPTURE_UNMATCHED);
            }
            if capture.mode != CaptureMode::Relaxed && capture.thread != this_thread() {
                return Err(HipError::CAPTURE_WRONG_THREAD);
            }
            let joined = state.graphs[&graph].ancestors(&capture.streams[&queue]);
            let mut tails = capture.streams.values().flatten();
            let outcome = match (capture.is_valid, tails.all(|node| joined.contains(node))) {
                (false, _) => Err(HipError::CAPTURE_INVALIDATED),
                (true, false) => Err(HipError::CAPTURE_UNJOINED),
                (true, true) => Ok(graph),
            };
            state.captures.active.remove(&graph);
            (graph, outcome)
        };
        outcome.inspect_err(|_| _ = self.destroy_graph(graph))
    }

    /// Takes `stream` out of its capture. If it began that, the capture ends with no graph.
    pub fn abandon_capture(&self, stream: Stream) {
        let ended = {
            let state = &mut *self.state.lock();
            let is_known = stream == PER_THREAD || state.streams.contains_key(&stream);
            let queue = is_known
                .then(|| self.queue_of(state, stream).ok())
                .flatten();
            let Some((queue, (graph, capture))) =
                queue.and_then(|it| Some((it, state.captures.of(it)?)))
            else {
                return;
            };
            capture.streams.remove(&queue);
            (capture.origin == queue).then(|| state.captures.active.remove(&graph).map(|_| graph))
        };
        ended
            .flatten()
            .inspect(|&graph| _ = self.destroy_graph(graph));
    }

    /// `hipStreamGetCaptureInfo`: `None` if the stream is not capturing.
    pub fn capture_info(&self, stream: Stream) -> Result<Option<CaptureInfo>, HipError> {
        let state = &mut *self.state.lock();
        let queue = self.queue_of(state, stream)?;
        if stream == Stream::NULL && state.captures.active.values().any(|it| it.holds_up(queue)) {
            return Err(HipError::CAPTURE_IMPLICIT);
        }
        Ok(state
            .captures
            .of(queue)
            .map(|(graph, capture)| CaptureInfo {
                graph,
                is_valid: capture.is_valid,
                dependencies: capture.streams[&queue].clone(),
            }))
    }

    /// `hipStreamUpdateCaptureDependencies`: adds `nodes` to the stream's, or `replaces` those.
    pub fn set_capture_dependencies(
        &self,
        stream: Stream,
        nodes: &[Node],
        replaces: bool,
    ) -> Result<(), HipError> {
        let state = &mut *self.state.lock();
        let queue = self.queue_of(state, stream)?;
        let (graph, capture) = state.captures.of(queue).ok_or(HipError::ILLEGAL_STATE)?;
        require(state.graphs[&graph].has(nodes))?;
        capture.follow(queue, nodes, replaces);
        Ok(())
    }

    /// Fails if a capture forbids this thread to allocate, free or wait, which spoils it.
    pub fn require_no_capture(&self) -> Result<(), HipError> {
        self.outside_capture(&mut self.state.lock())
    }

    pub(super) fn outside_capture(&self, state: &mut State) -> Result<(), HipError> {
        let captures = &mut state.captures;
        if captures.active.is_empty() && !captures.is_pretended {
            return Ok(());
        }
        let own_mode = self.capture_mode();
        if own_mode == CaptureMode::Relaxed {
            return Ok(());
        }
        let forbids = |capture: &Capture| match capture.mode {
            CaptureMode::Global if own_mode == CaptureMode::Global => true,
            mode => mode != CaptureMode::Relaxed && capture.thread == this_thread(),
        };
        captures.forbid(forbids, HipError::CAPTURE_UNSUPPORTED)?;
        match captures.is_pretended {
            true => Err(HipError::CAPTURE_UNSUPPORTED),
            false => Ok(()),
        }
    }

    /// Adds `command` to the graph that `queue` is capturing.
    pub(super) fn capture(
        &self,
        state: &mut State,
        queue: Queue,
        command: Command,
    ) -> Result<(), HipError> {
        let (graph, capture) = state.captures.of(queue).ok_or(HipError::ILLEGAL_STATE)?;
        let nodes = state
            .graphs
            .get_mut(&graph)
            .ok_or(HipError::ILLEGAL_STATE)?;
        let node = nodes.add(&capture.streams[&queue], command)?;
        capture.follow(queue, &[node], true);
        Ok(())
    }
}

impl Capture {
    /// Makes the next node of `queue` follow `nodes`. The queue joins the capture if it has not.
    pub(super) fn follow(&mut self, queue: Queue, nodes: &[Node], replaces: bool) {
        let tail = self.streams.entry(queue).or_default();
        if replaces {
            tail.clear();
        }
        tail.extend(nodes);
        tail.sort_unstable();
        tail.dedup();
    }
}
