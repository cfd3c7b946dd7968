//! Runs each test without a mutant: first alone in a clean copy, and then as `ctest` would.
//!
//! Mutants are tried with single tests in any order, so the first run finds what that takes: which
//! programs can be split, which files a test leaves, and which tests need those of earlier ones.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use super::case::{Case, Program, Runner};
use super::ctest::Registered;
use super::filter::TestFilter;
use super::framework::{self, Framework, Reported};
use super::rules::Outcome;
use super::split::{Split, Splitter};
use crate::backend::cmake::build::Build;
use crate::backend::cmake::lines;
use crate::model::Status;
use crate::process::{Budget, Exit};
use crate::{Error, files, step};

/// `timeout` is for the tests that have none of their own.
pub(crate) fn run_once(
    build: &Build,
    tests: &[Registered],
    filter: &TestFilter,
    timeout: Option<Duration>,
) -> Result<Vec<Case>, Error> {
    let mut run = FirstRun {
        build,
        runner: Runner::start(build)?,
        report: build.home().join("report.xml"),
        writers: Vec::new(),
    };
    let (mut splitter, mut programs) = (
        Splitter::new(tests, filter, timeout, run.report.clone()),
        Vec::new(),
    );
    for index in 0..tests.len() {
        let mut split = splitter.split(index, &mut run.runner)?;
        run.run_alone(&mut split)?;
        programs.push(split);
    }
    // Each line is to count once, as under `ctest`.
    lines::forget(build)?;
    build.copy.reset()?;
    let mut all = Vec::new();
    for split in programs {
        all.extend(run.run_in_turn(split)?);
    }
    let mut seen = HashMap::<_, usize>::new();
    for case in &mut all {
        let count = seen
            .entry(case.full_name())
            .and_modify(|it| *it += 1)
            .or_insert(1);
        case.name.extend((*count > 1).then(|| format!(" #{count}")));
    }
    Ok(all)
}

fn has_failed(case: &Case) -> bool {
    matches!(case.status, Status::Failed(_))
}

struct FirstRun<'a> {
    build: &'a Build,
    runner: Runner,
    report: PathBuf,
    /// The tests so far that leave files.
    writers: Vec<Program>,
}

impl FirstRun<'_> {
    fn run_alone(&mut self, split: &mut Split) -> Result<(), Error> {
        if let Some(framework) = split.framework {
            for case in split
                .cases
                .iter_mut()
                .filter(|it| it.status == Status::Passed)
            {
                self.run_case(case, framework, &split.budget)?;
            }
        }
        let whole = &mut split.whole;
        let may_stay_whole =
            split.cases.is_empty() || split.is_complete && split.cases.iter().any(has_failed);
        if may_stay_whole && whole.status == Status::Passed {
            let mut after_others = Case {
                before: [&*self.writers, &whole.before].concat(),
                ..whole.clone()
            };
            self.run_in_clean_copy(whole, &split.budget)?;
            if has_failed(whole) && !self.writers.is_empty() {
                self.run_in_clean_copy(&mut after_others, &split.budget)?;
                if !has_failed(&after_others) {
                    split.plain = Some(std::mem::replace(whole, after_others));
                }
            }
        }
        let leaves_files = split
            .cases
            .iter()
            .chain([&*whole])
            .any(|it| !it.leftovers.is_empty());
        if leaves_files && !has_failed(whole) && whole.after.is_empty() {
            self.writers.push(whole.program.clone());
        }
        Ok(())
    }

    fn run_case(
        &mut self,
        case: &mut Case,
        framework: Framework,
        budget: &Budget,
    ) -> Result<(), Error> {
        files::remove(&self.report)?;
        let mut reporting = Case {
            program: case.program.with(framework.report_flags(&self.report)),
            ..case.clone()
        };
        self.run_in_clean_copy(&mut reporting, budget)?;
        // The report takes the place of what Catch2 prints.
        if has_failed(&reporting) && framework != Framework::GoogleTest {
            self.run_in_clean_copy(case, budget)?;
        }
        if !has_failed(case) {
            *case = Case {
                program: case.program.clone(),
                ..reporting
            };
        }
        match (&case.status, framework.reported(&self.report)) {
            (Status::Passed, Reported::Skipped) => case.status = Status::NotRun("skipped".into()),
            (Status::Passed, Reported::Absent) => {
                case.status = Status::Failed("it exits before the case has ended".into())
            }
            _ => {}
        }
        Ok(())
    }

    /// The tests that the program gives. Where it and its cases differ, the program is right.
    fn run_in_turn(&mut self, mut split: Split) -> Result<Vec<Case>, Error> {
        let a_case_runs = split
            .cases
            .iter()
            .any(|it| !matches!(it.status, Status::NotRun(_)));
        let runs_whole = split.cases.is_empty() || split.is_complete && a_case_runs;
        if !runs_whole {
            for case in split
                .cases
                .iter_mut()
                .filter(|it| it.status == Status::Passed)
            {
                self.run(case, &split.budget)?;
            }
            return Ok(split.cases);
        }
        if split.whole.status == Status::Passed {
            let mut plain = split.plain.unwrap_or(split.whole.clone());
            plain.status = Status::Passed;
            // What it depends on has run before, and may not be able to run twice.
            if plain.before.is_empty() {
                plain.leftovers.clear();
            }
            self.run(&mut plain, &split.budget)?;
            (split.whole.status, split.whole.time) = (plain.status, plain.time);
        }
        Ok(
            match a_case_runs && has_failed(&split.whole) == split.cases.iter().any(has_failed) {
                true => split.cases,
                false => vec![split.whole],
            },
        )
    }

    fn run_in_clean_copy(&mut self, case: &mut Case, budget: &Budget) -> Result<(), Error> {
        self.run(case, budget)?;
        let (home, mut left) = (self.build.home(), self.build.copy.leftovers());
        left.retain(|it| it.extension().is_none_or(|it| it != "gcda"));
        left.iter().try_for_each(|it| files::remove(it))?;
        case.leftovers = left
            .iter()
            .filter_map(|it| Some(it.strip_prefix(home).ok()?.into()))
            .collect();
        Ok(())
    }

    fn run(&mut self, case: &mut Case, budget: &Budget) -> Result<(), Error> {
        let output = self.runner.run(case, budget)?;
        let text = output.text();
        let why = match (case.program.rules.judge(&output), output.status) {
            (_, Exit::Hung) => Some(format!(
                "it was {}",
                output.usage.excess(budget).unwrap_or("stopped".into())
            )),
            (Outcome::Failed(why), _) => Some(why),
            (Outcome::Skipped, _) => {
                case.status = Status::NotRun("skipped".into());
                None
            }
            (Outcome::Passed, _) => framework::ran_nothing(&text).map(|why| {
                case.program = Program::failing(why);
                why.into()
            }),
        };
        if let Some(why) = why {
            case.status = Status::Failed(
                format!("{}\n{why}", step::last_lines(&text))
                    .trim_start()
                    .into(),
            );
        }
        case.time = output.usage.wall;
        Ok(())
    }
}
