//! The tests, exactly as nextest would start them.
//!
//! nextest runs them once through a target runner that only writes down each command. So its
//! filters, groups and variables hold, without our imitating any of them.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::compiler::Compiler;
use crate::backend::cargo::cargo_test::doctests::{self, Action};
use crate::backend::cargo::nextest::{command as nextest, results};
use crate::backend::cargo::sandbox::{Sandbox, TestScope};
use crate::engine::mutator::{TestChoice, Until};
use crate::engine::trial::{Suite, TestCommand};
use crate::error::At;
use crate::model::Status;
use crate::process::Output;
use crate::{Error, files, step};

const SLOT: &str = "NEXTEST_TEST_GLOBAL_SLOT";
const STACK: &str = "RUST_MIN_STACK";
const DEFAULT_STACK: u64 = 2 << 20;
/// Woven functions have larger frames, which must not overflow a stack that was large enough.
const STACK_FACTOR: u64 = 4;
/// `/proc` has the variables whose names the shell drops. An empty field ends the record.
const RECORDER: &str = r#"records=$1; shift
[ -n "$NEXTEST_TEST_NAME" ] || exec "$@"
{ printf '%s\0' "$PWD" "$#" "$@"; cat /proc/$$/environ; printf '\0'; } >>"$records/$$"
"#;

fn variable<'a>(test: &'a TestCommand, name: &str) -> Option<&'a str> {
    let mut variables = test.variables.iter();
    str::from_utf8(variables.find_map(|variable| value_of(variable, name))?).ok()
}

fn value_of<'a>(variable: &'a OsStr, name: &str) -> Option<&'a [u8]> {
    let rest = variable.as_bytes().strip_prefix(name.as_bytes())?;
    rest.strip_prefix(b"=")
}

/// Builds the woven tree and, if that succeeds, records its tests for [`read`].
pub(crate) fn build(
    sandbox: &Sandbox,
    compiler: &Compiler,
    scope: &TestScope,
) -> Result<Command, Error> {
    let records = records(sandbox);
    files::remove(&records)?;
    fs::create_dir(&records).at(&records)?;
    let script = sandbox.copy.write("record.sh", RECORDER)?;
    let runner =
        [Path::new("sh"), &script, &records].map(|word| word.to_string_lossy().into_owned());
    let runner = match sandbox.program_runner("woven-programs", &runner)? {
        Some(first) => vec![first.path.to_string_lossy().into_owned()],
        None => runner.to_vec(),
    };
    let (target, runner) = (&sandbox.cargo_config.target, toml::Value::from(runner));
    let flags = [format!("--config=target.{target}.runner={runner}")];
    let command = nextest::test(sandbox, scope, TestChoice::AllBut(&[]), Until::End, &flags)?;
    Ok(compiler.woven(command))
}

fn records(sandbox: &Sandbox) -> PathBuf {
    sandbox.copy.home.join("tests")
}

fn suite(sandbox: &Sandbox, tests: Vec<TestCommand>, jobs: usize) -> Suite {
    let jobs = jobs.min(tests.len()).max(1);
    Suite {
        tests,
        jobs,
        is_concurrent: jobs > 1 || sandbox.options.shard.is_some(),
        turns: sandbox.turns.clone(),
        slot_variable: SLOT,
    }
}

/// `None` unless every test that nextest says it ran was recorded.
pub fn read(sandbox: &Sandbox, output: &Output) -> Option<Suite> {
    let mut strings = HashSet::new();
    let mut tests = Vec::new();
    for entry in fs::read_dir(records(sandbox)).ok()? {
        tests.extend(read_record(&entry.ok()?.path(), &mut strings)?);
    }
    for test in &mut tests {
        let [binary, name] =
            ["NEXTEST_BINARY_ID", "NEXTEST_TEST_NAME"].map(|it| variable(test, it));
        test.name = format!("{} {}", binary?, name?);
        let passed = sandbox.request.passed.and_then(|it| it.get(&test.name));
        test.known_time = passed.copied().unwrap_or_default();
    }
    let ran = results::read_junit(&nextest::junit_path(sandbox)).ok()?;
    if !output.status.success() || ran.len() != tests.len() {
        return None;
    }
    tests.sort_by(|a, b| a.name.cmp(&b.name));
    let mut groups = HashMap::new();
    for (index, test) in tests.iter_mut().enumerate() {
        let group = variable(test, "NEXTEST_TEST_GROUP").filter(|group| *group != "@global");
        test.lock = group.map_or(index, |it| *groups.entry(it.to_owned()).or_insert(index));
    }
    let threads = (tests.first()).and_then(|it| variable(it, "NEXTEST_TEST_THREADS")?.parse().ok());
    let threads = threads.unwrap_or(1);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let settings = nextest::settings(sandbox).ok()?.to_string();
    let jobs = match sandbox.options.jobs {
        _ if settings.contains("threads-required") => 1,
        // A number other than the default is the suite's own limit.
        Some(jobs) if threads == cores && sandbox.request.test_arguments.threads.is_none() => {
            jobs.get()
        }
        Some(jobs) => jobs.get().min(threads),
        None => threads,
    };
    Some(suite(sandbox, tests, jobs))
}

