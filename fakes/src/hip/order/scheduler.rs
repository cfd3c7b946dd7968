//! Does queued work, as late as a runtime may: when the host waits for it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, MappedMutexGuard, Mutex, MutexGuard};

use super::timeline::{Step, Timeline};
use super::{Caller, Clock, Queue, Race, Work};

/// How long work that signals the host is held back, so that a missing wait for it still shows.
const DELAY: Duration = Duration::from_millis(20);

/// The CPU's store to a value that a stream waits for wakes nobody.
const POLL: Duration = Duration::from_millis(1);

/// How long a failed wait gives host functions, which may be waiting for its thread.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub(crate) struct Scheduler(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    timeline: Timeline,
    /// The work that signals the host, and all that it follows.
    signalling: Clock,
    /// The process whose thread is doing that work. A fork inherits no thread.
    served_by: Option<u32>,
}

/// What becomes of work that signals the host, when its turn comes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Signals {
    Run,
    Held,
}

impl Scheduler {
    pub fn timeline(&self) -> MappedMutexGuard<'_, Timeline> {
        MutexGuard::map(self.0.0.lock(), |state| &mut state.timeline)
    }

    /// Queues `work`, and returns its races.
    pub(in crate::hip) fn push(&self, queue: Queue, caller: Caller, work: Work) -> Vec<Race> {
        let (state, signals_host) = (&mut *self.0.0.lock(), work.signals_host);
        let races = state.timeline.push(queue, caller, work);
        if signals_host {
            state.signalling.join(&state.timeline.frontier(queue));
            let process = Some(std::process::id());
            if std::mem::replace(&mut state.served_by, process) != process {
                let this = self.clone();
                std::thread::spawn(move || this.serve());
            }
        }
        races
    }

    /// Blocks until `goal` is done, and notes that the host has seen it.
    pub fn wait(&self, goal: &Clock) {
        self.run(goal).timeline.see(goal);
    }

    /// Blocks until `goal` is done, as if time had passed. That orders nothing.
    pub fn catch_up(&self, goal: &Clock) {
        drop(self.run(goal));
    }

    /// Does the work that can be done, and leaves all of it out of any later race.
    pub fn drain(&self) {
        let (mut state, deadline) = (self.0.0.lock(), Instant::now() + PATIENCE);
        state.timeline.excuse();
        let everything = state.timeline.frontier_of(|_| true);
        self.advance(&mut state, &everything, Signals::Run);
        while state.timeline.is_running() && !self.0.1.wait_until(&mut state, deadline).timed_out()
        {
            self.advance(&mut state, &everything, Signals::Run);
        }
    }

    /// Whether `goal` is done. If it is not, it gets done now, so a polling loop repeats at least
    /// once and still ends. Work that signals the host keeps its delay, since it would give order.
    pub fn poll(&self, goal: &Clock) -> bool {
        let mut state = self.0.0.lock();
        let is_done = state.timeline.is_done(goal);
        match is_done {
            true => state.timeline.see(goal),
            false => self.advance(&mut state, goal, Signals::Held),
        }
        is_done
    }

    /// Drops the work that is left, since the memory and the code that it uses may go next.
    pub fn abandon(&self) {
        self.0.0.lock().timeline.abandon();
    }

    fn run(&self, goal: &Clock) -> MutexGuard<'_, State> {
        let mut state = self.0.0.lock();
        loop {
            self.advance(&mut state, goal, Signals::Run);
            if state.timeline.is_done(goal) {
                return state;
            }
            self.0.1.wait_for(&mut state, POLL);
        }
    }

    /// Does as much of `goal` as can be done without blocking.
    fn advance(&self, state: &mut State, goal: &Clock, signals: Signals) {
        self.step_through(state, goal, signals);
        // What is done when a value wait ends counts as ordered, so the likely writers go first.
        if state.timeline.awaits_a_value(goal) {
            let mut writers = state.signalling.clone();
            writers.join(goal);
            self.step_through(state, &writers, signals);
        }
        if state.timeline.awaits_a_value(goal) {
            let everything = state.timeline.frontier_of(|_| true);
            self.step_through(state, &everything, signals);
        }
    }

    /// Oldest first, since work follows only older work. A wait for a value may need another round.
    fn step_through(&self, state: &mut State, goal: &Clock, signals: Signals) {
        let first = |state: &State, queue| {
            let (number, signals_host) = state.timeline.first_of(queue)?;
            let is_due = number <= goal.of(queue) && !(signals_host && signals == Signals::Held);
            is_due.then_some(Reverse((number, queue)))
        };
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            let firsts = goal.entries().filter_map(|(queue, _)| first(state, queue));
            let mut firsts = BinaryHeap::from_iter(firsts);
            while let Some(Reverse((_, queue))) = firsts.pop() {
                match state.timeline.step(queue) {
                    Step::Done => {
                        has_moved = true;
                        firsts.extend(first(state, queue));
                    }
                    Step::Blocked => {}
                    Step::Start(job) => {
                        let this = self.clone();
                        std::thread::spawn(move || {
                            job();
                            this.0.0.lock().timeline.finish(queue);
                            this.0.1.notify_all();
                        });
                    }
                }
            }
        }
    }

    /// Does the work that signals the host, each piece between one and two delays after it came.
    fn serve(&self) {
        let mut state = self.0.0.lock();
        let (mut due, mut next) = (Clock::default(), state.signalling.clone());
        let mut deadline = Instant::now() + DELAY;
        while !state.timeline.is_done(&state.signalling) {
            self.0.1.wait_until(&mut state, deadline);
            if Instant::now() >= deadline {
                due = std::mem::replace(&mut next, state.signalling.clone());
                deadline = Instant::now() + DELAY;
            }
            self.advance(&mut state, &due, Signals::Run);
        }
        (state.signalling, state.served_by) = Default::default();
    }
}
