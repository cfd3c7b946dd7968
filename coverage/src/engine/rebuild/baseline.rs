//! Runs without any mutant: what they cost, and which tests can't be trusted.

use std::collections::BTreeMap;
use std::slice;
use std::time::{Duration, Instant};

use crate::Error;
use crate::engine::confirm::{RUNS_IN_DOUBT, in_a_row};
use crate::engine::limits::{Budgets, LimitRules};
use crate::engine::mutator::{Batch, TestChoice, TestRun, Tier, UNNAMED, Until};
use crate::engine::verdicts::Verdicts;
use crate::model::Unreliability;
use crate::process::{Budget, Usage};

const RUNS: usize = 2;
const LEAST_BUILD_CPU: Duration = Duration::from_secs(60);
const BUILD_SLOWDOWN: f64 = 10.0;
/// Linux takes 128 KiB in one argument, and a filter names each test.
const NAMES_AT_ONCE: usize = 200;

/// What building and testing a batch takes without a mutant.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub build: Usage,
    /// At least that of the most expensive test.
    pub test: Usage,
    /// Of all tests together.
    pub suite_time: Duration,
}

impl Cost {
    pub(super) fn budgets(&self, mut rules: LimitRules) -> Budgets {
        rules.suite_time = self.suite_time;
        let test = rules.budget(&self.test);
        // Samples this coarse may have missed the most expensive test altogether.
        let test = Budget {
            cpu: test.cpu_of_threads,
            ..test
        };
        let limits = &rules.limits;
        let slowdown = rules.build_multiplier.unwrap_or(BUILD_SLOWDOWN);
        let least = limits.timeout.unwrap_or(LEAST_BUILD_CPU);
        let cpu = least.max(self.build.cpu.mul_f64(slowdown));
        let compiler = Budget {
            cpu,
            cpu_of_threads: cpu,
            asleep: Duration::MAX,
            memory: (limits.memory.saturating_mul(4)).saturating_add(2 * self.build.memory),
            ..test
        };
        Budgets {
            test,
            compiler: Some(compiler),
        }
    }
}

/// Builds the unmutated tree, which has to succeed.
pub(crate) fn build(batch: Batch) -> Result<Usage, Error> {
    Ok(built(
        batch,
        batch.builder.build(&Budgets::unmutated(batch.rules))?,
    )?
    .usage)
}

fn built(batch: Batch, run: TestRun) -> Result<TestRun, Error> {
    match &run.broken {
        Some(broken) => Err(batch.builder.explain_broken_build(&broken.error)),
        None => Ok(run),
    }
}

/// Builds and tests the unmutated tree, and notes the tests that can't be trusted. `None` if
/// `tier` has no test.
pub(crate) fn measure(
    batch: Batch,
    tier: Tier,
    verdicts: &mut Verdicts,
) -> Result<Option<Cost>, Error> {
    verdicts.stage("testing the unmutated tree".into());
    batch.reset()?;
    // The build has to cost what a mutant's does, even if an earlier run left it fresh.
    for &index in batch.mutants {
        batch.copy.touch(&batch.list[index].file)?;
    }
    let build = build(batch)?;
    let tested = test(batch, tier, TestChoice::AllBut(&[]), RUNS, verdicts)?;
    Ok(tested.map(|cost| Cost { build, ..cost }))
}

/// Runs every test once without a mutant. A test that gets to its end may remove what it left
/// outside the copy when it failed.
pub(super) fn run_all(batch: Batch, tier: Tier, verdicts: &mut Verdicts) -> Result<(), Error> {
    batch.reset()?;
    test(batch, tier, TestChoice::AllBut(&[]), 1, verdicts).map(drop)
}

/// Runs the `killers` without a mutant, and the `doubted` tests more often.
pub(super) fn control(
    batch: Batch,
    tier: Tier,
    killers: &[String],
    doubted: &[String],
    verdicts: &mut Verdicts,
) -> Result<(), Error> {
    for (names, runs) in [(killers, RUNS), (doubted, RUNS_IN_DOUBT)] {
        for names in names.chunks(NAMES_AT_ONCE) {
            let choice = match batch.builder.has_stable_names(tier) {
                true => TestChoice::Only(names),
                false => TestChoice::AllBut(&[]),
            };
            test(batch, tier, choice, runs, verdicts)?;
        }
    }
    Ok(())
}

fn test(
    batch: Batch,
    tier: Tier,
    choice: TestChoice,
    runs: usize,
    verdicts: &mut Verdicts,
) -> Result<Option<Cost>, Error> {
    let budgets = Budgets::unmutated(batch.rules);
    let run = |choice| batch.builder.test(tier, choice, Until::End, &budgets);
    let mut cost = Cost::default();
    let mut failures = BTreeMap::<String, (usize, String)>::new();
    for _ in 0..runs {
        let clock = Instant::now();
        let run = built(batch, run(choice)?)?;
        if !run.has_tests {
            return Ok(None);
        }
        cost.suite_time = cost.suite_time.max(clock.elapsed());
        cost.test = cost.test.max(run.most_expensive_test);
        for (name, output) in run.failed {
            if name == UNNAMED {
                return Err(Error::CannotRun(format!(
                    "the tests cannot start:\n{output}"
                )));
            }
            failures.entry(name).or_insert((0, output)).0 += 1;
        }
    }
    for (name, (count, output)) in &failures {
        // It may have failed only because another test held its port.
        let alone = TestChoice::Only(slice::from_ref(name));
        match in_a_row(RUNS_IN_DOUBT, || Ok(run(alone)?.passed()))? {
            RUNS_IN_DOUBT => drop(verdicts.crowded_tests.insert(name.clone())),
            0 if *count == runs && runs > 1 => {
                verdicts.distrust(name, Unreliability::Fails, output)
            }
            _ => verdicts.distrust(name, Unreliability::Flakes, output),
        }
    }
    Ok(Some(cost))
}
