//! What the page shows of one file: its bars, its findings and mutants, and its source.

use std::collections::{BTreeMap, HashMap};
use std::ptr;

use ginproof_harness::{Finding, Location};
use serde_json::{Value, json};

use super::survivors::{is_unreached, short_change};
use crate::gate::{Results, why_it_survived};
use crate::model::{FileLines, Outcome, Share, Verdict};
use crate::words::count;

pub(super) struct File<'a> {
    /// Stands for the path in anchors.
    number: usize,
    path: &'a str,
    source: &'a str,
    measured: Option<&'a FileLines>,
    pub outcomes: Vec<&'a Outcome>,
    /// With the mutant, if it is a survivor's.
    pub findings: Vec<(&'a Finding, Option<&'a Outcome>)>,
}

impl<'a> File<'a> {
    pub fn new(results: &'a Results, number: usize, path: &'a str) -> Self {
        Self {
            number,
            path,
            source: results.sources.get(path).map_or("", String::as_str),
            measured: results.file(path),
            outcomes: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// What files are ranked by: findings that fail, then survivors, then uncovered lines.
    pub fn faults(&self) -> [usize; 3] {
        let failures = self.findings.iter().filter(|it| it.0.fails()).count();
        let lacking = |share: Share| share.total - share.covered;
        let lines = self.measured.map_or(0, |it| lacking(it.share()));
        [failures, lacking(self.mutants()), lines]
    }

    /// What the page's filter calls the verdict of each mutant.
    pub fn states(&self, results: &Results) -> impl Iterator<Item = String> {
        self.outcomes.iter().map(|it| state(results, it))
    }

    fn mutants(&self) -> Share {
        let verdicts = || self.outcomes.iter().map(|it| it.verdict);
        Share {
            covered: verdicts().filter(|it| it.is_kill()).count(),
            total: verdicts().filter(|it| it.was_tested()).count(),
        }
    }

    pub fn values(&self, results: &Results) -> Value {
        let survivors = self.findings.iter();
        let survivors = survivors.filter_map(|it| Some((ptr::from_ref(it.1?), it.0)));
        let survivors = HashMap::<_, _>::from_iter(survivors);
        let others = self.findings.iter().filter(|it| it.1.is_none());
        let mut items = Vec::from_iter(others.map(|it| item(it.0)));
        let mut outcomes = self.outcomes.clone();
        outcomes.sort_by_key(|it| it.mutant.span.start);
        let mut by_line = BTreeMap::<_, Vec<_>>::new();
        for outcome in outcomes {
            let finding = survivors.get(&ptr::from_ref(outcome)).copied();
            items.push(mutant(results, outcome, finding));
            let line = outcome.mutant.span.start.line;
            by_line.entry(line).or_default().push(outcome);
        }
        let source = (1..).zip(self.source.lines());
        let mutants = |number| by_line.get(&number).map_or(&[][..], Vec::as_slice);
        let source = source.map(|(number, text)| self.line(results, number, text, mutants(number)));
        json!({
            "number": self.number,
            "path": self.path,
            "tally": tally(self.findings.iter().map(|it| it.0)),
            "floor": self.measured.and_then(|it| it.floor).map(|it| it.to_string()),
            "is_unbuilt": self.measured.is_some_and(|it| it.hits.is_empty()),
            "lines": bar(self.measured.map(FileLines::share).unwrap_or_default()),
            "mutants": bar(self.mutants()),
            "entries": items,
            "source": Value::from_iter(source),
        })
    }

    fn line(&self, results: &Results, number: usize, text: &str, mutants: &[&Outcome]) -> Value {
        let is_unbuilt = (self.measured).is_some_and(|file| file.not_built.contains(&number));
        // `hits` says what the class says, for those who can't tell it by its colour.
        let (class, hits) = match self.measured.and_then(|file| file.hits.get(&number)) {
            Some(0) => ("uncovered", "never"),
            Some(hits) => ("covered", &*format!("{hits}×")),
            None if is_unbuilt => ("unbuilt", "not built"),
            None => ("", ""),
        };
        let branches = self.measured.and_then(|file| file.branches.get(&number));
        let untaken = branches
            .filter(|it| it.contains(&0) && class == "covered")
            .map(|it| {
                format!(
                    "{hits} {}/{} branches",
                    it.iter().filter(|&&it| it > 0).count(),
                    it.len()
                )
            });
        let hits = untaken.as_deref().unwrap_or(hits);
        let (mut kills, mut survivors) = (Vec::new(), Vec::new());
        for outcome in mutants {
            let (change, verdict) = (short_change(&outcome.mutant), outcome.verdict);
            if verdict == Verdict::Missed {
                let (column, why) = (outcome.mutant.span.start.column, why_it_survived(outcome));
                let is_accepted = results.is_accepted(outcome);
                survivors.push((state(results, outcome), change, column, why, is_accepted));
            } else if verdict.is_kill() {
                let by = outcome.killed_by.as_ref().map(|it| format!(" by {it}"));
                kills.push(format!("{change}: {verdict}{}", by.unwrap_or_default()));
            }
        }
        json!({ "text": text, "class": class, "hits": hits, "kills": kills, "survivors": survivors })
    }
}

/// The width is rounded down, so that only the whole fills the bar.
pub(super) fn bar(share: Share) -> Value {
    let width = (share.covered * 100).checked_div(share.total);
    json!({ "part": share.covered, "all": share.total, "percent": share.to_string(), "width": width })
}

/// The class and the words for some findings. Warnings are counted only if none fails.
pub(super) fn tally<'a>(findings: impl Iterator<Item = &'a Finding>) -> Value {
    let (failures, warnings): (Vec<_>, Vec<_>) = findings.partition(|it| it.fails());
    match (failures.len(), warnings.len()) {
        (0, 0) => json!({ "class": "", "text": "" }),
        (0, many) => json!({ "class": " warns", "text": count(many, "warning") }),
        (many, _) => json!({ "class": " fails", "text": count(many, "finding") }),
    }
}

/// A row of a file's list, which opens to show its evidence.
pub(super) fn item(finding: &Finding) -> Value {
    let line = match finding.location {
        Some(Location::File(_, line)) => line,
        _ => None,
    };
    let detail = finding.detail.iter().map(|line| match line.chars().next() {
        Some('+') => [line, "added"],
        Some('-') => [line, "removed"],
        _ => [line, ""],
    });
    json!({
        "level": if finding.fails() { "fails" } else { "warns" },
        "label": finding.id,
        "kind": null,
        "place": finding.location.as_ref().map(Location::to_string),
        "line": line,
        "message": finding.message,
        "detail": Value::from_iter(detail.map(|it| json!(it))),
        "replay": finding.replay,
    })
}

fn mutant(results: &Results, outcome: &Outcome, finding: Option<&Finding>) -> Value {
    let mutant = &outcome.mutant;
    let mut item = item(&match outcome.verdict {
        Verdict::Missed => results.survivor(outcome),
        // Diffs and replays for these would be most of the page.
        _ => Finding::new("", mutant.change(), "")
            .in_file(&mutant.file, Some(mutant.span.start.line))
            .with_detail(outcome.killed_by.iter().map(|it| format!("killed by {it}")))
            .with_detail(outcome.detail.clone()),
    });
    if finding.is_none() {
        item["level"] = Value::Null;
    }
    item["label"] = json!(state(results, outcome));
    item["kind"] = json!(format!("{:?}", mutant.genre));
    item
}

fn state(results: &Results, outcome: &Outcome) -> String {
    match outcome.verdict {
        Verdict::Missed if results.is_accepted(outcome) => "accepted".into(),
        _ if is_unreached(outcome) => "never reached".into(),
        Verdict::Missed => "survived".into(),
        verdict => verdict.to_string(),
    }
}
