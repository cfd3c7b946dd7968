//! The operations that the host has not seen done, and what each must follow.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::races::History;
use super::{Action, Caller, Clock, Job, Queue, Race, Touch, Work};

struct Operation {
    number: u64,
    after: Arc<Clock>,
    /// `None` while it runs on a thread.
    action: Option<Action>,
    signals_host: bool,
}

/// One queue. It is dropped once all that it holds and follows has been seen.
#[derive(Default)]
struct Lane {
    /// What its next operation follows in other queues.
    after: Arc<Clock>,
    /// Whether that is more than its last operation follows.
    is_ahead: bool,
    last: u64,
    seen: u64,
    queued: VecDeque<Operation>,
    history: History,
}

impl Lane {
    fn done(&self) -> u64 {
        self.queued.front().map_or(self.last, |it| it.number - 1)
    }
}

/// What came of trying the first operation of a queue.
pub(super) enum Step {
    Done,
    /// The caller runs this, and then calls [`Timeline::finish`].
    Start(Job),
    Blocked,
}

#[derive(Default)]
pub(crate) struct Timeline {
    lanes: BTreeMap<Queue, Lane>,
    /// Operations are numbered from 1, across all queues.
    count: u64,
    /// The waits for a value that are not over.
    value_waits: Vec<(Queue, u64)>,
    /// No operation up to this one is in any race.
    excused: u64,
}

impl Timeline {
    /// All that `queue` holds and follows.
    pub fn frontier(&self, queue: Queue) -> Clock {
        let Some(lane) = self.lanes.get(&queue) else {
            return Clock::default();
        };
        let mut clock = Clock::clone(&lane.after);
        clock.raise(queue, lane.last);
        clock
    }

    pub fn frontier_of(&self, wanted: impl Fn(Queue) -> bool) -> Clock {
        let mut clock = Clock::default();
        for &queue in self.lanes.keys().filter(|&&queue| wanted(queue)) {
            clock.join(&self.frontier(queue));
        }
        clock
    }

    /// Makes the later work of `queue` wait for `clock`.
    pub fn follow(&mut self, queue: Queue, clock: &Clock) {
        for (other, number) in clock.entries() {
            let is_open = other != queue && !self.is_seen(other, number);
            if is_open && self.lane(queue).after.of(other) < number {
                let lane = self.lane(queue);
                Arc::make_mut(&mut lane.after).raise(other, number);
                lane.is_ahead = true;
            }
        }
    }

    /// The null stream and the blocking streams wait for each other whenever one is given work.
    pub fn follow_implicitly(&mut self, queue: Queue) {
        let after = self.lanes.get(&queue).map(|it| &it.after);
        let adds_something = |other| {
            let lane = &self.lanes[&other];
            lane.is_ahead || after.is_none_or(|it| it.of(other) < lane.last)
        };
        let clock = self.frontier_of(|it| queue.implicitly_follows(it) && adds_something(it));
        self.follow(queue, &clock);
    }

    /// Queues `work`, and returns its races.
    pub(super) fn push(&mut self, queue: Queue, caller: Caller, mut work: Work) -> Vec<Race> {
        self.follow_implicitly(queue);
        let after = Arc::clone(&self.lane(queue).after);
        // Who will write the value is unknown, and so is the order of what waits for it.
        let is_behind =
            |&(other, number): &(Queue, u64)| other == queue || after.of(other) >= number;
        if self.value_waits.iter().any(is_behind) {
            work.touches.clear();
        }
        let ordered = |other| match other == queue {
            true => u64::MAX,
            false => after.of(other),
        };
        let races = self.races(caller, &work.touches, ordered);
        self.count += 1;
        let number = self.count;
        if let Action::Until(_) = work.action {
            self.value_waits.push((queue, number));
        }
        let lane = self.lane(queue);
        (lane.last, lane.is_ahead) = (number, false);
        lane.history.add(number, caller, work.touches);
        lane.queued.push_back(Operation {
            number,
            after,
            action: Some(work.action),
            signals_host: work.signals_host,
        });
        races
    }

