//! Runs each test once without a mutant, and splits the programs whose cases pass alone.
//!
//! Tests run one at a time and in CTest's order, as `ctest` runs them by default. A program that is
//! split also runs whole, since its cases may disturb each other.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::case::{Case, Program, Runner};
use super::ctest::Registered;
use super::filter::TestFilter;
use super::framework::{self, Framework, Reported};
use super::rules::Outcome;
use crate::backend::cmake::build::Build;
use crate::backend::cmake::lines;
use crate::model::Status;
use crate::process::{Budget, Exit};
use crate::{Error, files, step};

const LONGEST: Duration = Duration::from_secs(300);
/// A test's own limit is for an optimized build.
const SLOWDOWN: u32 = 5;
const WHOLE: &str = "(program)";

pub(crate) fn run_once(
    build: &Build,
    tests: &[Registered],
    filter: &TestFilter,
    timeout: Option<Duration>,
) -> Result<Vec<Case>, Error> {
    let mut run = FirstRun {
        runner: Runner::start(build)?,
        report: build.copy.scratch.path().join("report.xml"),
        frameworks: HashMap::new(),
        filter,
    };
    let (groups, mut programs) = (groups(tests), Vec::new());
    for (index, test) in tests.iter().enumerate() {
        let time = test.timeout.or(timeout).unwrap_or(LONGEST);
        let cpu = test.timeout.map_or(time, |it| it.saturating_mul(SLOWDOWN));
        let budget = Budget {
            cpu,
            cpu_of_threads: cpu,
            asleep: time,
            ..Budget::UNLIMITED
        };
        let mut program = run.split(whole(tests, index, groups[index]), test, budget)?;
        if program.also_runs_whole() {
            run.run_cases(&mut program)?;
        }
        programs.push(program);
    }
    // Each line is to count once, as under `ctest`.
    lines::forget(build)?;
    build.copy.reset()?;
    let mut all = Vec::new();
    for program in programs {
        all.extend(run.finish(program)?);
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

/// The test at `index`, with all that has to run before and after it.
fn whole(tests: &[Registered], index: usize, group: Option<usize>) -> Case {
    fn add_needs(
        tests: &[Registered],
        index: usize,
        seen: &mut Vec<usize>,
        order: &mut Vec<usize>,
    ) {
        if !seen.contains(&index) && tests[index].left_out.is_none() {
            seen.push(index);
            for name in &tests[index].depends {
                (0..tests.len())
                    .filter(|&it| tests[it].name == *name)
                    .for_each(|it| add_needs(tests, it, seen, order));
            }
            order.push(index);
        }
    }
    let (test, mut order) = (&tests[index], Vec::new());
    add_needs(tests, index, &mut Vec::new(), &mut order);
    let fixtures = Vec::from_iter(
        order
            .iter()
            .flat_map(|&it| tests[it].sets_up.iter().chain(&tests[it].requires)),
    );
    let cleans_up = |it: &usize| {
        !order.contains(it)
            && tests[*it].left_out.is_none()
            && tests[*it].cleans_up.iter().any(|it| fixtures.contains(&it))
    };
    let program = |index: usize| match &tests[index].program {
        it if it.arguments.is_empty() => Program::failing(&format!(
            "CTest cannot find the program of {}",
            tests[index].name
        )),
        it => it.clone(),
    };
    let file = test
        .program
        .arguments
        .first()
        .and_then(|it| Path::new(it).file_name());
    let file = file
        .map(|it| it.to_string_lossy())
        .filter(|it| *it != test.name);
    Case {
        binary: file.as_deref().unwrap_or(&test.name).into(),
        name: file.map_or(WHOLE.into(), |_| test.name.clone()),
        program: program(index),
        before: order
            .iter()
            .copied()
            .filter(|&it| it != index)
            .map(program)
            .collect(),
        after: (0..if fixtures.is_empty() { 0 } else { tests.len() })
            .filter(cleans_up)
            .map(program)
            .collect(),
        group,
        is_serial: test.is_serial || order.iter().any(|&it| tests[it].is_serial),
        status: test
            .left_out
            .map_or(Status::Passed, |it| Status::NotRun(it.into())),
        time: Duration::ZERO,
    }
}

/// For each test that shares a lock, a fixture or another test, a number that all those have.
fn groups(tests: &[Registered]) -> Vec<Option<usize>> {
    let (mut groups, mut owners) = (vec![None; tests.len()], HashMap::new());
    let needed = Vec::from_iter(tests.iter().flat_map(|it| &it.depends));
    for (index, test) in tests.iter().enumerate() {
        let fixtures = [&test.sets_up, &test.cleans_up, &test.requires]
            .into_iter()
            .flatten();
        let others = test
            .depends
            .iter()
            .chain(needed.contains(&&test.name).then_some(&test.name));
        let shared = (test.locks.iter().map(|it| ("lock", it)))
            .chain(fixtures.map(|it| ("fixture", it)))
            .chain(others.map(|it| ("test", it)));
        for name in shared {
            groups[index] = Some(index);
            let joined = groups[*owners.entry(name).or_insert(index)];
            groups
                .iter_mut()
                .filter(|it| **it == joined)
                .for_each(|it| *it = Some(index));
        }
    }
    groups
}

struct Split {
    whole: Case,
    budget: Budget,
    /// Empty unless it is split.
    cases: Vec<Case>,
    framework: Option<Framework>,
    /// Whether the user's filter leaves all of them.
    is_complete: bool,
    /// Whether a case that was asked for did not run.
    has_unreported: bool,
}

impl Split {
    fn also_runs_whole(&self) -> bool {
        self.cases.len() > 1 && self.is_complete
    }
}

struct FirstRun<'a> {
    runner: Runner,
    report: PathBuf,
    frameworks: HashMap<PathBuf, Option<Framework>>,
    filter: &'a TestFilter,
}

impl FirstRun<'_> {
    fn split(&mut self, whole: Case, test: &Registered, budget: Budget) -> Result<Split, Error> {
        let mut split = Split {
            whole,
            budget,
            cases: Vec::new(),
            framework: None,
            is_complete: true,
            has_unreported: false,
        };
        let (whole, program) = (&mut split.whole, &test.program);
        let file = Path::new(&program.dir).join(program.arguments.first().map_or("", |it| it));
        let framework = *self
            .frameworks
            .entry(file)
            .or_insert_with_key(|it| Framework::of(it));
        let Some(framework) = framework.filter(|_| whole.status == Status::Passed) else {
            return Ok(split);
        };
        files::remove(&self.report)?;
        let lister = Case {
            program: framework.lister(program, &self.report),
            ..whole.clone()
        };
        let output = self.runner.run(&lister, &budget)?;
        let names = framework
            .cases(&output.text(), &self.report)
            .filter(|_| output.status.code().is_some());
        match names.as_deref() {
            Some([]) if framework.is_filtered(program) => {
                whole.program = Program::failing("its filter matches no case")
            }
            Some([]) => whole.status = Status::NotRun("it has no case".into()),
            Some(names) if framework.can_split(program) => {
                for name in names {
                    let mut case = Case {
                        // With `gtest_discover_tests`, CTest already has a name for each.
                        binary: if names.len() == 1 {
                            &whole.binary
                        } else {
                            &test.name
                        }
                        .clone(),
                        name: if names.len() == 1 && whole.name != WHOLE {
                            &whole.name
                        } else {
                            name
                        }
                        .clone(),
                        program: framework.only(program, name),
                        ..whole.clone()
                    };
                    if framework.is_disabled(program, name) {
                        case.status = Status::NotRun("disabled".into());
                    } else if !self.filter.takes(&case) && !self.filter.names_exactly(whole) {
                        (case.status, split.is_complete) =
                            (Status::NotRun("filtered out".into()), false);
                    }
                    split.cases.push(case);
                }
                split.framework = Some(framework);
            }
            _ => {}
        }
        Ok(split)
    }

    fn run_cases(&mut self, split: &mut Split) -> Result<(), Error> {
        let Some(framework) = split.framework else {
            return Ok(());
        };
        for case in split
            .cases
            .iter_mut()
            .filter(|it| it.status == Status::Passed)
        {
            files::remove(&self.report)?;
            let mut reporting = Case {
                program: case.program.with(framework.report_flags(&self.report)),
                ..case.clone()
            };
            self.run(&mut reporting, &split.budget)?;
            (case.status, case.time) = (reporting.status, reporting.time);
            match (&case.status, framework.reported(&self.report)) {
                (Status::Passed, Reported::Skipped) => {
                    case.status = Status::NotRun("skipped".into())
                }
                (Status::Passed, Reported::Absent) => {
                    (case.status, split.has_unreported) = (
                        Status::Failed("it exits before the case has ended".into()),
                        true,
                    );
                }
                // The report has taken the place of what Catch2 prints.
                (Status::Failed(_), _) if framework != Framework::GoogleTest => {
                    let mut plain = case.clone();
                    self.run(&mut plain, &split.budget)?;
                    if matches!(plain.status, Status::Failed(_)) {
                        case.status = plain.status;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn finish(&mut self, mut split: Split) -> Result<Vec<Case>, Error> {
        let has_failed = |it: &Case| matches!(it.status, Status::Failed(_));
        if !split.also_runs_whole() {
            self.run_cases(&mut split)?;
        }
        let a_case_fails = split.cases.iter().any(has_failed);
        let is_settled = !split.also_runs_whole() && (!split.has_unreported || !split.is_complete);
        if !split.cases.is_empty() && is_settled {
            return Ok(split.cases);
        }
        let whole = &mut split.whole;
        if split.cases.is_empty() && whole.status == Status::Passed && !self.filter.takes(whole) {
            whole.status = Status::NotRun("filtered out".into());
        } else if whole.status == Status::Passed {
            self.run(whole, &split.budget)?;
        }
        // Where the two differ, the program as the user runs it is right.
        Ok(
            match !split.cases.is_empty() && has_failed(whole) == a_case_fails {
                true => split.cases,
                false => vec![split.whole],
            },
        )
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