/// Builds the doctests of the woven tree. `None` unless each one that should run
/// was built and recorded.
pub fn of_doctests(
    sandbox: &Sandbox,
    compiler: &Compiler,
    scope: &TestScope,
) -> Result<Option<Suite>, Error> {
    let output = step::attempt(&mut compiler.doctests(sandbox, scope, Action::Record)?)?;
    let reported = doctests::parse(&String::from_utf8_lossy(&output.stdout));
    // Each doctest that is recorded fails, so only with none does the status tell anything.
    if reported.is_empty() && !output.status.success() {
        return Ok(None);
    }
    Ok(read_doctests(sandbox, &reported))
}

fn read_doctests(sandbox: &Sandbox, reported: &[doctests::Doctest]) -> Option<Suite> {
    let dir = sandbox.doctest_dir();
    let mut unclaimed = doctests::records(&dir);
    let (mut records, mut should_fail) = (Vec::new(), Vec::new());
    for doctest in reported {
        match doctest.status {
            Status::Failed(_) => records.push((doctest.record(&dir)?, doctest.full_name(), false)),
            Status::Passed if doctest.runs => should_fail.push(doctest.full_name()),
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
        tests.push(TestCommand {
            name,
            lock,
            should_fail,
            ..test
        });
    }
    let cores = std::thread::available_parallelism().ok();
    let jobs = sandbox.options.jobs.or(cores).map_or(1, usize::from);
    let threads = sandbox.request.test_arguments.threads;
    let jobs = threads.map_or(jobs, |it| it.get().min(jobs));
    Some(suite(sandbox, tests, jobs))
}

fn read_record(file: &Path, strings: &mut HashSet<Arc<OsStr>>) -> Option<Vec<TestCommand>> {
    let bytes = fs::read(file).ok()?;
    let mut fields = bytes.strip_suffix(b"\0")?.split(|&it| it == 0).peekable();
    let mut tests = Vec::new();
    while fields.peek().is_some() {
        tests.push(parse(&mut fields, strings)?);
    }
    Some(tests)
}

fn parse<'a>(
    fields: &mut impl Iterator<Item = &'a [u8]>,
    strings: &mut HashSet<Arc<OsStr>>,
) -> Option<TestCommand> {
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
    let count: NonZeroUsize = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
    let mut test = TestCommand::default();
    test.command.push(dir);
    (test.command).extend(fields.take(count.get()).map(&mut shared));
    (test.variables).extend(fields.take_while(|it| !it.is_empty()).map(&mut shared));
    let stack = variable(&test, STACK).and_then(|size| size.parse().ok());
    let stack = stack.unwrap_or(DEFAULT_STACK).saturating_mul(STACK_FACTOR);
    (test.variables).retain(|it| value_of(it, STACK).or(value_of(it, SLOT)).is_none());
    (test.variables).push(shared(format!("{STACK}={stack}").as_bytes()));
    Some(test)
}

/// Whether nextest runs setup or wrapper scripts, or a target runner of the user's. A recorded
/// command would lack their effects.
pub(crate) fn needs_nextest(sandbox: &Sandbox) -> Result<bool, Error> {
    let settings = nextest::settings(sandbox)?;
    let has_scripts = settings.contains_key("scripts") || settings.contains_key("script");
    Ok(has_scripts || !sandbox.cargo_config.runner.is_empty())
}