    /// One race for each queue that has unseen work on these bytes, past what is `ordered`.
    pub fn races(
        &mut self,
        caller: Caller,
        touches: &[Touch],
        ordered: impl Fn(Queue) -> u64,
    ) -> Vec<Race> {
        let race = |(&queue, lane): (&Queue, &mut Lane)| {
            let ordered = ordered(queue).max(lane.seen).max(self.excused);
            let is_open = ordered < lane.last && !touches.is_empty();
            is_open.then(|| lane.history.race(ordered, caller, touches))?
        };
        self.lanes.iter_mut().filter_map(race).collect()
    }

    /// Leaves all the work so far out of any later race.
    pub fn excuse(&mut self) {
        self.excused = self.count;
    }

    /// The number of the first operation of `queue`, and whether it signals the host.
    pub(super) fn first_of(&self, queue: Queue) -> Option<(u64, bool)> {
        let first = self.lanes.get(&queue)?.queued.front()?;
        Some((first.number, first.signals_host))
    }

    /// Whether some operation is running on a thread.
    pub(super) fn is_running(&self) -> bool {
        let mut firsts = self.lanes.values().filter_map(|lane| lane.queued.front());
        firsts.any(|it| it.action.is_none())
    }

    /// Tries the first operation of `queue`.
    pub(super) fn step(&mut self, queue: Queue) -> Step {
        let first = self.lanes.get(&queue).and_then(|lane| lane.queued.front());
        let Some(first) = first.filter(|it| self.is_done(&it.after)) else {
            return Step::Blocked;
        };
        match &first.action {
            None => return Step::Blocked,
            Some(Action::Until(is_met)) if !is_met() => return Step::Blocked,
            Some(_) => {}
        }
        let number = first.number;
        if first.signals_host {
            let mut before = Clock::clone(&first.after);
            before.raise(queue, number - 1);
            self.see(&before);
        }
        match self.lane(queue).queued[0].action.take() {
            Some(Action::Threaded(job)) => return Step::Start(job),
            Some(Action::Inline(job)) => job(),
            _ => {
                // Any work that is done may have written the value.
                self.value_waits.retain(|&wait| wait != (queue, number));
                (self.lanes.values_mut()).for_each(|lane| lane.seen = lane.done());
            }
        }
        self.finish(queue);
        Step::Done
    }

    pub(super) fn finish(&mut self, queue: Queue) {
        self.lane(queue).queued.pop_front();
    }

    pub fn is_done(&self, clock: &Clock) -> bool {
        let is_done = |(queue, number)| self.lanes.get(&queue).is_none_or(|it| it.done() >= number);
        clock.entries().all(is_done)
    }

    pub(super) fn awaits_a_value(&self, clock: &Clock) -> bool {
        let mut waits = self.value_waits.iter();
        waits.any(|&(queue, number)| clock.of(queue) >= number)
    }

    /// Notes that the host knows `clock` to be done.
    pub(super) fn see(&mut self, clock: &Clock) {
        for (queue, number) in clock.entries() {
            if let Some(lane) = self.lanes.get_mut(&queue) {
                lane.seen = lane.seen.max(number);
                lane.history.forget_up_to(number);
            }
        }
        for (queue, _) in clock.entries() {
            let is_over = |lane: &Lane| {
                let mut after = lane.after.entries();
                lane.seen >= lane.last && after.all(|(other, number)| self.is_seen(other, number))
            };
            if self.lanes.get(&queue).is_some_and(is_over) {
                self.lanes.remove(&queue);
            }
        }
    }

    /// Drops every operation but those that are running.
    pub(super) fn abandon(&mut self) {
        for lane in self.lanes.values_mut() {
            lane.queued.retain(|it| it.action.is_none());
        }
        self.value_waits.clear();
    }

    pub fn queued(&self) -> usize {
        self.lanes.values().map(|lane| lane.queued.len()).sum()
    }

    fn is_seen(&self, queue: Queue, number: u64) -> bool {
        self.lanes.get(&queue).is_none_or(|it| it.seen >= number)
    }

    fn lane(&mut self, queue: Queue) -> &mut Lane {
        // Whatever the queue held before it was dropped has been seen.
        let (last, seen) = (self.count, self.count);
        self.lanes.entry(queue).or_insert_with(|| Lane {
            last,
            seen,
            ..Lane::default()
        })
    }
}
