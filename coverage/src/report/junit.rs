//! Tests, floors and mutants as JUnit cases. The failures are exactly the findings.

use ginproof_harness::{CaseResult, CaseStatus, Error, Finding, Report, junit};

use crate::gate::{Results, Rule};
use crate::model::{Status, Verdict};

fn case(suite: &str, class: &str, name: &str, not_run: Option<String>) -> CaseResult {
    let case = match not_run {
        Some(reason) => CaseResult::not_run(suite, name, reason),
        None => CaseResult::new(suite, name, CaseStatus::Passed),
    };
    CaseResult {
        class: class.into(),
        ..case
    }
}

pub(super) fn render(results: &Results) -> String {
    junit::render(&results.report())
}

impl Results {
    /// The cases and the findings.
    pub fn report(&self) -> Report {
        let tests = self.tests().iter().filter_map(|test| {
            let not_run = match &test.status {
                Status::Passed => None,
                Status::NotRun(why) => Some(why.clone()),
                Status::Failed(_) => return None,
            };
            Some(CaseResult {
                seconds: Some(test.seconds),
                ..case("tests", &test.binary_id, &test.name, not_run)
            })
        });
        let files = self.files().iter();
        let held = files.filter(|file| file.floor.is_some() && file.missed_floor().is_none());
        let floors = held.map(|file| {
            let not_run = file.hits.is_empty().then(|| "not built".into());
            case("floors", &file.unit, &file.path, not_run)
        });
        let outcomes = self.outcomes().iter();
        let mutants = outcomes
            .filter(|it| it.verdict != Verdict::Missed)
            .map(|it| {
                let not_run = (!it.verdict.is_kill()).then(|| it.verdict.to_string());
                case("mutants", &it.mutant.package, &it.mutant.name, not_run)
            });
        let findings = self.findings().into_iter().map(|it| {
            let finding = Finding::new(it.id, it.message, it.replay).with_detail(it.detail);
            match it.file {
                Some(file) => finding.in_file(file, it.line),
                None => finding,
            }
        });
        let findings: Vec<_> = findings.collect();
        let failures = findings.iter().map(|finding| {
            let suite = match &*finding.id {
                Rule::TEST_FAILED | Rule::TEST_FLAKY => "tests",
                Rule::FLOOR_MISSED | Rule::FLOOR_UNMEASURED => "floors",
                _ => "mutants",
            };
            CaseResult::of_finding(suite, finding.clone())
        });
        let mut cases: Vec<_> = tests.chain(floors).chain(mutants).chain(failures).collect();
        cases.sort_by_key(|case| {
            ["tests", "floors", "mutants"]
                .iter()
                .position(|it| *it == case.suite)
        });
        Report {
            cases,
            findings,
            error: self.no_verdict().map(Error::cannot_run),
            ..Report::default()
        }
    }
}
