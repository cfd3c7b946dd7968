//! What a stream can be told to do, and the way from a call to a queue.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ginproof_seams::hip::{CopyKind, HipError, Stream};

use super::copies::{Rows, Size};
use super::events::Event;
use super::graph_memory::GraphBlock;
use super::graphs::Executable;
use super::order::{Action, Caller, Queue, Verb, Work};
use super::state::State;
use super::{FakeHip, PER_THREAD};
use crate::{Finding, FindingKind};

/// The program's own code, which the runtime calls.
pub type Callback = Arc<dyn Fn() + Send + Sync>;

/// One piece of work for a stream or a graph.
#[derive(Clone)]
#[allow(missing_docs, reason = "the fields are the arguments of HIP's calls")]
pub enum Command {
    /// Only takes its turn.
    Nothing,
    /// A copy.
    Copy {
        to: Rows,
        from: Rows,
        size: Size,
        kind: CopyKind,
    },
    /// A memset, which repeats the first `width` bytes of `value`.
    Fill {
        to: Rows,
        size: Size,
        value: u32,
        width: usize,
    },
    /// A host function.
    Host(Callback),
    /// A kernel, with the code that stands in for it, if there is any.
    Kernel(Option<Callback>),
    /// Stores the first `width` bytes of `value`.
    WriteValue { at: u64, width: usize, value: u64 },
    /// Holds up the stream until `test` accepts the `width` bytes there.
    WaitValue {
        at: u64,
        width: usize,
        test: Arc<dyn Fn(u64) -> bool + Send + Sync>,
    },
    /// Records an event.
    Record(Event),
    /// Waits for an event.
    Wait(Event),
    /// Runs a graph.
    Graph(Executable),
    /// A `hipMallocAsync` that was captured.
    Allocate(GraphBlock),
    /// A `hipFreeAsync` that was captured.
    Free(GraphBlock),
}

/// Which of HIP's functions gives a command. Neither says whether it is done on return: that
/// depends on the memory too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// One with `Async` in its name, or a launch.
    Async,
    /// Such as `hipMemcpy`.
    Blocking,
}

/// A command whose arguments have been checked.
pub(super) struct Prepared {
    pub work: Work,
    /// Whether the call returns only when the work is done.
    pub is_awaited: bool,
    /// The device whose null stream does the work, if it is given to another device.
    pub owner: Option<i32>,
}

impl From<Work> for Prepared {
    fn from(work: Work) -> Self {
        Self {
            work,
            is_awaited: false,
            owner: None,
        }
    }
}

impl FakeHip {
    /// Queues `command`, or adds it to the graph that `stream` is capturing.
    ///
    /// # Safety
    ///
    /// Host memory that it names must be valid for the access whenever the work runs, and no Rust
    /// reference to it may be live then.
    pub unsafe fn submit(
        &self,
        stream: Stream,
        command: Command,
        manner: Manner,
    ) -> Result<(), HipError> {
        let goal = {
            let state = &mut *self.state.lock();
            let is_default = stream == Stream::NULL || stream == PER_THREAD;
            let queue = self.queue_of(state, stream)?;
            if manner == Manner::Blocking && is_default && !self.is_cuda() {
                state
                    .captures
                    .forbid(|_| true, HipError::CAPTURE_IMPLICIT)?;
            }
            if state.captures.has(queue)? {
                self.check(state, queue, &command)?;
                return self.capture(state, queue, command);
            }
            let is_awaited = self.issue(state, queue, &command, Some(manner), Caller::current())?;
            is_awaited.then(|| self.order.timeline().frontier(queue))
        };
        goal.inspect(|goal| self.order.wait(goal));
        Ok(())
    }

    /// Refuses a command that a graph could not run, before it is put in one.
    pub(super) fn check(
        &self,
        state: &State,
        queue: Queue,
        command: &Command,
    ) -> Result<(), HipError> {
        self.prepare(state, queue, command, None).map(drop)
    }

