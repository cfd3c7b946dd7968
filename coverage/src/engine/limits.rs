//! When a test is stopped.
//!
//! A stopped test counts as a kill, so no limit is in wall time, which a busy machine stretches.
//! A test is charged for the CPU time that it uses and for the time in which all of its threads
//! sleep, but not for waiting for a core.

use std::time::Duration;

use crate::model::Limits;
use crate::process::{Budget, Usage};

const UNMUTATED_TIME: Duration = Duration::from_secs(600);
const LEAST_CPU: Duration = Duration::from_secs(1);
const LEAST_CPU_OF_THREADS: Duration = Duration::from_secs(5);
const LEAST_SLEEP: Duration = Duration::from_secs(10);
const SLOWDOWN: u32 = 20;
/// What cargo-mutants takes for `minimum_test_timeout`.
const LEAST_WITH_MULTIPLIER: Duration = Duration::from_secs(20);

/// The budgets for a command that builds and runs many tests.
pub(crate) struct Budgets {
    pub test: Budget,
    /// For one compiler or build script, which a mutant in a macro can hang.
    pub compiler: Option<Budget>,
}

impl Budgets {
    pub fn unmutated(rules: LimitRules) -> Self {
        Self {
            test: rules.unmutated(),
            compiler: None,
        }
    }
}

/// The user's settings, from which each budget follows.
#[derive(Clone, Copy, Default)]
pub(crate) struct LimitRules {
    pub limits: Limits,
    /// The least time that any test is given.
    pub least_time: Option<Duration>,
    /// How many times its usual time the whole suite may take.
    pub multiplier: Option<f64>,
    pub build_multiplier: Option<f64>,
    /// What all tests together take without a mutant, which is what the multiplier multiplies.
    pub suite_time: Duration,
}

impl LimitRules {
    /// What a test may use without a mutant.
    pub fn unmutated(&self) -> Budget {
        let time = self.limits.timeout.unwrap_or(UNMUTATED_TIME);
        Budget {
            cpu: time,
            cpu_of_threads: time,
            asleep: time,
            ..Budget::UNLIMITED
        }
    }

    /// What a test with this `usual` usage may use before a mutant is said to hang it.
    pub fn budget(&self, usual: &Usage) -> Budget {
        let time = |usual: Duration, least: Duration| {
            let derived = match self.multiplier {
                Some(multiplier) => (self.suite_time.max(usual).mul_f64(multiplier))
                    .max(self.least_time.unwrap_or(LEAST_WITH_MULTIPLIER).max(least)),
                None => (usual * SLOWDOWN).max(least.max(self.least_time.unwrap_or_default())),
            };
            self.limits.timeout.unwrap_or(derived)
        };
        Budget {
            cpu: time(usual.cpu, LEAST_CPU),
            cpu_of_threads: time(usual.cpu, LEAST_CPU_OF_THREADS),
            asleep: time(usual.asleep, LEAST_SLEEP),
            memory: self.limits.memory.saturating_add(2 * usual.memory),
            processes: self.limits.processes.saturating_add(2 * usual.processes),
            ..Budget::UNLIMITED
        }
    }

    /// A small budget, enough to suspect a hang and try the other tests before waiting for it.
    pub fn screening(&self, usual: &Usage) -> Budget {
        let budget = self.budget(usual);
        let cpu = budget.cpu.min(usual.cpu * 3 + Duration::from_millis(15));
        let asleep = usual.asleep * 3 + Duration::from_millis(100);
        Budget {
            cpu,
            cpu_of_threads: cpu,
            asleep: budget.asleep.min(asleep),
            ..budget
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn usage(cpu: u64, asleep: u64, mebibytes: u64, processes: usize, busy: usize) -> Usage {
        Usage {
            cpu: Duration::from_millis(cpu),
            asleep: Duration::from_millis(asleep),
            memory: mebibytes << 20,
            processes,
            busy_threads: busy,
            ..Usage::default()
        }
    }

    #[rstest]
    #[case::at_every_limit(usage(1000, 10_000, 1030, 134, 1), "")]
    #[case::cpu(usage(1001, 0, 0, 1, 1), "stopped after 1.0s of CPU time")]
    #[case::spinning_threads(usage(5000, 0, 0, 1, 2), "")]
    #[case::cpu_of_threads(usage(5001, 0, 0, 1, 2), "stopped after 5.0s of CPU time")]
    #[case::sleep(usage(0, 10_001, 0, 1, 0), "stopped after 10.0s asleep")]
    #[case::memory(usage(0, 0, 1031, 1, 1), "stopped at over 1030 MiB of memory")]
    #[case::processes(usage(0, 0, 0, 135, 1), "stopped at over 134 processes")]
    fn a_quick_test_gets_the_least_limits(#[case] used: Usage, #[case] why: &str) {
        let budget = LimitRules::default().budget(&usage(2, 0, 3, 3, 1));
        assert_eq!(used.excess(&budget).unwrap_or_default(), why);
    }

    #[test]
    fn time_follows_the_test_unless_the_user_has_set_it() {
        let slow = usage(2000, 3000, 0, 1, 1);
        let seconds = |it: Budget| [it.cpu, it.cpu_of_threads, it.asleep].map(|t| t.as_secs());
        let mut rules = LimitRules::default();
        assert_eq!(seconds(rules.budget(&slow)), [40, 40, 60]);
        assert_eq!(seconds(rules.screening(&slow)), [6, 6, 9]);
        rules.least_time = Some(Duration::from_secs(50));
        assert_eq!(seconds(rules.budget(&slow)), [50, 50, 60]);
        rules.limits.timeout = Some(Duration::from_secs(4));
        for budget in [
            rules.budget(&slow),
            rules.screening(&slow),
            rules.unmutated(),
        ] {
            assert_eq!(seconds(budget), [4; 3]);
        }
    }

    #[rstest]
    #[case::of_the_whole_suite(3.0, None, 30)]
    #[case::at_least_what_cargo_mutants_waits(1.5, None, 20)]
    #[case::or_what_the_user_says(1.5, Some(2), 15)]
    fn a_multiplier_means_what_it_means_to_cargo_mutants(
        #[case] multiplier: f64,
        #[case] least: Option<u64>,
        #[case] seconds: u64,
    ) {
        let rules = LimitRules {
            multiplier: Some(multiplier),
            least_time: least.map(Duration::from_secs),
            suite_time: Duration::from_secs(10),
            ..LimitRules::default()
        };
        let budget = rules.budget(&usage(4000, 0, 0, 1, 1));
        assert_eq!(
            [budget.cpu, budget.asleep].map(|it| it.as_secs()),
            [seconds; 2]
        );
    }
}
