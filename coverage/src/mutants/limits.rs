//! When a test is stopped.
//!
//! A stopped test counts as a kill, so no limit is in wall time, which a busy machine stretches.
//! A test is charged for the CPU time that it uses and for the time in which all of its threads
//! sleep, but not for waiting for a core.

use std::time::{Duration, Instant};

use super::lab::Lab;
use crate::process::Process;

const UNMUTATED_TIME: Duration = Duration::from_secs(600);
const LEAST_CPU: Duration = Duration::from_secs(1);
/// Threads that spin on each other burn more CPU time when they share a core.
const LEAST_CPU_OF_THREADS: Duration = Duration::from_secs(5);
const LEAST_SLEEP: Duration = Duration::from_secs(10);
const SLOWDOWN: u32 = 20;

/// What a test has used, or may use, with all its children.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    pub cpu: Duration,
    pub asleep: Duration,
    pub memory: u64,
    pub processes: usize,
    pub threads: u64,
}

impl Usage {
    /// The larger of each figure.
    pub fn max(self, other: Self) -> Self {
        Self {
            cpu: self.cpu.max(other.cpu),
            asleep: self.asleep.max(other.asleep),
            memory: self.memory.max(other.memory),
            processes: self.processes.max(other.processes),
            threads: self.threads.max(other.threads),
        }
    }

    /// The limit of `budget` that this is over, in words.
    pub fn excess(&self, budget: &Self) -> Option<String> {
        if self.processes > budget.processes {
            Some(format!("stopped at over {} processes", budget.processes))
        } else if self.memory > budget.memory {
            Some(format!(
                "stopped at over {} MiB of memory",
                budget.memory >> 20
            ))
        } else if self.cpu > budget.cpu {
            Some(format!("stopped after {:.1?} of CPU time", budget.cpu))
        } else if self.asleep > budget.asleep {
            Some(format!("stopped after {:.1?} asleep", budget.asleep))
        } else {
            None
        }
    }

    /// What a test may use without a mutant.
    pub fn unmutated(lab: &Lab) -> Self {
        let time = lab.options.limits.timeout.unwrap_or(UNMUTATED_TIME);
        Self {
            cpu: time,
            asleep: time,
            memory: u64::MAX,
            processes: usize::MAX,
            threads: 0,
        }
    }

    /// What a test that normally uses `self` may use before a mutant is said to hang it.
    pub fn budget(&self, lab: &Lab) -> Self {
        let limits = &lab.options.limits;
        let configured = Duration::from_secs_f64(lab.config.minimum_test_timeout.unwrap_or(0.0));
        let time = |usual: Duration, least: Duration| {
            limits
                .timeout
                .unwrap_or_else(|| (usual * SLOWDOWN).max(least).max(configured))
        };
        // libtest runs a test on a second thread.
        let least_cpu = if self.threads > 2 {
            LEAST_CPU_OF_THREADS
        } else {
            LEAST_CPU
        };
        Self {
            cpu: time(self.cpu, least_cpu),
            asleep: time(self.asleep, LEAST_SLEEP),
            memory: limits.memory.saturating_add(2 * self.memory),
            processes: limits.processes.saturating_add(2 * self.processes),
            threads: 0,
        }
    }

    /// Enough to suspect a hang, and to try the other tests before waiting this one out.
    pub fn first_look(&self, lab: &Lab) -> Self {
        let budget = self.budget(lab);
        Self {
            cpu: budget.cpu.min(self.cpu * 3 + Duration::from_millis(15)),
            asleep: budget
                .asleep
                .min(self.asleep * 3 + Duration::from_millis(100)),
            ..budget
        }
    }
}

/// Adds up samples of one test's processes.
pub(super) struct Meter {
    pub usage: Usage,
    sampled: Instant,
    was_busy: bool,
}

impl Meter {
    pub fn start() -> Self {
        Self {
            usage: Usage::default(),
            sampled: Instant::now(),
            was_busy: true,
        }
    }

    pub fn sample(&mut self, processes: &[Process]) {
        let now = Instant::now();
        let busy = processes.is_empty() || processes.iter().any(Process::is_busy);
        // A long gap means that we were held up ourselves, and says nothing about the test.
        let gap = (now - self.sampled).min(Duration::from_millis(250));
        if !busy && !self.was_busy {
            self.usage.asleep += gap;
        }
        (self.sampled, self.was_busy) = (now, busy);
        self.usage = self.usage.max(Usage {
            cpu: processes.iter().map(|process| process.cpu).sum(),
            asleep: Duration::ZERO,
            memory: processes.iter().map(|process| process.memory).sum(),
            processes: processes.len(),
            threads: processes.iter().map(|process| process.threads).sum(),
        });
    }
}
