//! Tests, floors and mutants as JUnit cases. The failures are exactly the findings.

use serde::Serialize;
use serde_json::{Value, json};

use crate::gate::{Finding, Results, Rule};
use crate::lines::Status;
use crate::mutants::Verdict;

#[derive(Serialize)]
struct Case {
    class: String,
    name: String,
    time: String,
    failure: Option<Finding>,
    skipped: Option<String>,
}

impl Case {
    fn new(class: &str, name: &str, skipped: Option<String>) -> Self {
        Self {
            class: class.into(),
            name: name.into(),
            time: "0".into(),
            failure: None,
            skipped,
        }
    }
}

pub(super) fn render(results: &Results) -> String {
    let tests = results.tests().iter().filter_map(|test| {
        let skipped = match &test.status {
            Status::Passed => None,
            Status::NotRun(why) => Some(why.clone()),
            Status::Failed(_) => return None,
        };
        Some(Case {
            time: format!("{:.3}", test.seconds),
            ..Case::new(&test.binary_id, &test.name, skipped)
        })
    });
    let held = results
        .files()
        .iter()
        .filter(|file| file.floor.is_some() && file.missed_floor().is_none());
    let floors = held.map(|file| {
        Case::new(
            &file.unit,
            &file.path,
            file.hits.is_empty().then(|| "not built".into()),
        )
    });
    let mutants = results
        .outcomes()
        .iter()
        .filter(|it| it.verdict != Verdict::Missed)
        .map(|it| {
            let skipped = (!it.verdict.is_kill()).then(|| it.verdict.to_string());
            Case::new(&it.mutant.package, &it.mutant.name, skipped)
        });
    let mut suites: [(_, Vec<_>); 3] = [
        ("tests", tests.collect()),
        ("floors", floors.collect()),
        ("mutants", mutants.collect()),
    ];

    // A reader of this file alone must not take it for a pass.
    let no_verdict = results.no_verdict().map(|why| Finding {
        id: "no-verdict",
        message: why.into(),
        ..Finding::default()
    });
    for finding in results.findings().into_iter().chain(no_verdict) {
        let suite = match finding.id {
            Rule::TEST_FAILED | Rule::TEST_FLAKY => 0,
            Rule::FLOOR_MISSED | Rule::FLOOR_UNMEASURED => 1,
            _ => 2,
        };
        let place = finding
            .location()
            .map(|place| place + ": ")
            .unwrap_or_default();
        let case = Case::new(finding.id, &(place + &finding.message), None);
        suites[suite].1.push(Case {
            failure: Some(finding),
            ..case
        });
    }

    let plain = |(name, cases): (&str, Vec<Case>)| {
        (
            name.to_owned(),
            cases.iter().map(|case| json!(case)).collect(),
        )
    };
    junit_xml(suites.into_iter().map(plain).collect())
}

/// A JUnit file of named suites. A case has a `class`, a `name`, a `time`, a `failure` that
/// is a finding or null, and a `skipped` that is a reason or null.
pub fn junit_xml(mut suites: Vec<(String, Vec<Value>)>) -> String {
    suites.retain(|(_, cases)| !cases.is_empty());
    let with =
        |key: &str, cases: &[Value]| cases.iter().filter(|case| !case[key].is_null()).count();
    let tests: usize = suites.iter().map(|(_, cases)| cases.len()).sum();
    let failures: usize = suites.iter().map(|(_, cases)| with("failure", cases)).sum();
    let suites = suites.iter().map(|(name, cases)| {
        let (failures, skipped) = (with("failure", cases), with("skipped", cases));
        json!({ "name": name, "tests": cases.len(), "failures": failures, "skipped": skipped, "cases": cases })
    });
    let values =
        json!({ "tests": tests, "failures": failures, "suites": suites.collect::<Vec<_>>() });
    super::template::fill(include_str!("junit.xml"), values)
}
