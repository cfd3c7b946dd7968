//! A worker's life: the steps that it takes its ranks through.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::call::{Call, GUARD, Place};
use super::image::Image;
use super::matrix::Case;
use super::subject::{Done, Ranks};
use super::{Options, Processes};
use ginproof_harness::ranks::{CallGuard, Worker};

/// The least time between two signs of life.
const PULSE: Duration = Duration::from_millis(20);

/// A step of the life cycle, in order. A report names it in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
    /// Ends the windows.
    Deregister,
    /// Frees the buffers.
    Free,
    /// Ends the communicators.
    Destroy,
    /// Tells the parent that all is done.
    Stop,
}

/// See [`Options::hook`].
pub type Hook = Rc<dyn Fn(&Moment)>;

/// A rank that is about to take a step.
pub struct Moment<'a> {
    /// The step.
    pub step: Step,
    /// The rank.
    pub rank: u32,
    /// The name of the current case.
    pub case: &'a str,
    output: Option<(&'a dyn Ranks, usize, Place)>,
}

impl Moment<'_> {
    /// Reads bytes of the rank's buffer, from `at` bytes after the start of its output.
    ///
    /// # Panics
    ///
    /// Unless the step is [`Step::Execute`] or [`Step::Validate`], and the bytes are there.
    pub fn read(&self, at: isize, bytes: usize) -> Vec<u8> {
        let (ranks, local, place) = self.reach(at);
        ranks
            .read(local, place, bytes)
            .expect("the bytes are there")
    }

    /// Overwrites bytes, on the terms of [`Moment::read`].
    pub fn write(&self, at: isize, bytes: &[u8]) {
        let (ranks, local, place) = self.reach(at);
        ranks
            .write(local, place, bytes)
            .expect("the bytes are there");
    }

    fn reach(&self, at: isize) -> (&dyn Ranks, usize, Place) {
        let (ranks, local, mut place) = self.output.expect("this step has an output");
        place.offset = place.offset.strict_add_signed(at);
        (ranks, local, place)
    }
}

/// A worker's ranks, and its line to the watchdog.
pub struct Post<'a> {
    pub worker: &'a Worker,
    pub ranks: u32,
    /// The ranks of this worker.
    pub local: Range<u32>,
    doing: Cell<Option<CallGuard<'a>>>,
    pulsed: Cell<Instant>,
}

impl Post<'_> {
    /// Notes the step for a report. A loop that waits for a peer notes it on each round, so
    /// that a hang is blamed on the rank that stands still.
    pub fn note(&self, step: &str) {
        drop(self.doing.take());
        self.doing.set(Some(self.worker.tracker().enter(step)));
    }

    /// Tells the watchdog of progress.
    pub fn heartbeat(&self) {
        if self.pulsed.get().elapsed() >= PULSE {
            self.worker.heartbeat();
            self.pulsed.set(Instant::now());
        }
    }

    /// Lets others have the processor, for there may be more ranks than cores.
    pub fn rest(&self) {
        std::thread::sleep(Duration::from_micros(50));
    }
}

/// Cases of one collective and one flag, which one set of workers can run.
pub struct Sweep<'a> {
    pub options: &'a Options,
    pub ranks: u32,
    pub processes: Processes,
    pub cases: &'a [Case],
}

