//! The steps that a worker takes its ranks through.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::call::{CollectiveCall, GUARD, Position};
use super::contents::Contents;
use super::matrix::MatrixCase;
use super::subject::{LocalRanks, Result};
use super::{Options, Processes};
use ginproof_harness::ranks::{CallGuard, Worker};

/// The least time between two heartbeats.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(20);

/// A step of the life cycle, in order. A report names it in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Loads the subject, and makes the communicators.
    Init,
    /// Allocates buffers for all counts of one type and placement.
    Allocate,
    /// Makes them windows.
    Register,
    /// Captures the call, in a graph case.
    Record,
    /// Writes the inputs, the poison and the guards.
    Fill,
    /// Makes or replays the call, and waits for it.
    Execute,
    /// Compares the buffers with what they should be.
    Validate,
    Deregister,
    Free,
    Destroy,
    /// Tells the parent that all is done.
    Stop,
}

/// See [`Options::hook`].
pub type Hook = Rc<dyn Fn(&HookPoint)>;

/// A rank that is about to take a step.
pub struct HookPoint<'a> {
    pub step: Step,
    pub rank: u32,
    pub case: &'a str,
    output: Option<(&'a dyn LocalRanks, usize, Position)>,
}

impl HookPoint<'_> {
    /// Reads bytes of the rank's buffer, from `at` bytes after the start of its output.
    ///
    /// # Panics
    ///
    /// Unless the step is [`Step::Execute`] or [`Step::Validate`], and the bytes are there.
    pub fn read(&self, at: isize, bytes: usize) -> Vec<u8> {
        let (ranks, local, place) = self.locate(at);
        ranks
            .read(local, place, bytes)
            .expect("the bytes are there")
    }

    /// Overwrites bytes, on the terms of [`HookPoint::read`].
    pub fn write(&self, at: isize, bytes: &[u8]) {
        let (ranks, local, place) = self.locate(at);
        ranks
            .write(local, place, bytes)
            .expect("the bytes are there");
    }

    fn locate(&self, at: isize) -> (&dyn LocalRanks, usize, Position) {
        let (ranks, local, mut place) = self.output.expect("this step has an output");
        place.offset = place.offset.strict_add_signed(at);
        (ranks, local, place)
    }
}

/// A worker's ranks, and its connection to the watchdog.
pub struct WorkerState<'a> {
    pub worker: &'a Worker,
    pub ranks: u32,
    pub local: Range<u32>,
    step_guard: Cell<Option<CallGuard<'a>>>,
    last_heartbeat: Cell<Instant>,
}

impl WorkerState<'_> {
    /// Notes the step for a report. A loop that waits for a peer notes it on each round, so
    /// that a hang is blamed on the rank that stands still.
    pub fn enter_step(&self, step: &str) {
        drop(self.step_guard.take());
        self.step_guard.set(Some(self.worker.tracker().enter(step)));
    }

    /// Tells the watchdog of progress.
    pub fn heartbeat(&self) {
        if self.last_heartbeat.get().elapsed() >= HEARTBEAT_INTERVAL {
            self.worker.heartbeat();
            self.last_heartbeat.set(Instant::now());
        }
    }

    /// Lets others have the processor, for there may be more ranks than cores.
    pub fn pause(&self) {
        std::thread::sleep(Duration::from_micros(50));
    }
}

/// Cases of one collective and one flag, which one set of workers can run.
pub struct Batch<'a> {
    pub options: &'a Options,
    pub ranks: u32,
    pub processes: Processes,
    pub cases: &'a [MatrixCase],
}

