//! The results as the harness's report, whose failed cases are exactly the findings.

use ginproof_harness::{CaseResult, CaseStatus, Error, Report};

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

impl Results {
    /// What the command prints, as text, JSON or JUnit.
    pub fn report(&self) -> Report {
        let here = std::env::current_dir().unwrap_or_default();
        let out = self.out.strip_prefix(here).unwrap_or(&self.out);
        let (page, out) = (out.join("report.html"), out.display());
        let next = match self.shard {
            Some(_) => format!("Results: {out} (`ginproof merge` gives the verdict)"),
            None => format!("Report: {}", page.display()),
        };
        let mut report = self.cases().with_summary(self.summary());
        report.body = format!("{}\n{next}", self.table());
        report
            .with("units", self.units())
            .with("total", self.total())
            .with("uncovered", self.uncovered())
            .with("shard", self.shard)
            .with("out", &self.out)
    }

    /// A report with only the cases and the findings.
    pub(super) fn cases(&self) -> Report {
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
        let outcomes = (self.outcomes().iter()).filter(|it| it.verdict != Verdict::Missed);
        let mutants = outcomes.map(|it| {
            let not_run = (!it.verdict.is_kill()).then(|| it.verdict.to_string());
            case("mutants", &it.mutant.package, &it.mutant.name, not_run)
        });
        let findings = self.findings();
        let failures = findings.iter().map(|finding| {
            let suite = match &*finding.id {
                Rule::TEST_FAILED | Rule::TEST_FLAKY => "tests",
                Rule::FLOOR_MISSED | Rule::FLOOR_UNMEASURED => "floors",
                _ => "mutants",
            };
            CaseResult::of_finding(suite, finding.clone())
        });
        let mut cases: Vec<_> = tests.chain(floors).chain(mutants).chain(failures).collect();
        cases.sort_by_key(|case| (case.suite == "mutants", case.suite == "floors"));
        Report {
            cases,
            findings,
            error: self.no_verdict.as_ref().map(Error::cannot_run),
            ..Report::default()
        }
    }
}
