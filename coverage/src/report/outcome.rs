//! The results as the harness's report, whose failed cases are exactly the findings that fail.

use ginproof_harness::{CaseResult, CaseStatus, Error, Finding, Report};
use serde_json::{Value, json};

use super::notes::{labels, only_under_sanitizer};
use crate::gate::{Results, Rule, State};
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

fn suite_of(finding: &Finding) -> &'static str {
    match &*finding.id {
        Rule::TEST_FAILED | Rule::TEST_FLAKY => "tests",
        Rule::FLOOR_MISSED
        | Rule::BRANCH_FLOOR_MISSED
        | Rule::FLOOR_UNMEASURED
        | Rule::FUNCTION_NOT_RUN => "floors",
        _ => "mutants",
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
        if !self.roles.is_empty() {
            report = report
                .with("files", &self.roles)
                .with("only_under_sanitizer", only_under_sanitizer(self));
        }
        report
            .with("units", self.units())
            .with("total", self.total())
            .with("uncovered", self.uncovered())
            .with("accepted", self.accepted_json())
            .with("stale", &self.accepted.stale)
            .with("skipped", self.skips_json())
            .with("no_viable_mutant", labels(self.unmutated_functions()))
            .with(
                "no_line_counts",
                labels(self.functions_that_are(State::Uncounted)),
            )
            .with("shard", self.shard)
            .with("out", &self.out)
    }

    fn accepted_json(&self) -> Value {
        Value::from_iter(self.accepted_findings().iter().map(|it| {
            let location = it.location.as_ref().map(ToString::to_string);
            json!({ "id": it.id, "message": it.message, "location": location })
        }))
    }

    fn skips_json(&self) -> Value {
        let used = self.skips.iter().filter(|it| it.skips_something());
        Value::from_iter(used.map(|it| {
            let (location, reason) = (format!("{}:{}", it.file, it.comment.line), &it.comment.reason);
            json!({ "location": location, "reason": reason, "mutants": it.mutants, "lines": it.lines })
        }))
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
        let failures = (findings.iter()).map(|it| CaseResult::of_finding(suite_of(it), it.clone()));
        let accepted = self.accepted_findings().into_iter().map(|finding| {
            let CaseResult {
                suite, class, name, ..
            } = CaseResult::of_finding(suite_of(&finding), finding);
            case(&suite, &class, &name, Some("accepted".into()))
        });
        let rest = self.iterated.as_ref().map(|_| {
            let why = "--iterate tries only earlier survivors";
            case("mutants", "ginproof", "all other mutants", Some(why.into()))
        });
        let cases = tests.chain(floors).chain(mutants).chain(failures);
        let mut cases: Vec<_> = cases.chain(accepted).chain(rest).collect();
        cases.sort_by_key(|case| (case.suite == "mutants", case.suite == "floors"));
        Report {
            cases,
            findings,
            partial: self.iterated.is_some(),
            error: self.no_verdict.as_ref().map(Error::cannot_run),
            ..Report::default()
        }
    }
}
