//! One page that needs no other file and runs no script.

use ginproof_harness::{Finding, Location};
use serde_json::{Value, json};

use super::notes::notes;
use super::table::{rows, verdict};
use crate::gate::{Results, why_it_survived};
use crate::model::{FileLines, Outcome, Verdict};

pub(super) fn render(results: &Results) -> String {
    let (rows, findings) = (rows(results), results.findings());
    let files = (results.sources.iter()).map(|(path, text)| file(results, path, text));
    let values = json!({
        "verdict": verdict(results, &findings),
        "summary": results.summary(),
        "heading": rows[0],
        "rows": rows[1..],
        "findings": Vec::from_iter(findings.iter().map(|it| finding(results, it))),
        "notes": notes(results),
        "files": Vec::from_iter(files),
        "version": env!("CARGO_PKG_VERSION"),
    });
    ginproof_harness::markup::fill(include_str!("page.html"), values)
}

fn finding(results: &Results, finding: &Finding) -> Value {
    // Paths make poor anchors, so the files are numbered.
    let anchor = match &finding.location {
        Some(Location::File(path, line)) => (results.sources.keys().position(|it| it == path))
            .map(|file| format!("f{file}-{}", line.unwrap_or(1))),
        _ => None,
    };
    let location = finding.location.as_ref().map(Location::to_string);
    let detail = finding.detail.iter().map(|line| match line.chars().next() {
        Some('+') => [line, "added"],
        Some('-') => [line, "removed"],
        _ => [line, ""],
    });
    json!({ "it": finding, "location": location, "anchor": anchor, "detail": Vec::from_iter(detail) })
}

fn file(results: &Results, path: &str, text: &str) -> Value {
    let measured = results.file(path);
    let mut mutants = vec![Vec::new(); text.lines().count()];
    let (mut killed, mut missed) = (0, 0);
    for it in (results.outcomes().iter()).filter(|it| it.mutant.file == path) {
        if let Some(here) = mutants.get_mut(it.mutant.span.start.line.wrapping_sub(1)) {
            killed += usize::from(it.verdict.is_kill());
            missed += usize::from(it.verdict == Verdict::Missed);
            here.push(it);
        }
    }
    let lines = (1..).zip(text.lines().zip(mutants));
    let lines = lines.map(|(number, (text, mutants))| line(number, text, measured, &mutants));

    let mut figures = Vec::from_iter(measured.map(|file| match file.floor {
        _ if file.hits.is_empty() => "not built".into(),
        Some(floor) => format!("{} of lines (floor {floor}%)", file.share()),
        None => format!("{} of lines", file.share()),
    }));
    let tested = killed + missed;
    figures.extend((tested > 0).then(|| format!("{killed}/{tested} mutants caught")));
    let fails = missed > 0 || measured.is_some_and(|file| file.missed_floor().is_some());
    json!({ "path": path, "figures": figures.join(", "), "fails": fails, "lines": Vec::from_iter(lines) })
}

fn line(number: usize, text: &str, measured: Option<&FileLines>, mutants: &[&Outcome]) -> Value {
    let is_unbuilt = measured.is_some_and(|file| file.not_built.contains(&number));
    // `hits` says what the class says, for those who can't tell it by its colour.
    let (class, hits) = match measured.and_then(|file| file.hits.get(&number)) {
        Some(0) => ("uncovered", "never"),
        Some(hits) => ("covered", &*format!("{hits}×")),
        None if is_unbuilt => ("unbuilt", "not built"),
        None => ("", ""),
    };
    let (mut kills, mut survivors) = (Vec::new(), Vec::new());
    for outcome in mutants {
        let (change, verdict) = (outcome.mutant.change(), outcome.verdict);
        match &outcome.killed_by {
            _ if verdict == Verdict::Missed => survivors.push((change, why_it_survived(outcome))),
            Some(test) if verdict.is_kill() => kills.push(format!("{change}: {verdict} by {test}")),
            _ => kills.extend(verdict.is_kill().then(|| format!("{change}: {verdict}"))),
        }
    }
    json!({ "text": text, "class": class, "hits": hits, "kills": kills, "survivors": survivors })
}
