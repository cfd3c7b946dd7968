//! One page that needs no other file and runs no script.

use std::collections::HashMap;

use ginproof_harness::Location;
use serde::Serialize;
use serde_json::json;

use super::table::{notes, rows, verdict};
use crate::gate::{Results, why_it_survived};
use crate::model::{FileLines, Outcome, Verdict};

#[derive(Serialize)]
struct File<'a> {
    /// Paths make poor anchors.
    anchor: usize,
    path: &'a str,
    figures: String,
    fails: bool,
    lines: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Line<'a> {
    number: usize,
    text: &'a str,
    class: &'static str,
    /// The class again, for those who can't tell it by its colour.
    hits: String,
    /// The mutants that were caught here, each with its killer.
    kills: Vec<String>,
    survivors: Vec<Survivor<'a>>,
}

#[derive(Serialize)]
struct Survivor<'a> {
    change: &'a str,
    why: String,
}

pub(super) fn render(results: &Results) -> String {
    let measured: HashMap<_, _> = results
        .files()
        .iter()
        .map(|file| (&*file.path, file))
        .collect();
    let mut mutants = HashMap::<_, Vec<_>>::new();
    for outcome in results.outcomes() {
        mutants
            .entry(&*outcome.mutant.file)
            .or_default()
            .push(outcome);
    }
    let files = results
        .sources
        .iter()
        .enumerate()
        .map(|(anchor, (path, text))| {
            let mutants = mutants.remove(&**path).unwrap_or_default();
            file(anchor, path, text, measured.get(&**path).copied(), &mutants)
        });
    let files: Vec<_> = files.collect();

    let findings = results.findings();
    let verdict = verdict(results, &findings);
    let findings = findings.iter().map(|finding| {
        let anchor = files.iter().find_map(|file| match &finding.location {
            Some(Location::File(path, line)) if path == file.path => {
                Some(format!("f{}-{}", file.anchor, line.unwrap_or(1)))
            }
            _ => None,
        });
        let location = finding.location.as_ref().map(Location::to_string);
        let detail = finding.detail.iter();
        let detail =
            Vec::from_iter(detail.map(|it| json!({ "text": it, "class": diff_class(it) })));
        json!({ "it": finding, "location": location, "anchor": anchor, "detail": detail })
    });
    let rows = rows(results);
    let values = json!({
        "verdict": verdict,
        "summary": results.summary(),
        "heading": rows[0],
        "rows": rows[1..],
        "findings": findings.collect::<Vec<_>>(),
        "notes": notes(results),
        "files": files,
        "version": env!("CARGO_PKG_VERSION"),
    });
    ginproof_harness::markup::fill(include_str!("page.html"), values)
}

fn file<'a>(
    anchor: usize,
    path: &'a str,
    text: &'a str,
    measured: Option<&FileLines>,
    mutants: &[&'a Outcome],
) -> File<'a> {
    let mut lines: Vec<_> = (1..)
        .zip(text.lines())
        .map(|(number, text)| line(number, text, measured))
        .collect();
    let (mut killed, mut missed) = (0, 0);
    for outcome in mutants {
        let Some(line) = lines.get_mut(outcome.mutant.span.start.line.wrapping_sub(1)) else {
            continue;
        };
        let change = outcome.mutant.change();
        if outcome.verdict == Verdict::Missed {
            missed += 1;
            line.survivors.push(Survivor {
                change,
                why: why_it_survived(outcome),
            });
        } else if outcome.verdict.is_kill() {
            killed += 1;
            let killer = outcome.killed_by.as_ref().map(|test| format!(" by {test}"));
            line.kills.push(format!(
                "{change}: {}{}",
                outcome.verdict,
                killer.unwrap_or_default()
            ));
        }
    }

    let mut figures = Vec::new();
    if let Some(file) = measured {
        let floor = file
            .floor
            .map(|floor| format!(" (floor {floor}%)"))
            .unwrap_or_default();
        figures.push(match file.hits.is_empty() {
            true => "not built".into(),
            false => format!("{} of lines{floor}", file.share()),
        });
    }
    figures.extend(
        (killed + missed > 0).then(|| format!("{killed}/{} mutants caught", killed + missed)),
    );
    let fails = missed > 0 || measured.is_some_and(|file| file.missed_floor().is_some());
    File {
        anchor,
        path,
        figures: figures.join(", "),
        fails,
        lines,
    }
}

fn line<'a>(number: usize, text: &'a str, measured: Option<&FileLines>) -> Line<'a> {
    let (class, hits) = match measured.and_then(|file| file.hits.get(&number)) {
        Some(0) => ("uncovered", "never".into()),
        Some(hits) => ("covered", format!("{hits}×")),
        None if measured.is_some_and(|file| file.not_built.contains(&number)) => {
            ("unbuilt", "not built".into())
        }
        None => ("", String::new()),
    };
    Line {
        number,
        text,
        class,
        hits,
        kills: Vec::new(),
        survivors: Vec::new(),
    }
}

fn diff_class(line: &str) -> &'static str {
    match line.as_bytes().first() {
        Some(b'+') => "added",
        Some(b'-') => "removed",
        _ => "",
    }
}
