//! Runs without any mutant: what they cost, and which tests can't be trusted.

use std::collections::{BTreeMap, HashSet};
use std::slice;
use std::time::{Duration, Instant};

use super::nextest::Choice;
use super::run::{self, Run, Tool, UNNAMED};
use super::watch::Budgets;
use crate::Error;
use crate::mutants::lab::{Lab, Scope};
use crate::mutants::limits::{Budget, Usage};
use crate::mutants::verdicts::{RUNS_IN_DOUBT, Verdicts};
use crate::mutants::{Mutant, Unreliability};

const RUNS: usize = 2;
const LEAST_BUILD_CPU: Duration = Duration::from_secs(60);
const BUILD_SLOWDOWN: f64 = 10.0;
/// Linux takes 128 KiB in one argument, and a filter names each test.
const NAMES_AT_ONCE: usize = 200;

/// What building and testing a scope takes without a mutant.
#[derive(Clone, Copy, Default)]
pub(in crate::mutants) struct Cost {
    pub build: Usage,
    /// At least that of the dearest test.
    pub test: Usage,
    /// Of all tests together.
    pub suite_time: Duration,
}

impl Cost {
    pub(super) fn budgets(&self, lab: &Lab) -> Budgets {
        let test = lab.rules(self.suite_time).budget(&self.test);
        // Samples this coarse may have missed the dearest test altogether.
        let test = Budget {
            cpu: test.cpu_of_threads,
            ..test
        };
        let limits = &lab.options.limits;
        let slowdown = lab
            .config
            .build_timeout_multiplier
            .unwrap_or(BUILD_SLOWDOWN);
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

pub(super) fn unmutated_budgets(lab: &Lab) -> Budgets {
    Budgets::for_tests(lab.rules(Duration::ZERO).unmutated())
}

/// Builds the unmutated tree, which has to succeed.
pub(in crate::mutants) fn build(lab: &Lab, scope: &Scope) -> Result<Usage, Error> {
    Ok(built(lab, scope, run::build(lab, scope, &unmutated_budgets(lab))?)?.usage)
}

fn built(lab: &Lab, scope: &Scope, run: Run) -> Result<Run, Error> {
    match &run.broken {
        Some(broken) => {
            Err(lab.broken_build(&[&*scope.packages, &scope.features].concat(), &broken.error))
        }
        None => Ok(run),
    }
}

/// Builds and tests the unmutated tree, and notes the tests that can't be trusted. `None` if
/// `tool` has no test.
pub(in crate::mutants) fn measure(
    lab: &Lab,
    list: &[Mutant],
    scope: &Scope,
    tool: Tool,
    verdicts: &mut Verdicts,
) -> Result<Option<Cost>, Error> {
    verdicts.stage("testing the unmutated tree".into());
    lab.clean(&HashSet::new())?;
    // The build has to cost what a mutant's does, even if an earlier run left it fresh.
    let files: HashSet<_> = scope.mutants.iter().map(|&it| &list[it].file).collect();
    files.iter().try_for_each(|file| lab.copy.touch(file))?;
    let build = build(lab, scope)?;
    let tested = test(lab, scope, tool, Choice::AllBut(&[]), RUNS, verdicts)?;
    Ok(tested.map(|cost| Cost { build, ..cost }))
}

/// Runs every test once without a mutant. A test that gets to its end may remove what it left
/// outside the copy when it failed.
pub(super) fn run_all(
    lab: &Lab,
    scope: &Scope,
    tool: Tool,
    verdicts: &mut Verdicts,
) -> Result<(), Error> {
    lab.clean(&HashSet::new())?;
    test(lab, scope, tool, Choice::AllBut(&[]), 1, verdicts).map(drop)
}

/// Runs the `killers` without a mutant, and the `doubted` tests more often.
pub(super) fn control(
    lab: &Lab,
    scope: &Scope,
    tool: Tool,
    killers: &[String],
    doubted: &[String],
    verdicts: &mut Verdicts,
) -> Result<(), Error> {
    for (names, runs) in [(killers, RUNS), (doubted, RUNS_IN_DOUBT)] {
        for names in names.chunks(NAMES_AT_ONCE) {
            // A mutant that takes lines away moves the doctests below it, whose names hold lines.
            let choice = match tool {
                Tool::Nextest => Choice::Only(names),
                Tool::Doctests => Choice::AllBut(&[]),
            };
            test(lab, scope, tool, choice, runs, verdicts)?;
        }
    }
    Ok(())
}

fn test(
    lab: &Lab,
    scope: &Scope,
    tool: Tool,
    choice: Choice,
    runs: usize,
    verdicts: &mut Verdicts,
) -> Result<Option<Cost>, Error> {
    let budgets = unmutated_budgets(lab);
    let run = |choice| {
        built(
            lab,
            scope,
            run::tests(lab, scope, tool, choice, true, &budgets)?,
        )
    };
    let mut cost = Cost::default();
    let mut failures = BTreeMap::<String, (usize, String)>::new();
    for _ in 0..runs {
        let clock = Instant::now();
        let run = run(choice)?;
        if !run.has_tests {
            return Ok(None);
        }
        cost.suite_time = cost.suite_time.max(clock.elapsed());
        cost.test = cost.test.max(run.dearest_test);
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
        let mut passes = 0;
        let alone = Choice::Only(slice::from_ref(name));
        while passes < RUNS_IN_DOUBT
            && run::tests(lab, scope, tool, alone, true, &budgets)?.passed()
        {
            passes += 1;
        }
        match passes {
            RUNS_IN_DOUBT => drop(verdicts.crowded_tests.insert(name.clone())),
            0 if *count == runs && runs > 1 => {
                verdicts.distrust(name, Unreliability::Fails, output)
            }
            _ => verdicts.distrust(name, Unreliability::Flakes, output),
        }
    }
    Ok(Some(cost))
}
