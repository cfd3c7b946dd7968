//! `ginproof.sarif`. `scripts/real/gate-formats.sh` checks it against the schema.

use serde_json::Value;

use super::reporting::{eventful, report};
use super::survivors::{survivor, with};
use super::*;

fn run_of(results: Results) -> Value {
    let log: Value = serde_json::from_str(&report(results, "ginproof.sarif")).unwrap();
    assert_eq!(log["version"], "2.1.0");
    log["runs"][0].clone()
}

#[test]
fn each_finding_is_a_result_with_a_rule_and_a_region() {
    let (run, findings) = (run_of(eventful()), eventful().findings());
    let results = run["results"].as_array().unwrap();
    assert_eq!(results.len(), findings.len());
    for (result, finding) in results.iter().zip(&findings) {
        let index = result["ruleIndex"].as_u64().unwrap() as usize;
        assert_eq!(run["tool"]["driver"]["rules"][index]["id"], *finding.id);
        assert_eq!(result["ruleId"], *finding.id);
        assert_eq!(result["level"], "error");
        let text = result["message"]["text"].as_str().unwrap();
        assert!(text.starts_with(&finding.message) && text.ends_with(&finding.replay));
    }
    let place = |id: &str| {
        let result = results.iter().find(|it| it["ruleId"] == id).unwrap();
        let place = &result["locations"][0]["physicalLocation"];
        json!([place["artifactLocation"]["uri"], place["region"]])
    };
    let expected = json!([["Cargo.toml", {"startLine": 1}], ["p/src/low.rs", {"startLine": 2}]]);
    assert_eq!(json!(["test-failed", "floor-missed"].map(place)), expected);
}

#[test]
fn a_survivor_has_its_span_and_a_uri_from_the_repository() {
    let mut results = with([survivor("p/a:b/é #1%.rs", 3, true)]);
    results.root_in_repository = "my rust".into();
    let run = run_of(results);
    let place = &run["results"][0]["locations"][0]["physicalLocation"];
    let uri = "my%20rust/p/a%3Ab/%C3%A9%20%231%25.rs";
    assert_eq!(place["artifactLocation"]["uri"], uri);
    let span = json!({"startLine": 3, "startColumn": 7, "endLine": 3, "endColumn": 8});
    assert_eq!(place["region"], span);
    assert_eq!(run["columnKind"], "unicodeCodePoints");
}

#[test]
fn a_tests_output_forms_no_placeholder_or_link() {
    let mut results = with([]);
    let tests = &mut results.measured.as_mut().unwrap().tests;
    tests.push(test("bad", Status::Failed(r"{0} \[a](b)".into())));
    let run = run_of(results);
    let text = run["results"][0]["message"]["text"].as_str().unwrap();
    assert_eq!(text.lines().nth(1), Some(r"{{0}} \\\[a\](b)"));
}

#[test]
fn an_iteration_does_not_look_like_a_pass() {
    let mut results = with([]);
    results.iterated = Some(Vec::new());
    let run = run_of(results);
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
    assert_eq!(run["results"][0]["ruleId"], "no-verdict");
}

#[test]
fn a_survivor_within_the_floor_is_a_warning() {
    let mut results = with([survivor("p/a.rs", 3, true)]);
    results.mutant_floor = Some(50.0);
    assert_eq!(run_of(results)["results"][0]["level"], "warning");
}

#[test]
fn only_a_pass_looks_clean() {
    let passed = run_of(with([]));
    assert_eq!(passed["invocations"][0]["executionSuccessful"], true);
    assert_eq!(passed["results"], json!([]));

    let mut results = with([]);
    (results.mutation, results.no_verdict) = (None, Some("the disk is full".into()));
    let run = run_of(results);
    let (invocation, why) = (&run["invocations"][0], "no verdict: the disk is full");
    assert_eq!(invocation["executionSuccessful"], false);
    let notification = &invocation["toolExecutionNotifications"][0];
    assert_eq!(notification["message"]["text"], why);
    assert_eq!(run["results"][0]["ruleId"], "no-verdict");
    assert_eq!(run["results"][0]["message"]["text"], why);
}
