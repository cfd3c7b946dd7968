//! `mutants.out/`, in the formats of cargo-mutants.

use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::Error;
use crate::error::At;
use crate::model::{CARGO_MUTANTS_VERSION, Mutant, MutationRun, Outcome, Verdict};

const OWN_FILE: &str = "ginproof.json";
/// The end of the year 9999, past which RFC 3339 has no spelling.
const LAST_SECOND: u64 = 253_402_300_799;
const LISTS: [(&str, Verdict); 6] = [
    ("caught.txt", Verdict::Caught),
    ("timeout.txt", Verdict::Timeout),
    ("missed.txt", Verdict::Missed),
    ("unviable.txt", Verdict::Unviable),
    ("not_built.txt", Verdict::NotBuilt),
    ("equivalent.txt", Verdict::Equivalent),
];

impl MutationRun {
    /// Writes the contents of `mutants.out/` into `dir`.
    pub fn write(&self, dir: &Path) -> Result<(), Error> {
        let put = |name: &str, text: &str| fs::write(dir.join(name), text).at(dir.join(name));
        for sub in ["diff", "log"] {
            fs::create_dir_all(dir.join(sub)).at(dir)?;
        }
        for (name, verdict) in LISTS {
            let lines = self.with(verdict).map(|it| it.mutant.name.clone() + "\n");
            put(name, &String::from_iter(lines))?;
        }
        let sanitized = self.outcomes.iter().filter(|it| it.only_under_sanitizer);
        let sanitized = String::from_iter(sanitized.map(|it| it.mutant.name.clone() + "\n"));
        if !sanitized.is_empty() {
            put("only_under_sanitizer.txt", &sanitized)?;
        }
        for outcome in &self.outcomes {
            put(&diff_path(outcome), &outcome.mutant.diff)?;
            put(&log_path(outcome), &log(outcome))?;
        }
        let mutants: Vec<_> = self.outcomes.iter().map(|o| &o.mutant).collect();
        put("mutants.json", &json!(mutants).to_string())?;
        put("outcomes.json", &self.lab_outcome().to_string())?;
        put(OWN_FILE, &json!(self).to_string())
    }

    /// Mutants that are not built, or equivalent, have no summary in this format and are left out.
    fn lab_outcome(&self) -> Value {
        let count = |verdict| self.with(verdict).count();
        let time = |later: f64| {
            let seconds = self.started.saturating_add(later as u64).min(LAST_SECOND);
            let at = UNIX_EPOCH + Duration::from_secs(seconds);
            humantime::format_rfc3339_seconds(at).to_string()
        };
        let outcomes: Vec<_> = self.outcomes.iter().filter_map(scenario_outcome).collect();
        json!({
            "total_mutants": outcomes.len(),
            "outcomes": outcomes,
            "missed": count(Verdict::Missed),
            "caught": count(Verdict::Caught),
            "timeout": count(Verdict::Timeout),
            "unviable": count(Verdict::Unviable),
            "success": 0,
            "start_time": time(0.0),
            "end_time": time(self.seconds),
            "cargo_mutants_version": CARGO_MUTANTS_VERSION,
        })
    }
}

fn scenario_outcome(outcome: &Outcome) -> Option<Value> {
    let summary = match outcome.verdict {
        Verdict::Caught => "CaughtMutant",
        Verdict::Timeout => "Timeout",
        Verdict::Missed => "MissedMutant",
        Verdict::Unviable => "Unviable",
        Verdict::NotBuilt | Verdict::Equivalent => return None,
    };
    Some(json!({
        "scenario": { "Mutant": Mutant { diff: String::new(), ..outcome.mutant.clone() } },
        "summary": summary,
        "log_path": log_path(outcome),
        "diff_path": diff_path(outcome),
        "phase_results": [],
    }))
}

fn log(outcome: &Outcome) -> String {
    let mut lines = vec![format!("{}: {}", outcome.verdict, outcome.mutant.name)];
    lines.extend(outcome.detail.clone());
    let flaky = outcome.flaky_test.iter();
    lines.extend(flaky.map(|test| format!("caught in some runs only, by {test}")));
    let (killer, reaching) = (outcome.killed_by.iter(), outcome.reached_by.iter());
    lines.extend(killer.map(|test| format!("killed by {test}")));
    lines.extend(reaching.flatten().map(|test| format!("reached by {test}")));
    lines.extend((outcome.fallback).map(|why| format!("judged in a build of its own: {why}")));
    lines.join("\n") + "\n"
}

fn diff_path(outcome: &Outcome) -> String {
    format!("diff/{}.diff", stem(outcome))
}

fn log_path(outcome: &Outcome) -> String {
    format!("log/{}.log", stem(outcome))
}

fn stem(outcome: &Outcome) -> String {
    let Mutant { file, span, .. } = &outcome.mutant;
    // A deep path must not overflow the 255 bytes of a file name.
    let file = file.replace('/', "__");
    let file = &file[file.ceil_char_boundary(file.len().saturating_sub(180))..];
    let (line, column) = (span.start.line, span.start.column);
    format!("{file}_line_{line}_col_{column}_{}", outcome.index)
}
