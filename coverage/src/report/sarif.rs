//! The findings in SARIF 2.1.0, which code scanning services and editors read.

use std::collections::BTreeSet;

use ginproof_harness::{Error, Finding, Location};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::survivors::paired;
use crate::gate::Results;
use crate::model::{Language, Outcome};

/// As in `junit.xml`.
const NO_VERDICT: &str = "no-verdict";

/// All but the unreserved characters of a URI, and the slash.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub(super) fn render(results: &Results) -> String {
    let report = results.cases();
    let partial = (report.partial).then(|| "only earlier survivors were tried".to_owned());
    let why = report.error.as_ref().map(Error::to_string).or(partial);
    let has_verdict = why.is_none();
    let error = why.iter().map(|it| format!("no verdict: {it}"));
    let errors = error.clone();
    let errors = errors.map(|it| json!({ "level": "error", "message": message(&it) }));
    // Many readers look at the results alone, and take none for a pass.
    let mut findings = report.findings;
    findings.extend(error.map(|it| Finding::new(NO_VERDICT, it, "")));

    let ids = Vec::from_iter(BTreeSet::from_iter(findings.iter().map(|it| &*it.id)));
    let all = paired(results, &findings).into_iter();
    let all = all.map(|(finding, outcome)| {
        let replay = (!finding.replay.is_empty()).then(|| format!("replay: {}", finding.replay));
        let lines = [&finding.message].into_iter().chain(&finding.detail);
        let text = Vec::from_iter(lines.cloned().chain(replay)).join("\n");
        json!({
            "ruleId": finding.id,
            "ruleIndex": ids.partition_point(|id| **id < *finding.id),
            "level": if finding.fails() { "error" } else { "warning" },
            "message": message(&text),
            "locations": [location(results, finding, outcome)],
        })
    });
    let run = json!({
        "tool": { "driver": {
            "name": "ginproof",
            "version": env!("CARGO_PKG_VERSION"),
            "rules": Vec::from_iter(ids.iter().map(|id| rule(id))),
        } },
        "invocations": [{
            "executionSuccessful": has_verdict,
            "toolExecutionNotifications": Vec::from_iter(errors),
        }],
        "columnKind": "unicodeCodePoints",
        "results": Vec::from_iter(all),
        "properties": { "summary": results.summary() },
    });
    let schema = "https://json.schemastore.org/sarif-2.1.0.json";
    json!({ "$schema": schema, "version": "2.1.0", "runs": [run] }).to_string()
}

fn rule(id: &str) -> Value {
    let help = format!("See `{id}` in ginproof's docs/gate.md.");
    json!({
        "id": id,
        "shortDescription": { "text": id.replace('-', " ") },
        "help": { "text": help },
    })
}

fn location(results: &Results, finding: &Finding, outcome: Option<&Outcome>) -> Value {
    let (path, line) = match (&finding.location, results.language) {
        (Some(Location::File(path, line)), _) => (&**path, *line),
        // GitHub wants a file for every result, so the project's manifest stands in.
        (_, Language::Rust) => ("Cargo.toml", None),
        (_, Language::Cpp) => ("CMakeLists.txt", None),
    };
    let region = match outcome.map(|it| it.mutant.span) {
        Some(span) => json!({
            "startLine": span.start.line, "startColumn": span.start.column,
            "endLine": span.end.line, "endColumn": span.end.column,
        }),
        None => json!({ "startLine": line.unwrap_or(1) }),
    };
    let path = results.root_in_repository.join(path);
    let uri = percent_encode(path.as_os_str().as_encoded_bytes(), ENCODED).to_string();
    let file = json!({ "uri": uri, "uriBaseId": "%SRCROOT%" });
    json!({ "physicalLocation": { "artifactLocation": file, "region": region } })
}

/// In a message, `{0}` is a placeholder and `[a](b)` is a link.
fn message(text: &str) -> Value {
    let mut text = text.replace('{', "{{").replace('}', "}}");
    if text.contains("](") {
        let escape = |text: String, c| text.replace(c, &format!("\\{c}"));
        text = ['\\', '[', ']'].into_iter().fold(text, escape);
    }
    json!({ "text": text })
}
