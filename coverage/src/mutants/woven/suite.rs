//! The tests, exactly as nextest would start them.
//!
//! nextest runs them once through a target runner that only writes down each command. So its
//! filters, groups and variables hold, without our imitating any of them.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;

use super::compiler::Compiler;
use crate::cargo_test::doctests::{self, Action, Ending};
use crate::error::At;
use crate::mutants::lab::{Lab, Scope};
use crate::mutants::rebuild::{self, Choice};
use crate::process::Program;
use crate::turns::Turns;
use crate::{Error, files, step};

/// `/proc` has the variables whose names the shell drops. An empty field ends the record.
const RECORDER: &str = r#"records=$1; shift
[ -n "$NEXTEST_TEST_NAME" ] || exec "$@"
{ printf '%s\0' "$PWD" "$#" "$@"; cat /proc/$$/environ; printf '\0'; } >>"$records/$$"
"#;

pub(super) struct Suite {
    pub tests: Vec<Test>,
    /// How many may run at once.
    pub jobs: usize,
    /// Whether a test may have others beside it: ours, or another shard's.
    pub has_company: bool,
    pub turns: Turns,
}

#[derive(Default)]
pub(super) struct Test {
    /// `BINARY-ID TEST`
    pub name: String,
    /// Tests with the same number never run at once: a test group, or else the test alone, whose
    /// files and ports two mutants would fight over.
    pub lock: usize,
    /// Whether a failure is its pass, as for a doctest that should panic.
    pub should_fail: bool,
    /// `RUST_MIN_STACK`
    pub stack: Option<u64>,
    /// The directory, then the arguments.
    command: Vec<Arc<OsStr>>,
    /// As `NAME=VALUE`, without those that differ from run to run.
    variables: Vec<Arc<OsStr>>,
}

impl Test {
    pub fn program(&self, locks: u64) -> Program<'_> {
        Program {
            dir: &self.command[0],
            arguments: self.command[1..].iter().map(Arc::as_ref).collect(),
            variables: self.variables.iter().map(Arc::as_ref).collect(),
            locks,
        }
    }

    fn variable(&self, name: &str) -> Option<&str> {
        let mut variables = self.variables.iter();
        str::from_utf8(variables.find_map(|variable| value_of(variable, name))?).ok()
    }
}

fn value_of<'a>(variable: &'a OsStr, name: &str) -> Option<&'a [u8]> {
    let rest = variable.as_bytes().strip_prefix(name.as_bytes())?;
    rest.strip_prefix(b"=")
}

/// Builds the woven tree and, if that succeeds, records its tests for [`Suite::read`].
pub(super) fn build(lab: &Lab, compiler: &Compiler, scope: &Scope) -> Result<Command, Error> {
    let records = records(lab);
    files::remove(&records)?;
    fs::create_dir(&records).at(&records)?;
    let runner = [
        Path::new("sh"),
        &lab.write("record.sh", RECORDER)?,
        &records,
    ]
    .map(|word| word.to_string_lossy().into_owned());
    let runner = match lab.program_runner("woven-programs", &runner)? {
        Some(first) => vec![first.path.to_string_lossy().into_owned()],
        None => runner.to_vec(),
    };
    let mut command = compiler.nextest(lab, scope);
    command.arg("--cargo-message-format=json");
    command.arg(format!(
        "--config=target.{}.runner={}",
        lab.cargo_config.target,
        toml::Value::from(runner)
    ));
    command.args(rebuild::test_arguments(
        lab,
        "--no-fail-fast",
        Choice::AllBut(&[]),
    ));
    Ok(command)
}

fn records(lab: &Lab) -> PathBuf {
    lab.copy.home.join("tests")
}

impl Suite {
    fn of(lab: &Lab, tests: Vec<Test>, jobs: usize) -> Self {
        let jobs = jobs.min(tests.len()).max(1);
        Self {
            tests,
            jobs,
            has_company: jobs > 1 || lab.options.shard.is_some(),
            turns: lab.options.turns.clone(),
        }
    }

