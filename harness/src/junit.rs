//! A report as JUnit XML.

use std::collections::HashSet;

use serde_json::json;

use crate::case::{CaseResult, CaseStatus};
use crate::finding::Finding;
use crate::markup;
use crate::report::Report;

/// The report's cases, in a test suite for each [`CaseResult::suite`].
///
/// The file has a failure exactly when the report doesn't pass. So a finding that no case holds
/// gets a case of its own, and so does the lack of a verdict.
pub fn render(report: &Report) -> String {
    let held: HashSet<_> = report.cases.iter().filter_map(failure).collect();
    let failing = report.findings.iter().filter(|it| it.fails());
    let loose = failing.filter(|it| !held.contains(it));
    let no_verdict =
        (report.error.iter()).map(|why| Finding::new("no-verdict", why.to_string(), ""));
    let extra = loose.cloned().chain(no_verdict);
    let mut extra: Vec<_> = extra
        .map(|it| CaseResult::of_finding("findings", it))
        .collect();
    if report.cases.is_empty() && extra.is_empty() {
        // CI servers refuse a file with no case.
        extra.push(CaseResult::new(
            "ginproof",
            "no finding",
            CaseStatus::Passed,
        ));
    }

    let mut suites: Vec<Vec<&CaseResult>> = Vec::new();
    for case in report.cases.iter().chain(&extra) {
        match suites.iter_mut().find(|suite| suite[0].suite == case.suite) {
            Some(suite) => suite.push(case),
            None => suites.push(vec![case]),
        }
    }
    let totals = |cases: &[&CaseResult]| {
        let failures = cases.iter().filter_map(|case| failure(case)).count();
        let skipped = cases.iter().filter_map(|case| skipped(case)).count();
        json!({ "tests": cases.len(), "failures": failures, "skipped": skipped })
    };
    let case = |case: &&CaseResult| {
        let time = case.seconds.map_or("0".into(), |time| format!("{time:.3}"));
        let failure =
            failure(case).map(|it| json!([it.id, it.message, it.detail.join("\n"), it.replay]));
        json!({ "class": case.class, "name": case.name, "time": time, "failure": failure, "skipped": skipped(case) })
    };
    let suite = |cases: &Vec<&CaseResult>| {
        let listed: Vec<_> = cases.iter().map(case).collect();
        json!({ "name": cases[0].suite, "total": totals(cases), "cases": listed })
    };
    let listed: Vec<_> = suites.iter().map(suite).collect();
    let values = json!({ "total": totals(&suites.concat()), "suites": listed });
    markup::fill(include_str!("junit.xml"), values)
}

fn failure(case: &CaseResult) -> Option<&Finding> {
    case.finding.as_ref().filter(|finding| finding.fails())
}

/// A case that neither passed nor holds a failure must not read as a pass.
fn skipped(case: &CaseResult) -> Option<&str> {
    let is_skipped = case.status != CaseStatus::Passed && failure(case).is_none();
    let reason = case.reason.as_deref();
    let reason = reason.or(case.finding.as_ref().map(|finding| &*finding.message));
    let reason = reason.filter(|reason| !reason.is_empty());
    is_skipped.then(|| reason.unwrap_or(case.status.label()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Error, Severity};

    /// Each case as `SUITE/NAME`, and the tag inside it.
    fn outline(report: &Report) -> Vec<String> {
        let xml = render(report);
        let document = roxmltree::Document::parse(&xml).unwrap();
        let cases = document
            .descendants()
            .filter(|it| it.has_tag_name("testcase"));
        let line = |case: roxmltree::Node| {
            let [suite, name] =
                [case.parent().unwrap(), case].map(|it| it.attribute("name").unwrap());
            let tag = case.first_element_child().map(|it| it.tag_name().name());
            format!("{suite}/{name} {}", tag.unwrap_or("passed"))
        };
        cases.map(line).collect()
    }

    #[test]
    fn each_failing_finding_is_a_failure_and_no_other_case_reads_as_a_pass() {
        let held = Finding::new("R1", "held", "");
        let warning = Finding {
            severity: Severity::Warning,
            ..Finding::new("R2", "slow", "")
        };
        let case = |name, status, finding: &Finding| CaseResult {
            finding: Some(finding.clone()),
            ..CaseResult::new("a", name, status)
        };
        let cases = vec![
            CaseResult::new("a", "<good>", CaseStatus::Passed),
            CaseResult::not_run("b", "absent", ""),
            case("bad", CaseStatus::Failed, &held),
            case("odd", CaseStatus::Warned, &warning),
        ];
        let loose = Finding::new("R3", "loose", "").in_file("a.rs", Some(3));
        let report = Report::new("")
            .with_cases(cases)
            .with_findings([held, warning, loose]);
        let expected = [
            "a/<good> passed",
            "a/bad failure",
            "a/odd skipped",
            "b/absent skipped",
            "findings/a.rs:3: loose failure",
        ];
        assert_eq!(outline(&report), expected);
    }

    #[test]
    fn a_report_with_no_case_still_has_its_verdict() {
        assert_eq!(outline(&Report::new("")), ["ginproof/no finding passed"]);
        let broken = Error::cannot_run("no GPU").into();
        assert_eq!(outline(&broken), ["findings/no GPU failure"]);
    }
}
