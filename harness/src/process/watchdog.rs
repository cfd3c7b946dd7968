//! Budgets, and the one loop that holds a process to them.

use std::time::Duration;

use super::tree::Process;
use crate::clock::Clock;

/// The longest that the watchdog blocks. Its clock takes a much longer round for a stop.
const LONGEST_WAIT: Duration = Duration::from_millis(20);
/// Most tests end before the first sample, and so cost none.
const FIRST_SAMPLE: Duration = Duration::from_millis(12);
const LONGEST_INTERVAL: Duration = Duration::from_millis(100);
/// Until a test has used this much CPU time, libtest's main thread may still want a core too.
const START_UP: Duration = Duration::from_millis(100);

/// What a process has used, with all its children. No figure counts time in which we were stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// The time since its start.
    pub wall: Duration,
    /// User and system time.
    pub cpu: Duration,
    /// The time in which all of its threads slept.
    pub asleep: Duration,
    /// The most resident bytes.
    pub memory: u64,
    pub processes: usize,
    /// The most threads that wanted a core at once, after its start.
    pub busy_threads: usize,
}

/// The most that a process may use of each figure in [`Usage`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    /// Wall time, which a busy machine stretches.
    pub wall: Duration,
    /// CPU time, with one busy thread.
    pub cpu: Duration,
    /// CPU time, with several. Threads that spin on each other burn more when they share a core.
    pub cpu_of_threads: Duration,
    pub asleep: Duration,
    /// Resident bytes.
    pub memory: u64,
    pub processes: usize,
}

/// The part of a [`Budget`] that a forked child has for each message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// The child's own CPU time, which ends a spin however busy the machine is.
    pub cpu: Duration,
    /// Wall time, which ends a child that is blocked.
    pub wall: Duration,
}

impl Timeouts {
    /// For work that takes milliseconds.
    pub const DEFAULT: Self = Self {
        cpu: Duration::from_secs(5),
        wall: Duration::from_secs(60),
    };
}

impl Budget {
    pub const UNLIMITED: Self = Self::of_wall_time(Duration::MAX);

    pub(super) const fn of_wall_time(wall: Duration) -> Self {
        Self {
            wall,
            cpu: Duration::MAX,
            cpu_of_threads: Duration::MAX,
            asleep: Duration::MAX,
            memory: u64::MAX,
            processes: usize::MAX,
        }
    }
}

impl Usage {
    /// A sample of what `processes` use together.
    pub fn of(processes: &[Process]) -> Self {
        Self {
            cpu: processes.iter().map(|process| process.cpu).sum(),
            memory: processes.iter().map(|process| process.memory).sum(),
            processes: processes.len(),
            busy_threads: processes.iter().map(Process::busy_threads).sum(),
            ..Self::default()
        }
    }

    pub fn max(self, other: Self) -> Self {
        Self {
            wall: self.wall.max(other.wall),
            cpu: self.cpu.max(other.cpu),
            asleep: self.asleep.max(other.asleep),
            memory: self.memory.max(other.memory),
            processes: self.processes.max(other.processes),
            busy_threads: self.busy_threads.max(other.busy_threads),
        }
    }

    /// How long it takes on a core of its own.
    pub fn time(&self) -> Duration {
        self.cpu + self.asleep
    }

    fn cpu_limit(&self, budget: &Budget) -> Duration {
        match self.busy_threads {
            0 | 1 => budget.cpu,
            _ => budget.cpu_of_threads,
        }
    }

    /// The limit of `budget` that this is over, in words.
    pub fn excess(&self, budget: &Budget) -> Option<String> {
        let cpu = self.cpu_limit(budget);
        if self.processes > budget.processes {
            Some(format!("stopped at over {} processes", budget.processes))
        } else if self.memory > budget.memory {
            let mebibytes = budget.memory >> 20;
            Some(format!("stopped at over {mebibytes} MiB of memory"))
        } else if self.cpu > cpu {
            Some(format!("stopped after {cpu:.1?} of CPU time"))
        } else if self.asleep > budget.asleep {
            Some(format!("stopped after {:.1?} asleep", budget.asleep))
        } else if self.wall > budget.wall {
            Some(format!("stopped after {:.1?}", budget.wall))
        } else {
            None
        }
    }
}