impl Sweep<'_> {
    /// Reports each case once it is over, with any teardown that follows it.
    pub fn run(&self, worker: &Worker) -> Done {
        let (first, last) = (&self.cases[0], &self.cases[self.cases.len() - 1]);
        set_environment(first.flag);
        // Never dropped, so that the trail still names the last step when this has returned.
        let post = &*ManuallyDrop::new(Post {
            worker,
            ranks: self.ranks,
            local: match self.processes {
                Processes::Single => 0..self.ranks,
                Processes::Multi => worker.rank()..worker.rank() + 1,
            },
            doing: Cell::new(None),
            pulsed: Cell::new(Instant::now()),
        });
        self.enter(post, Step::Init, first, None);
        // After a failure a teardown might hang or crash, and hide the cause.
        let mut ranks = ManuallyDrop::new(self.options.subject.start(post, first.flag)?);
        let ranks = &mut **ranks;
        let shares_buffers = |a: &Case, b: &Case| (a.dtype, a.in_place) == (b.dtype, b.in_place);
        for group in self.cases.chunk_by(shares_buffers) {
            self.acquire(post, ranks, &group[0])?;
            for (index, case) in group.iter().enumerate() {
                for call in self.calls(ranks, case) {
                    self.exercise(post, ranks, &call)?;
                }
                if index + 1 == group.len() {
                    self.enter(post, Step::Deregister, case, None);
                    ranks.deregister()?;
                    self.enter(post, Step::Free, case, None);
                    ranks.free()?;
                }
                if std::ptr::eq(case, last) {
                    self.enter(post, Step::Destroy, case, None);
                    ranks.destroy()?;
                }
                worker.report(&());
                worker.barrier();
            }
        }
        self.enter(post, Step::Stop, last, None);
        Ok(())
    }

    /// One call, or one for each family of an FP8 type.
    fn calls(&self, ranks: &dyn Ranks, case: &Case) -> Vec<Call> {
        let families = ranks
            .families()
            .iter()
            .take(if case.dtype.is_fp8() { 2 } else { 1 });
        let call = |&family| Call {
            case: *case,
            ranks: self.ranks,
            family,
            wants_scratch: ranks.wants_scratch(),
        };
        families.map(call).collect()
    }

    fn acquire(&self, post: &Post, ranks: &mut dyn Ranks, largest: &Case) -> Done {
        let buffers = self.calls(ranks, largest)[0].buffers();
        let size = |&(_, bytes): &(_, usize)| (bytes + 2 * GUARD).next_multiple_of(GUARD);
        self.enter(post, Step::Allocate, largest, None);
        ranks.allocate(&buffers.iter().map(size).collect::<Vec<_>>())?;
        self.enter(post, Step::Register, largest, None);
        ranks.register()
    }

    fn exercise(&self, post: &Post, ranks: &mut dyn Ranks, call: &Call) -> Done {
        let case = &call.case;
        if case.graph {
            // Before the fill, so that a call which ran at once leaves no result.
            self.enter(post, Step::Record, case, None);
            ranks.record(call)?;
        }
        self.enter(post, Step::Fill, case, None);
        let mut images = Vec::new();
        for (local, rank) in post.local.clone().enumerate() {
            images.push(Image::of(*call, rank));
            images[local]
                .fill(|at, bytes| ranks.write(local, at, bytes).inspect(|()| post.heartbeat()))?;
        }
        post.worker.barrier();

        self.enter(post, Step::Execute, case, Some((ranks, call)));
        ranks.execute(call)?;
        // No barrier comes first: it would give late data the time to arrive.
        self.enter(post, Step::Validate, case, Some((ranks, call)));
        for (local, image) in images.iter().enumerate() {
            image
                .validate(|at, bytes| ranks.read(local, at, bytes).inspect(|_| post.heartbeat()))?;
        }
        post.worker
            .barrier_while(|| ranks.serve().inspect(|()| post.rest()))
    }

    fn enter(&self, post: &Post, step: Step, case: &Case, live: Option<(&dyn Ranks, &Call)>) {
        post.note(&format!("{step:?}").to_lowercase());
        post.heartbeat();
        let Some(hook) = &self.options.hook else {
            return;
        };
        for (local, rank) in post.local.clone().enumerate() {
            hook(&Moment {
                step,
                rank,
                case: &case.to_string(),
                output: live.map(|(ranks, call)| (ranks, local, call.output(rank))),
            });
        }
    }
}

fn set_environment(flag: bool) {
    for (name, value) in [
        (
            "NCCL_SINGLE_PROC_MEM_REG_ENABLE",
            if flag { "1" } else { "0" },
        ),
        ("NCCL_CUMEM_ENABLE", "1"),
        ("NCCL_WIN_ENABLE", "1"),
        ("NCCL_LSA_TEAM_SIZE", "0"),
    ] {
        // SAFETY: a worker that has just been forked has one thread.
        unsafe { std::env::set_var(name, value) };
    }
}