    /// Queues `command`, and says whether the call must wait for it. One from a graph has no `manner`.
    pub(super) fn issue(
        &self,
        state: &mut State,
        queue: Queue,
        command: &Command,
        manner: Option<Manner>,
        caller: Caller,
    ) -> Result<bool, HipError> {
        match command {
            Command::Record(event) => return self.record(state, *event, queue).map(|()| false),
            Command::Wait(event) => return self.await_event(state, *event, queue).map(|()| false),
            Command::Graph(graph) => return self.run_graph(state, graph, queue).map(|()| false),
            Command::Allocate(block) => _ = self.set_allocated(state, block.start(), true),
            Command::Kernel(None) => state.empty_launches += 1,
            _ => {}
        }
        let Some(prepared) = self.prepare(state, queue, command, manner)? else {
            return Ok(false);
        };
        match command {
            Command::Free(block) => _ = self.set_allocated(state, block.start(), false),
            _ => self.require_allocated(state, &prepared.work.touches),
        }
        match prepared.owner.filter(|&owner| owner != queue.device) {
            None => self.push(queue, caller, prepared.work),
            Some(owner) => {
                self.link(queue, Queue::null(owner));
                self.push(Queue::null(owner), caller, prepared.work);
                self.link(Queue::null(owner), queue);
            }
        }
        Ok(prepared.is_awaited)
    }

    pub(super) fn push(&self, queue: Queue, caller: Caller, work: Work) {
        let races = self.order.push(queue, caller, work);
        races
            .into_iter()
            .for_each(|race| race.report(self.ledger()));
    }

    /// Makes the later work of `second` wait for all that `first` has been given.
    pub(super) fn link(&self, first: Queue, second: Queue) {
        let mut timeline = self.order.timeline();
        timeline.follow_implicitly(first);
        let clock = timeline.frontier(first);
        timeline.follow(second, &clock);
    }

    /// Nobody joins the thread that runs `code`, and its stream would never go on.
    fn reporting_a_panic(&self, code: Callback) -> impl FnOnce() + use<> {
        let world = self.world.world.clone();
        move || {
            if catch_unwind(AssertUnwindSafe(|| code())).is_err() {
                let what = "a host function or a stand-in panicked";
                (world.ledger()).report(Finding::new(FindingKind::Failure, what));
            }
        }
    }

    /// `None` if there is nothing to queue.
    fn prepare(
        &self,
        state: &State,
        queue: Queue,
        command: &Command,
        manner: Option<Manner>,
    ) -> Result<Option<Prepared>, HipError> {
        let device = queue.device;
        Ok(Some(match command.clone() {
            Command::Copy { size, .. } | Command::Fill { size, .. } if size.is_empty() => {
                return Ok(None);
            }
            Command::Copy {
                to,
                from,
                size,
                kind,
            } => self.prepare_copy(state, device, [to, from], size, kind, manner)?,
            Command::Fill {
                to,
                size,
                value,
                width,
            } => {
                let pattern = value.to_le_bytes()[..width].to_vec();
                self.prepare_fill(state, device, to, size, pattern, manner)?
            }
            Command::Host(function) => {
                let action = Action::Threaded(Box::new(self.reporting_a_panic(function)));
                Work::new(action).signalling_host().into()
            }
            Command::Kernel(Some(stand_in)) => {
                let memory = self.device_memory(state);
                let stand_in = self.reporting_a_panic(stand_in);
                let job = move || memory.in_reach(stand_in);
                Work::new(Action::Threaded(Box::new(job))).into()
            }
            Command::WriteValue { at, width, value } => {
                let word = self.word(state, device, at, width)?;
                let store = move || word.write(0, &value.to_le_bytes()[..width]);
                Work::inline(store).signalling_host().into()
            }
            Command::WaitValue { at, width, test } => {
                let word = self.word(state, device, at, width)?;
                let is_met = move || {
                    let mut bytes = [0; 8];
                    bytes[..width].copy_from_slice(&word.read(0, width));
                    test(u64::from_le_bytes(bytes))
                };
                Work::new(Action::Until(Box::new(is_met))).into()
            }
            Command::Allocate(block) => {
                self.pool_work(state, block.start(), Verb::Allocated).into()
            }
            Command::Free(block) => self.pool_work(state, block.start(), Verb::Freed).into(),
            _ => Work::inline(|| ()).into(),
        }))
    }
}
