//! nextest's machine-readable output: its list of tests, its JUnit report and its exit status.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Deserialize;

use crate::error::At;
use crate::model::{Status, Test};
use crate::{Error, files};

/// The exit status when tests fail.
pub(crate) const TESTS_FAILED: i32 = 100;
/// The exit statuses for arguments and for settings that nextest refuses.
pub(crate) const BAD_ARGUMENTS: [i32; 2] = [2, 96];
/// The exit statuses when a program cannot list its tests, and when a setup script fails. Both
/// may run mutated code.
pub(crate) const FAILED_BEFORE_TESTS: [i32; 2] = [104, 105];
/// How many lines of each stream of a failed test are kept.
const OUTPUT_LINES: usize = 30;
const NO_RESULT: &str = "nextest gave no result";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct TestList {
    rust_suites: BTreeMap<String, ListedBinary>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ListedBinary {
    package_name: String,
    binary_name: String,
    status: String,
    testcases: BTreeMap<String, ListedTest>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ListedTest {
    filter_match: FilterMatch,
}

#[derive(Deserialize)]
struct FilterMatch {
    /// Why the test will not run.
    reason: Option<String>,
}

/// The tests of `nextest list`. One that should run has failed until [`record`] says otherwise.
pub(crate) fn listed(json: &str) -> Result<Vec<Test>, Error> {
    let list: TestList = serde_json::from_str(json).map_err(|error| unreadable("list", error))?;
    let mut tests = Vec::new();
    for (binary_id, suite) in list.rust_suites {
        let cases = suite.testcases.into_iter();
        let mut cases = Vec::from_iter(cases.map(|(name, it)| (name, it.filter_match.reason)));
        if suite.status != "listed" {
            cases.push(("(the whole binary)".into(), Some("default-filter".into())));
        }
        tests.extend(cases.into_iter().map(|(name, skipped)| Test {
            unit: suite.package_name.clone(),
            package: suite.package_name.clone(),
            binary_id: binary_id.clone(),
            target: suite.binary_name.clone(),
            name,
            status: skipped.map_or(Status::Failed(NO_RESULT.into()), Status::NotRun),
            seconds: 0.0,
        }));
    }
    Ok(tests)
}

/// A test that ran.
pub(crate) struct TestResult {
    /// `BINARY-ID TEST`
    name: String,
    seconds: f64,
    /// The output of a test that failed.
    failure: Option<String>,
    /// Whether SIGTERM ended it. That is how nextest cancels a test after another has failed.
    is_terminated: bool,
}

pub(crate) fn read_junit(path: &Path) -> Result<Vec<TestResult>, Error> {
    parse_junit(&files::read_text(path).at(path)?)
}

fn parse_junit(xml: &str) -> Result<Vec<TestResult>, Error> {
    // nextest passes on some characters from a test's output that XML doesn't allow.
    let xml = ginproof_harness::markup::legal_in_xml(xml);
    let report = roxmltree::Document::parse(&xml).map_err(|error| unreadable("report", error))?;
    let mut results = Vec::new();
    for case in report.descendants() {
        let child = |tag: &str| case.children().find(|node| node.has_tag_name(tag));
        if !case.has_tag_name("testcase") || child("skipped").is_some() {
            continue;
        }
        let field = |name| case.attribute(name).unwrap_or_default();
        let stream = |tag| child(tag).and_then(|node| node.text()).unwrap_or_default();
        let failure = child("failure").or_else(|| child("error"));
        let how = failure.map(|it| it.attribute("type").unwrap_or("failure"));
        let message = failure.and_then(|it| it.attribute("message"));
        results.push(TestResult {
            name: format!("{} {}", field("classname"), field("name")),
            seconds: field("time").parse().unwrap_or(0.0),
            failure: how.map(|how| explain(how, stream("system-out"), stream("system-err"))),
            is_terminated: how.is_some_and(|it| it.starts_with("test abort"))
                && message.is_some_and(|it| it.contains("SIGTERM")),
        });
    }
    Ok(results)
}

/// Fills in the results of a run.
pub(crate) fn record(tests: &mut [Test], results: Vec<TestResult>) {
    let results: HashMap<_, _> = results.iter().map(|it| (&it.name, it)).collect();
    for test in tests {
        if let Some(result) = results.get(&test.full_name()) {
            test.seconds = result.seconds;
            test.status = (result.failure.clone()).map_or(Status::Passed, Status::Failed);
        }
    }
}

/// The name and the output of each test that failed, sorted, without those that nextest cancelled.
pub(crate) fn failures(mut results: Vec<TestResult>) -> Vec<(String, String)> {
    if (results.iter()).any(|it| it.failure.is_some() && !it.is_terminated) {
        results.retain(|it| !it.is_terminated);
    }
    results.sort_by(|a, b| a.name.cmp(&b.name));
    let failure = |it: TestResult| Some((it.name, it.failure?));
    results.into_iter().filter_map(failure).collect()
}

/// What a failed test printed, without the lines that libtest adds.
fn explain(how: &str, stdout: &str, stderr: &str) -> String {
    let own = stdout.split("\nfailures:\n").next().unwrap_or_default();
    let mut lines = [output_tail(own), output_tail(stderr)].concat();
    lines.push(format!("({how})"));
    lines.join("\n")
}

/// The end of one stream of a failed test.
pub(crate) fn output_tail(stream: &str) -> Vec<String> {
    let lines: Vec<_> = stream.lines().filter(|line| !is_noise(line)).collect();
    let cut = lines.len().saturating_sub(OUTPUT_LINES);
    let note = (cut > 0).then(|| format!("({cut} earlier lines)"));
    let tail = lines[cut..].iter().map(|line| line.to_string());
    note.into_iter().chain(tail).collect()
}

fn is_noise(line: &str) -> bool {
    line.trim().is_empty()
        || line == "running 1 test"
        || line.starts_with("note: run with `RUST_BACKTRACE")
        || line.starts_with("test ") && line.ends_with(" ... FAILED")
}

fn unreadable(what: &str, error: impl std::fmt::Display) -> Error {
    Error::CannotRun(format!("cannot read nextest's {what}: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_shows_the_end_of_what_the_test_itself_printed() {
        let stdout = "\nrunning 1 test\ntest this\ntest t ... FAILED\n\nfailures:\n    t\n";
        let stderr = "x\n".repeat(OUTPUT_LINES + 2) + "note: run with `RUST_BACKTRACE=1`\n";
        let end = "x\n".repeat(OUTPUT_LINES);
        assert_eq!(
            explain("abort", stdout, &stderr),
            format!("test this\n(2 earlier lines)\n{end}(abort)")
        );
    }

    #[test]
    fn only_a_reported_success_is_a_pass() {
        let mut tests = listed(
            r#"{"rust-suites": {"p::t": {"package-name": "p", "binary-name": "t", "status": "listed",
                "testcases": {"bad": {"filter-match": {}}, "good": {"filter-match": {}},
                    "ignored": {"filter-match": {"reason": "ignored"}}, "lost": {"filter-match": {}}}}}}"#,
        )
        .unwrap();
        let junit = r#"<testsuites><testcase classname="p::t" name="good" time="0.5"/>
            <testcase classname="p::other" name="lost"/>
            <testcase classname="p::t" name="lost"><skipped/></testcase>
            <testcase classname="p::t" name="bad"><error type="exec"/><system-err>no &lt;file></system-err></testcase>
            </testsuites>"#;
        record(&mut tests, parse_junit(junit).unwrap());
        let statuses: Vec<_> = tests.into_iter().map(|test| test.status).collect();
        let expected = [
            Status::Failed("no <file>\n(exec)".into()),
            Status::Passed,
            Status::NotRun("ignored".into()),
            Status::Failed("nextest gave no result".into()),
        ];
        assert_eq!(statuses, expected);
    }

    const TERMINATED: &str = r#"<testcase classname="p" name="a"><system-out>one</system-out>
        <failure type="test abort" message="process aborted with signal 15 (SIGTERM)"/></testcase>"#;

    #[test]
    fn neither_a_cancelled_test_nor_printed_text_is_a_failure() {
        let junit = format!(
            r#"<testsuites>{TERMINATED}<testcase classname="p" name="b">
            <failure type="exit" message="SIGTERM"/><system-out>FAIL [ 1.0s] p c</system-out>
            </testcase></testsuites>"#
        );
        let expected = [("p b".into(), "FAIL [ 1.0s] p c\n(exit)".into())];
        assert_eq!(failures(parse_junit(&junit).unwrap()), expected);
    }

    #[test]
    fn a_test_that_ends_itself_by_sigterm_is_a_failure() {
        let expected = [("p a".into(), "one\n(test abort)".into())];
        assert_eq!(failures(parse_junit(TERMINATED).unwrap()), expected);
    }
}
