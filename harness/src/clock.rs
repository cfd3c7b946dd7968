//! Time for watchdogs and deadlines, which leaves out the time in which we were stopped.
//!
//! The system's clock runs on through Ctrl-Z, `scontrol suspend` and a frozen container, and not
//! all of these send a signal. A loop that waits looks at its clock often, though, so a long gap
//! between two looks means that it wasn't running.

use std::ops::Range;
use std::time::{Duration, Instant};

/// Several rounds of a loop that polls.
const LONGEST_GAP: Duration = Duration::from_millis(100);

/// The clock of one loop, which has to look at it on every round.
pub struct Clock {
    longest_gap: Duration,
    started: Instant,
    looked_at: Instant,
    stops: Vec<Range<Instant>>,
}

impl Clock {
    /// For a loop that never blocks for more than a moment.
    pub fn start() -> Self {
        Self::with_longest_gap(LONGEST_GAP)
    }

    /// For a loop with slow rounds. Only `longest_gap` of each round counts, so that is also
    /// the most that a stop can cost.
    pub fn with_longest_gap(longest_gap: Duration) -> Self {
        let started = Instant::now();
        Self {
            longest_gap,
            started,
            looked_at: started,
            stops: Vec::new(),
        }
    }

    /// Notes that we are running, and returns the time.
    pub fn look(&mut self) -> Instant {
        let now = Instant::now();
        self.look_at(now);
        now
    }

    /// Notes that we were running at `now`.
    pub fn look_at(&mut self, now: Instant) {
        if now.saturating_duration_since(self.looked_at) > self.longest_gap {
            self.stops.push(self.looked_at + self.longest_gap..now);
        }
        self.looked_at = now;
    }

    /// Looks, and says how long we have run since `then`.
    pub fn since(&mut self, then: Instant) -> Duration {
        self.look();
        self.run_after(then)
    }

    /// How long we ran between `then` and the last look.
    pub fn run_after(&self, then: Instant) -> Duration {
        // A stop before the start would have gone unseen.
        let then = then.max(self.started);
        let later = self.stops.iter().rev().take_while(|stop| stop.end > then);
        let stopped = later.map(|stop| stop.end - stop.start.max(then)).sum();
        let all = self.looked_at.saturating_duration_since(then);
        all.saturating_sub(stopped)
    }
}
