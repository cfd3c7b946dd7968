//! Turns a test that CTest knows into the program that runs it whole, and into its cases.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::case::{Case, Program, Runner};
use super::ctest::Registered;
use super::filter::TestFilter;
use super::framework::Framework;
use crate::model::Status;
use crate::process::Budget;
use crate::{Error, files};

const LONGEST: Duration = Duration::from_secs(300);
/// A test's own limit is for an optimized build.
const SLOWDOWN: u32 = 5;
const WHOLE: &str = "(program)";
const FILTERED: &str = "filtered out";

pub(super) struct Split {
    pub whole: Case,
    /// The same as CTest has it, if `whole` has been given the earlier tests that it needs.
    pub plain: Option<Case>,
    pub budget: Budget,
    /// Empty unless it is split.
    pub cases: Vec<Case>,
    pub framework: Option<Framework>,
    /// Whether the user's filter leaves all of them.
    pub is_complete: bool,
}

pub(super) struct Splitter<'a> {
    tests: &'a [Registered],
    filter: &'a TestFilter,
    timeout: Option<Duration>,
    /// A file that a program may write its list to.
    report: PathBuf,
    frameworks: HashMap<PathBuf, Option<Framework>>,
}

impl<'a> Splitter<'a> {
    pub fn new(
        tests: &'a [Registered],
        filter: &'a TestFilter,
        timeout: Option<Duration>,
        report: PathBuf,
    ) -> Self {
        Self {
            tests,
            filter,
            timeout,
            report,
            frameworks: HashMap::new(),
        }
    }

    pub fn split(&mut self, index: usize, runner: &mut Runner) -> Result<Split, Error> {
        let test = &self.tests[index];
        let asleep = test.timeout.or(self.timeout).unwrap_or(LONGEST);
        let cpu = test
            .timeout
            .map_or(asleep, |it| it.saturating_mul(SLOWDOWN));
        let mut split = Split {
            whole: whole(self.tests, index),
            plain: None,
            budget: Budget {
                cpu,
                cpu_of_threads: cpu,
                asleep,
                ..Budget::UNLIMITED
            },
            cases: Vec::new(),
            framework: None,
            is_complete: true,
        };
        let program = &test.program;
        let file = Path::new(&program.dir).join(program.arguments.first().map_or("", |it| it));
        let framework = *self
            .frameworks
            .entry(file)
            .or_insert_with_key(|it| Framework::of(it));
        if let Some(framework) = framework.filter(|_| split.whole.status == Status::Passed) {
            files::remove(&self.report)?;
            let lister = Case {
                program: framework.lister(program, &self.report),
                ..split.whole.clone()
            };
            let output = runner.run(&lister, &split.budget)?;
            let names = framework
                .cases(&output.text(), &self.report)
                .filter(|_| output.status.code().is_some());
            match names.as_deref() {
                Some([]) if framework.is_filtered(program) => {
                    split.whole.program = Program::failing("its filter matches no case")
                }
                Some([]) => split.whole.status = Status::NotRun("it has no case".into()),
                Some(names) if framework.can_split(program) => {
                    self.add_cases(&mut split, test, framework, names)
                }
                _ => {}
            }
        }
        if split.cases.is_empty()
            && split.whole.status == Status::Passed
            && !self.filter.takes(&split.whole)
        {
            split.whole.status = Status::NotRun(FILTERED.into());
        }
        Ok(split)
    }

    fn add_cases(
        &self,
        split: &mut Split,
        test: &Registered,
        framework: Framework,
        names: &[String],
    ) {
        let whole = &split.whole;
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
                program: framework.only(&test.program, name),
                ..whole.clone()
            };
            if framework.is_disabled(&test.program, name) {
                case.status = Status::NotRun("disabled".into());
            } else if !self.filter.takes(&case) && !self.filter.names_exactly(whole) {
                (case.status, split.is_complete) = (Status::NotRun(FILTERED.into()), false);
            }
            split.cases.push(case);
        }
        split.framework = Some(framework);
    }
}

/// Adds the test at `index` to `order`, after all that it depends on.
fn add_in_order(tests: &[Registered], index: usize, seen: &mut Vec<usize>, order: &mut Vec<usize>) {
    if !seen.contains(&index) && tests[index].left_out.is_none() {
        seen.push(index);
        for name in &tests[index].depends {
            let needed = (0..tests.len()).filter(|&it| tests[it].name == *name);
            needed.for_each(|it| add_in_order(tests, it, seen, order));
        }
        order.push(index);
    }
}

/// The test at `index`, with all that has to run before and after it.
fn whole(tests: &[Registered], index: usize) -> Case {
    let (test, mut order) = (&tests[index], Vec::new());
    add_in_order(tests, index, &mut Vec::new(), &mut order);
    let chain = || order.iter().map(|&it| &tests[it]);
    let fixtures = Vec::from_iter(chain().flat_map(|it| it.sets_up.iter().chain(&it.requires)));
    let cleans_up = |it: &usize| {
        tests[*it].cleans_up.iter().any(|it| fixtures.contains(&it))
            && tests[*it].left_out.is_none()
            && !order.contains(it)
    };
    let program = |index: usize| match &tests[index].program {
        it if it.arguments.is_empty() => Program::failing(&format!(
            "CTest cannot find the program of {}",
            tests[index].name
        )),
        it => it.clone(),
    };
    let has_file = |file: &String| Program {
        dir: test.program.dir.clone(),
        arguments: vec!["ls".into(), "-dL".into(), "--".into(), file.clone()],
        ..Program::default()
    };
    let earlier = order.iter().copied().filter(|&it| it != index).map(program);
    let is_needed = |name: &&String| tests.iter().any(|it| it.depends.contains(name));
    let shared = (chain()
        .flat_map(|it| &it.locks)
        .map(|it| format!("lock {it}")))
    .chain(fixtures.iter().map(|it| format!("fixture {it}")))
    .chain(
        chain()
            .map(|it| &it.name)
            .filter(is_needed)
            .map(|it| format!("test {it}")),
    );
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
        before: earlier
            .chain(test.required_files.iter().map(has_file))
            .collect(),
        after: (0..tests.len()).filter(cleans_up).map(program).collect(),
        shared: shared.collect(),
        leftovers: Vec::new(),
        is_serial: chain().any(|it| it.is_serial),
        status: test
            .left_out
            .map_or(Status::Passed, |it| Status::NotRun(it.into())),
        time: Duration::ZERO,
    }
}