/// Adds up the samples of one process and its children.
#[derive(Default)]
pub struct Meter {
    pub usage: Usage,
    /// When the last sample was taken, if it found every thread asleep.
    asleep_at: Option<Duration>,
}

impl Meter {
    /// Adds a sample that was taken at the watchdog's time `now`.
    pub fn add(&mut self, mut sample: Usage, now: Duration) {
        // With no process, the program is still waiting to be started.
        let asleep_at = (sample.processes > 0 && sample.busy_threads == 0).then_some(now);
        if let (Some(before), Some(now)) = (self.asleep_at, asleep_at) {
            self.usage.asleep += now - before;
        }
        if sample.cpu < START_UP {
            sample.busy_threads = 0;
        }
        (self.usage, self.asleep_at) = (self.usage.max(sample), asleep_at);
    }
}

/// Calls `poll` until it gives a value, or the samples add up to more than `budget`.
///
/// `poll` is told how long it may block, and `sample` how long the watch has run. Time in which
/// we were stopped doesn't count.
pub fn watch<T, E>(
    budget: &Budget,
    mut poll: impl FnMut(Duration) -> Result<Option<T>, E>,
    mut sample: impl FnMut(Duration) -> Usage,
) -> Result<(Option<T>, Usage), E> {
    let (mut clock, mut meter) = (Clock::start(), Meter::default());
    let started = clock.look();
    let (mut interval, mut next_sample) = (FIRST_SAMPLE, FIRST_SAMPLE);
    loop {
        // One more poll follows, so that our own delay is never taken for a hang.
        let is_over = meter.usage.excess(budget).is_some();
        let value = poll(match is_over {
            true => Duration::ZERO,
            false => LONGEST_WAIT.min(next_sample - meter.usage.wall),
        })?;
        let now = clock.since(started);
        meter.usage.wall = now;
        if value.is_some() || is_over {
            return Ok((value, meter.usage));
        }
        if now >= next_sample {
            meter.add(sample(now), now);
            interval = interval.mul_f32(1.4).min(LONGEST_INTERVAL);
            // A loop that is near its limit would burn a whole interval more.
            let left = meter
                .usage
                .cpu_limit(budget)
                .saturating_sub(meter.usage.cpu);
            next_sample = now + interval.min(left.max(FIRST_SAMPLE));
        }
    }
}

/// [`watch`] with a limit on wall time alone.
pub fn wait_at_most<T, E>(
    limit: Duration,
    poll: impl FnMut(Duration) -> Result<Option<T>, E>,
) -> Result<Option<T>, E> {
    Ok(watch(&Budget::of_wall_time(limit), poll, |_| Usage::default())?.0)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn sample(cpu_millis: u64, processes: usize, busy_threads: usize) -> Usage {
        Usage {
            cpu: Duration::from_millis(cpu_millis),
            processes,
            busy_threads,
            ..Usage::default()
        }
    }

    #[test]
    fn threads_count_only_once_the_test_is_under_way() {
        let mut meter = Meter::default();
        for (cpu, counted) in [(99, 0), (100, 2)] {
            meter.add(sample(cpu, 1, 2), Duration::ZERO);
            assert_eq!(meter.usage.busy_threads, counted);
        }
    }

    #[rstest]
    #[case::asleep(1, [0, 0, 0], 100, 200)]
    #[case::waiting_for_a_core(1, [1, 1, 1], 100, 0)]
    #[case::busy_in_between(1, [0, 1, 0], 100, 0)]
    #[case::not_started(0, [0, 0, 0], 100, 0)]
    #[case::we_were_held_up(1, [0, 0, 0], 60_000, 200)]
    fn only_sleep_that_was_seen_is_charged(
        #[case] processes: usize,
        #[case] busy: [usize; 3],
        #[case] gap: u64,
        #[case] asleep: u128,
    ) {
        let (mut meter, mut clock) = (Meter::default(), Clock::start());
        let started = clock.look();
        for (round, busy) in (1..).zip(busy) {
            clock.look_at(started + Duration::from_millis(round * gap));
            meter.add(sample(0, processes, busy), clock.run_after(started));
        }
        assert_eq!(meter.usage.time().as_millis(), asleep);
    }
}