    /// `None` unless every test that nextest says it ran was recorded.
    pub fn read(lab: &Lab, output: &Output) -> Option<Self> {
        let mut strings = HashSet::new();
        let mut tests = Vec::new();
        for entry in fs::read_dir(records(lab)).ok()? {
            tests.extend(read_record(&entry.ok()?.path(), &mut strings)?);
        }
        for test in &mut tests {
            let [binary, name] =
                ["NEXTEST_BINARY_ID", "NEXTEST_TEST_NAME"].map(|it| test.variable(it));
            test.name = format!("{} {}", binary?, name?);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let (_, summary) = said.rsplit_once("  Summary [")?.1.split_once("] ")?;
        if !output.status.success() || summary.split(' ').next()?.parse() != Ok(tests.len()) {
            return None;
        }
        tests.sort_by(|a, b| a.name.cmp(&b.name));
        let mut groups = HashMap::new();
        for (index, test) in tests.iter_mut().enumerate() {
            let group = test
                .variable("NEXTEST_TEST_GROUP")
                .filter(|group| *group != "@global")
                .map(str::to_owned);
            test.lock = group.map_or(index, |group| *groups.entry(group).or_insert(index));
        }
        let threads = tests
            .first()
            .and_then(|test| test.variable("NEXTEST_TEST_THREADS")?.parse().ok())
            .unwrap_or(1);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let jobs = match lab.options.jobs {
            _ if nextest_config(lab).to_string().contains("threads-required") => 1,
            // A number other than the default is the suite's own limit.
            Some(jobs) if threads == cores => jobs.get(),
            Some(jobs) => jobs.get().min(threads),
            None => threads,
        };
        Some(Self::of(lab, tests, jobs))
    }

    /// Builds the doctests of the woven tree. `None` unless each one that should run
    /// was built and recorded.
    pub fn of_doctests(
        lab: &Lab,
        compiler: &Compiler,
        scope: &Scope,
    ) -> Result<Option<Self>, Error> {
        let output = step::attempt(&mut compiler.doctests(lab, scope, Action::Record)?)?;
        let reported = doctests::parse(&String::from_utf8_lossy(&output.stdout));
        // Each doctest that is recorded fails, so only with none does the status tell anything.
        if reported.is_empty() && !output.status.success() {
            return Ok(None);
        }
        Ok(Self::read_doctests(lab, &reported))
    }

    fn read_doctests(lab: &Lab, reported: &[doctests::Doctest]) -> Option<Self> {
        let dir = lab.doctest_dir();
        let mut unclaimed = doctests::records(&dir);
        let (mut records, mut should_fail) = (Vec::new(), Vec::new());
        for doctest in reported {
            match doctest.ending {
                Ending::Failed(_) => {
                    records.push((doctest.record(&dir)?, doctest.full_name(), false))
                }
                Ending::Passed if doctest.runs => should_fail.push(doctest.full_name()),
                _ => {}
            }
        }
        unclaimed.retain(|file| records.iter().all(|(claimed, ..)| claimed != file));
        if unclaimed.len() != should_fail.len() {
            return None;
        }
        // Those that took the recorder's failure for a pass don't say which record is whose.
        let name = match &should_fail[..] {
            [first, _, ..] => format!("{first}, or another doctest that should panic"),
            one => one.concat(),
        };
        records.extend(unclaimed.into_iter().map(|file| (file, name.clone(), true)));
        let (mut strings, mut tests) = (HashSet::new(), Vec::new());
        for (lock, (file, name, should_fail)) in records.into_iter().enumerate() {
            let test = read_record(&file, &mut strings)?.pop()?;
            tests.push(Test {
                name,
                lock,
                should_fail,
                ..test
            });
        }
        let cores = std::thread::available_parallelism().ok();
        let jobs = lab.options.jobs.or(cores).map_or(1, usize::from);
        Some(Self::of(lab, tests, jobs))
    }
}

fn read_record(file: &Path, strings: &mut HashSet<Arc<OsStr>>) -> Option<Vec<Test>> {
    let bytes = fs::read(file).ok()?;
    let mut fields = bytes
        .strip_suffix(b"\0")?
        .split(|&byte| byte == 0)
        .peekable();
    let mut tests = Vec::new();
    while fields.peek().is_some() {
        tests.push(parse(&mut fields, strings)?);
    }
    Some(tests)
}

fn parse<'a>(
    fields: &mut impl Iterator<Item = &'a [u8]>,
    strings: &mut HashSet<Arc<OsStr>>,
) -> Option<Test> {
    // Thousands of tests have nearly the same variables.
    let mut shared = |bytes: &[u8]| {
        let text = OsStr::from_bytes(bytes);
        strings.get(text).cloned().unwrap_or_else(|| {
            let text = Arc::<OsStr>::from(text);
            strings.insert(text.clone());
            text
        })
    };
    let dir = shared(fields.next()?);
    let count: usize = str::from_utf8(fields.next()?)
        .ok()?
        .parse()
        .ok()
        .filter(|&count| count > 0)?;
    let mut test = Test {
        command: [dir]
            .into_iter()
            .chain(fields.take(count).map(&mut shared))
            .collect(),
        variables: fields
            .take_while(|field| !field.is_empty())
            .map(shared)
            .collect(),
        ..Test::default()
    };
    test.stack = test
        .variable("RUST_MIN_STACK")
        .and_then(|size| size.parse().ok());
    for name in ["RUST_MIN_STACK", "NEXTEST_TEST_GLOBAL_SLOT"] {
        test.variables
            .retain(|variable| value_of(variable, name).is_none());
    }
    Some(test)
}

fn nextest_config(lab: &Lab) -> toml::Table {
    let arguments = lab
        .config
        .additional_cargo_args
        .iter()
        .chain(&lab.config.additional_cargo_test_args);
    let mut words = arguments.flat_map(|argument| argument.splitn(2, '='));
    let path = words
        .by_ref()
        .find(|word| *word == "--config-file")
        .and(words.next())
        .unwrap_or(".config/nextest.toml");
    files::read_text(&lab.copy.root.join(path))
        .ok()
        .and_then(|text| text.parse().ok())
        .unwrap_or_default()
}

/// Whether nextest runs setup or wrapper scripts, or a target runner of the user's. A recorded
/// command would lack their effects.
pub(super) fn needs_nextest(lab: &Lab) -> bool {
    let config = nextest_config(lab);
    config.contains_key("scripts")
        || config.contains_key("script")
        || !lab.cargo_config.runner.is_empty()
}
