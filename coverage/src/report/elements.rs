//! The mutants, in the report schema of mutation-testing-elements.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::survivors::is_unreached;
use crate::gate::Results;
use crate::model::{Outcome, Verdict};

pub(super) fn render(results: &Results) -> Option<String> {
    let run = results.mutation.as_ref()?;
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    let mut tests = BTreeSet::new();
    for outcome in &run.outcomes {
        let mutants = by_file.entry(&outcome.mutant.file).or_default();
        mutants.push(mutant(outcome));
        tests.extend(&outcome.killed_by);
        tests.extend(outcome.reached_by.iter().flatten());
    }
    let files = by_file.into_iter().map(|(path, mutants)| {
        let source = results.sources.get(path).map_or("", String::as_str);
        let file = json!({ "language": results.language, "source": source, "mutants": mutants });
        (path.clone(), file)
    });
    let tests = Vec::from_iter(tests.iter().map(|it| json!({ "id": it, "name": it })));
    let report = json!({
        "schemaVersion": "2",
        // One survivor fails the gate.
        "thresholds": { "high": 100, "low": 100 },
        "framework": { "name": "ginproof", "version": env!("CARGO_PKG_VERSION") },
        "files": files.collect::<Map<_, _>>(),
        // The empty name is the schema's way to list tests whose files are not known.
        "testFiles": { "": { "tests": tests } },
    });
    Some(report.to_string())
}

fn mutant(outcome: &Outcome) -> Value {
    let status = match outcome.verdict {
        Verdict::Caught => "Killed",
        Verdict::Timeout => "Timeout",
        Verdict::Missed if is_unreached(outcome) => "NoCoverage",
        Verdict::Missed => "Survived",
        Verdict::Unviable => "CompileError",
        Verdict::NotBuilt | Verdict::Equivalent => "Ignored",
    };
    // "Ignored" stands for two verdicts, so the reason says which.
    let reason = match (&outcome.detail, status == "Ignored") {
        (Some(detail), true) => Some(format!("{}: {detail}", outcome.verdict)),
        (None, true) => Some(outcome.verdict.to_string()),
        (detail, false) => detail.clone(),
    };
    let mut fields = json!({
        "id": outcome.index.to_string(),
        "mutatorName": outcome.mutant.genre,
        "description": outcome.mutant.name,
        "replacement": outcome.mutant.replacement,
        "location": outcome.mutant.span,
        "status": status,
        "statusReason": reason,
        "killedBy": outcome.killed_by.as_ref().map(|test| [test]),
        "coveredBy": outcome.reached_by,
    });
    // The schema has optional fields, but no null.
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    fields
}
