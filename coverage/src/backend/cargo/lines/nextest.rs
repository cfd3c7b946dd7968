//! What nextest lists, and what its JUnit report says became of each test.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use crate::Error;
use crate::model::{Status, Test};

/// How many lines of each stream of a failed test are kept.
const OUTPUT_LINES: usize = 30;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct List {
    rust_suites: BTreeMap<String, Suite>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Suite {
    package_name: String,
    binary_name: String,
    status: String,
    testcases: BTreeMap<String, Case>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Case {
    filter_match: Match,
}

#[derive(Deserialize)]
struct Match {
    /// Why the test will not run.
    reason: Option<String>,
}

/// The tests of `nextest list`. One that should run has failed until [`record`] says otherwise.
pub(super) fn listed(json: &str) -> Result<Vec<Test>, Error> {
    let list: List = serde_json::from_str(json).map_err(|error| unreadable("list", error))?;
    let mut tests = Vec::new();
    for (binary_id, suite) in list.rust_suites {
        let mut cases: Vec<_> = suite
            .testcases
            .into_iter()
            .map(|(name, case)| (name, case.filter_match.reason))
            .collect();
        if suite.status != "listed" {
            cases.push(("(the whole binary)".into(), Some("default-filter".into())));
        }
        tests.extend(cases.into_iter().map(|(name, skipped)| Test {
            unit: suite.package_name.clone(),
            package: suite.package_name.clone(),
            binary_id: binary_id.clone(),
            target: suite.binary_name.clone(),
            name,
            status: skipped.map_or(
                Status::Failed("nextest gave no result".into()),
                Status::NotRun,
            ),
            seconds: 0.0,
        }));
    }
    Ok(tests)
}

/// Fills in the results of a run.
pub(super) fn record(tests: &mut [Test], junit: &str) -> Result<(), Error> {
    // nextest passes on some characters from a test's output that XML doesn't allow.
    let junit = ginproof_harness::markup::legal_in_xml(junit);
    let report = roxmltree::Document::parse(&junit).map_err(|error| unreadable("report", error))?;
    let cases = report
        .descendants()
        .filter(|node| node.has_tag_name("testcase"));
    let cases: HashMap<_, _> = cases
        .map(|case| ((case.attribute("classname"), case.attribute("name")), case))
        .collect();
    for test in tests {
        let Some(case) = cases.get(&(Some(&*test.binary_id), Some(&*test.name))) else {
            continue;
        };
        let child = |tag: &str| case.children().find(|node| node.has_tag_name(tag));
        if child("skipped").is_some() {
            continue;
        }
        test.seconds = case
            .attribute("time")
            .and_then(|time| time.parse().ok())
            .unwrap_or(0.0);
        test.status = match child("failure").or_else(|| child("error")) {
            Some(failure) => {
                let stream = |tag| child(tag).and_then(|node| node.text()).unwrap_or_default();
                let how = failure.attribute("type").unwrap_or("failure");
                Status::Failed(explain(how, stream("system-out"), stream("system-err")))
            }
            None => Status::Passed,
        };
    }
    Ok(())
}

/// What a failed test said, without the lines that libtest adds.
fn explain(how: &str, stdout: &str, stderr: &str) -> String {
    let own = stdout.split("\nfailures:\n").next().unwrap_or_default();
    let lines = [
        last_lines(own),
        last_lines(stderr),
        vec![format!("({how})")],
    ];
    lines.concat().join("\n")
}

/// The end of one stream of a failed test.
pub(super) fn last_lines(stream: &str) -> Vec<String> {
    let said: Vec<_> = stream.lines().filter(|line| !is_noise(line)).collect();
    let cut = said.len().saturating_sub(OUTPUT_LINES);
    let note = (cut > 0).then(|| format!("({cut} earlier lines)"));
    note.into_iter()
        .chain(said[cut..].iter().map(|line| line.to_string()))
        .collect()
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
    fn a_failure_shows_the_end_of_what_the_test_itself_said() {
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
            <testcase classname="p::t" name="bad"><error type="exec"/><system-err>no &lt;file></system-err></testcase>
            </testsuites>"#;
        record(&mut tests, junit).unwrap();
        let statuses: Vec<_> = tests.into_iter().map(|test| test.status).collect();
        let expected = [
            Status::Failed("no <file>\n(exec)".into()),
            Status::Passed,
            Status::NotRun("ignored".into()),
            Status::Failed("nextest gave no result".into()),
        ];
        assert_eq!(statuses, expected);
    }
}