impl Batch<'_> {
    /// Reports each case once it is over, with any teardown that follows it.
    pub fn run(&self, worker: &Worker) -> Result {
        let (first, last) = (&self.cases[0], &self.cases[self.cases.len() - 1]);
        set_environment(first.flag);
        // Never dropped, so that the tracker still names the last step when this has returned.
        let state = &*ManuallyDrop::new(WorkerState {
            worker,
            ranks: self.ranks,
            local: match self.processes {
                Processes::Single => 0..self.ranks,
                Processes::Multi => worker.rank()..worker.rank() + 1,
            },
            step_guard: Cell::new(None),
            last_heartbeat: Cell::new(Instant::now()),
        });
        self.enter(state, Step::Init, first, None);
        // After a failure a teardown might hang or crash, and hide the cause.
        let mut ranks = ManuallyDrop::new(self.options.subject.start(state, first.flag)?);
        let ranks = &mut **ranks;
        let shares_buffers =
            |a: &MatrixCase, b: &MatrixCase| (a.dtype, a.in_place) == (b.dtype, b.in_place);
        for group in self.cases.chunk_by(shares_buffers) {
            self.acquire(state, ranks, &group[0])?;
            for (index, case) in group.iter().enumerate() {
                for call in self.calls(ranks, case) {
                    self.run_call(state, ranks, &call)?;
                }
                if index + 1 == group.len() {
                    self.enter(state, Step::Deregister, case, None);
                    ranks.deregister()?;
                    self.enter(state, Step::Free, case, None);
                    ranks.free()?;
                }
                if std::ptr::eq(case, last) {
                    self.enter(state, Step::Destroy, case, None);
                    ranks.destroy()?;
                }
                worker.report(&());
                worker.barrier();
            }
        }
        self.enter(state, Step::Stop, last, None);
        Ok(())
    }

    /// One call, or one for each family of an FP8 type.
    fn calls(&self, ranks: &dyn LocalRanks, case: &MatrixCase) -> Vec<CollectiveCall> {
        let most = if case.dtype.is_fp8() { 2 } else { 1 };
        let call = |&family| CollectiveCall {
            case: *case,
            ranks: self.ranks,
            family,
            wants_scratch: ranks.wants_scratch(),
        };
        ranks.families().iter().take(most).map(call).collect()
    }

    fn acquire(
        &self,
        state: &WorkerState,
        ranks: &mut dyn LocalRanks,
        largest: &MatrixCase,
    ) -> Result {
        let buffers = self.calls(ranks, largest)[0].buffers();
        let size = |&(_, bytes): &(_, usize)| (bytes + 2 * GUARD).next_multiple_of(GUARD);
        self.enter(state, Step::Allocate, largest, None);
        ranks.allocate(&buffers.iter().map(size).collect::<Vec<_>>())?;
        self.enter(state, Step::Register, largest, None);
        ranks.register()
    }

    fn run_call(
        &self,
        state: &WorkerState,
        ranks: &mut dyn LocalRanks,
        call: &CollectiveCall,
    ) -> Result {
        let case = &call.case;
        if case.graph {
            // Before the fill, so that a call which ran at once leaves no result.
            self.enter(state, Step::Record, case, None);
            ranks.record(call)?;
        }
        self.enter(state, Step::Fill, case, None);
        let mut contents = Vec::new();
        for (local, rank) in state.local.clone().enumerate() {
            contents.push(Contents::new(*call, rank));
            contents[local].fill(|at, bytes| {
                ranks
                    .write(local, at, bytes)
                    .inspect(|()| state.heartbeat())
            })?;
        }
        state.worker.barrier();

        self.enter(state, Step::Execute, case, Some((ranks, call)));
        ranks.execute(call)?;
        // No barrier comes first: it would give late data the time to arrive.
        self.enter(state, Step::Validate, case, Some((ranks, call)));
        for (local, expected) in contents.iter().enumerate() {
            expected.validate(|at, bytes| {
                ranks.read(local, at, bytes).inspect(|_| state.heartbeat())
            })?;
        }
        state
            .worker
            .barrier_while(|| ranks.serve().inspect(|()| state.pause()))
    }

    fn enter(
        &self,
        state: &WorkerState,
        step: Step,
        case: &MatrixCase,
        live: Option<(&dyn LocalRanks, &CollectiveCall)>,
    ) {
        state.enter_step(&format!("{step:?}").to_lowercase());
        state.heartbeat();
        let Some(hook) = &self.options.hook else {
            return;
        };
        for (local, rank) in state.local.clone().enumerate() {
            hook(&HookPoint {
                step,
                rank,
                case: &case.to_string(),
                output: live.map(|(ranks, call)| (ranks, local, call.output(rank))),
            });
        }
    }
}

fn set_environment(flag: bool) {
    let flag = if flag { "1" } else { "0" };
    for (name, value) in [
        ("NCCL_SINGLE_PROC_MEM_REG_ENABLE", flag),
        ("NCCL_CUMEM_ENABLE", "1"),
        ("NCCL_WIN_ENABLE", "1"),
        ("NCCL_LSA_TEAM_SIZE", "0"),
    ] {
        // SAFETY: a worker that has just been forked has one thread.
        unsafe { std::env::set_var(name, value) };
    }
}
