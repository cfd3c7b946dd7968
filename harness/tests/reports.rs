//! The status of a report, and what it says of its cases.

use ginproof_harness::{CaseResult, CaseStatus, Error, Finding, Replay, Report, Severity, Status};
use rstest::rstest;
use serde_json::json;

fn finding(severity: Severity) -> Finding {
    Finding {
        severity,
        ..Finding::new("R1", "wrong", "")
    }
}

#[rstest]
#[case(&[], Status::Passed)]
#[case(&[Severity::Warning, Severity::Excused], Status::Passed)]
#[case(&[Severity::Warning, Severity::Failure], Status::Findings)]
fn only_a_failure_fails_a_report(#[case] severities: &[Severity], #[case] status: Status) {
    let findings = severities.iter().copied().map(finding);
    let report = Report::new("").with_findings(findings).blocked_by([]);
    assert_eq!(report.status(), status);
}

#[test]
fn a_case_that_could_not_run_leaves_no_verdict() {
    let case = CaseResult::not_run("suite", "put", "no GPU");
    let obstacle = case.as_obstacle(Replay::new("check"));
    let expected = Finding::new("not-run", "no GPU", "ginproof check").at("put");
    assert_eq!((&*obstacle.id, &obstacle), ("not-run", &expected));

    let failing = Report::new("").with_findings([finding(Severity::Failure)]);
    let report = failing.blocked_by([obstacle]).blocked_by([]);
    assert_eq!(report.status(), Status::CouldNotRun);
    assert_eq!(report.findings, [finding(Severity::Failure), expected]);
}

#[rstest]
#[case(Error::bad_input("why"), Status::BadInput)]
#[case(Error::cannot_run("why"), Status::CouldNotRun)]
fn an_error_decides_the_status(#[case] error: Error, #[case] status: Status) {
    let report = Report::from(error).with_findings([finding(Severity::Failure)]);
    assert_eq!(report.status(), status);
}

#[test]
fn cases_that_did_not_run_are_counted_and_listed_with_their_reason() {
    let cases = vec![
        CaseResult::new("suite", "put", CaseStatus::Passed).with("ranks", 2),
        CaseResult::not_run("suite", "get", "no GPU"),
        CaseResult::not_run("suite", "flush", "no GPU"),
    ];
    let count = |status| CaseResult::count(&cases, status);
    let statuses = [CaseStatus::Passed, CaseStatus::NotRun, CaseStatus::Failed];
    assert_eq!(statuses.map(count), [1, 2, 0]);
    assert_eq!(CaseResult::not_run_lines(&cases), "not run (2): no GPU\n");

    let expected = json!([
        {"name": "put", "result": "passed", "reason": null, "ranks": 2},
        {"name": "get", "result": "not_run", "reason": "no GPU"},
        {"name": "flush", "result": "not_run", "reason": "no GPU"},
    ]);
    assert_eq!(Report::new("").with_cases(cases).fields["cases"], expected);
}
