//! The table of units and the notes under it, which every report for people shares.

use std::collections::BTreeMap;

use ginproof_harness::Finding;
use serde::Serialize;

use crate::gate::{Results, UnitFigures};
use crate::model::{FileLines, MutationRun, Stages, Status};
use crate::words::count;

/// How many names a note lists. `results.json` has them all.
const NAMED: usize = 10;
const WIDTH: usize = 80;

/// Something worth knowing that does not fail the gate.
#[derive(Serialize)]
pub(super) struct Note {
    pub title: String,
    pub items: Vec<String>,
}

pub(super) fn verdict(results: &Results, findings: &[Finding]) -> &'static str {
    match (&results.no_verdict, findings) {
        (Some(_), _) => "NO VERDICT",
        (None, []) => "PASS",
        (None, _) => "FAIL",
    }
}

/// The heading, a row for each unit, and a total if there are several.
pub(super) fn rows(results: &Results) -> Vec<Vec<String>> {
    let (lines, mutants) = (
        results.stages != Stages::Mutants,
        results.stages != Stages::Coverage,
    );
    let mut units = results.units();
    if units.len() > 1 {
        units.push(results.total());
    }
    let heading = ["unit", "tests passed", "lines covered", "mutants caught"].map(String::from);
    let shown = |row: [String; 4]| {
        let cells = row.into_iter().zip([true, lines, lines, mutants]);
        cells
            .filter_map(|(cell, ran)| ran.then_some(cell))
            .collect()
    };
    std::iter::once(heading)
        .chain(units.iter().map(cells))
        .map(shown)
        .collect()
}

fn cells(unit: &UnitFigures) -> [String; 4] {
    let ratio = |part: usize, all: usize| {
        if all == 0 {
            "-".into()
        } else {
            format!("{part}/{all}")
        }
    };
    let or_not_run = |cell: Option<String>| cell.unwrap_or_else(|| "not run".into());
    [
        unit.name.clone(),
        or_not_run(
            unit.tests
                .map(|tests| ratio(tests.passed, tests.passed + tests.failed)),
        ),
        or_not_run(unit.lines.map(|lines| match lines.total {
            0 => "-".into(),
            all => format!("{} {lines:>6}", ratio(lines.covered, all)),
        })),
        or_not_run(
            unit.mutants
                .map(|mutants| ratio(mutants.killed(), mutants.tested())),
        ),
    ]
}

pub(super) fn notes(results: &Results) -> Vec<Note> {
    let mut notes = Vec::new();
    let mut note = |title: &str, items: Vec<String>| {
        notes.extend((!items.is_empty()).then(|| Note {
            title: title.into(),
            items,
        }));
    };
    let first_line = |why: &String| why.lines().next().map(String::from);
    note(
        "No verdict",
        results.no_verdict.iter().filter_map(first_line).collect(),
    );
    note(
        "The base could not be judged, so findings count even if it has them too",
        results
            .unjudged_base
            .iter()
            .filter_map(first_line)
            .collect(),
    );
    let uncounted = results.measured.iter().filter(|it| it.uncounted_doctests);
    let why = "their lines can't be counted on this toolchain; that takes Rust 1.89";
    note("Doctests", uncounted.map(|_| why.into()).collect());
    let not_run = results
        .tests()
        .iter()
        .filter_map(|test| match &test.status {
            Status::NotRun(why) => Some(format!("{} {} ({why})", test.binary_id, test.name)),
            _ => None,
        });
    note("Tests not run", first_few(not_run.collect()));
    if results.measures_lines() {
        note(
            "Unit floors not applied, because a filter leaves out files",
            first_few(results.waived_floors.clone()),
        );
    }
    // A file below its floor has a finding, which shows the lines.
    let allowed = results
        .files()
        .iter()
        .filter(|file| file.missed_floor().is_none());
    note(
        "Uncovered lines that no file's floor forbids",
        allowed
            .filter_map(|file| listed(file, file.uncovered()))
            .collect(),
    );
    let not_built = results
        .files()
        .iter()
        .filter_map(|file| listed(file, file.not_built.iter().copied()));
    note(
        "Lines not built in this configuration, and not counted",
        not_built.collect(),
    );
    if let Some(run) = &results.mutation {
        note("Mutants", mutant_counts(results, run));
        note(
            "Verdicts that changed since the last run, though no Rust file did",
            first_few(run.changed_verdicts.clone()),
        );
        note(
            "Tests that failed beside others without any mutant, but never alone",
            first_few(run.crowded_tests.clone()),
        );
        // In a part of the mutants, most tests have nothing to kill.
        if results.shard.is_none() && results.change_flags.is_empty() && !results.filtered {
            note(
                "Tests that notice no mutant",
                first_few(run.idle_tests.clone()),
            );
        }
    }
    notes
}

fn mutant_counts(results: &Results, run: &MutationRun) -> Vec<String> {
    let all = results.total().mutants.unwrap_or_default();
    let mut fallbacks = BTreeMap::new();
    for why in run.outcomes.iter().filter_map(|outcome| outcome.fallback) {
        *fallbacks.entry(why).or_insert(0) += 1;
    }
    let counted = [
        (
            all.timeout,
            "stopped at a limit, which counts as caught".into(),
        ),
        (all.unviable, "unviable, and not counted".into()),
        (
            all.not_built,
            "not built in this configuration, and not counted".into(),
        ),
        (
            run.old_survivors.len(),
            "surviving in the base too, and not counted".into(),
        ),
        (run.verified, "judged again in builds of their own".into()),
    ];
    let fallbacks = fallbacks
        .into_iter()
        .map(|(why, many)| (many, format!("built one by one: {why}")));
    let items = counted
        .into_iter()
        .chain(fallbacks)
        .filter(|(many, _)| *many > 0);
    items.map(|(many, what)| format!("{many} {what}")).collect()
}

/// `src/lib.rs: 3-5, 9`
fn listed(file: &FileLines, lines: impl Iterator<Item = usize>) -> Option<String> {
    let show = |(first, last)| {
        if first == last {
            format!("{first}")
        } else {
            format!("{first}-{last}")
        }
    };
    let ranges: Vec<_> = line_ranges(lines).into_iter().map(show).collect();
    (!ranges.is_empty()).then(|| format!("{}: {}", file.path, ranges.join(", ")))
}

/// The first and last line of each unbroken run in ascending `lines`.
fn line_ranges(lines: impl IntoIterator<Item = usize>) -> Vec<(usize, usize)> {
    let lines: Vec<_> = lines.into_iter().collect();
    let runs = lines.chunk_by(|a, b| a + 1 == *b);
    runs.map(|run| (run[0], run[run.len() - 1])).collect()
}

fn first_few(mut names: Vec<String>) -> Vec<String> {
    let rest = names.split_off(names.len().min(NAMED)).len();
    names.extend((rest > 0).then(|| format!("and {}", count(rest, "other"))));
    names
}

impl Results {
    /// A row for each unit, then what else is worth knowing, as plain text.
    pub(crate) fn table(&self) -> String {
        let rows = rows(self);
        let width = |column: usize| {
            rows.iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or(0)
        };
        let mut text = String::new();
        for row in &rows {
            text += &format!("{:<1$}", row[0], width(0));
            for (column, cell) in row.iter().enumerate().skip(1) {
                text += &format!("   {cell:>0$}", width(column));
            }
            text.push('\n');
        }
        for note in notes(self) {
            text += &format!("\n{}:\n", note.title);
            text.extend(note.items.iter().map(|item| wrapped(item)));
        }
        text
    }
}

/// An indented item, broken after its commas where it would not fit a terminal.
fn wrapped(item: &str) -> String {
    let (mut text, mut line) = (String::new(), "  ".to_owned());
    for part in item.split_inclusive(", ") {
        if line.len() + part.len() > WIDTH && !line.trim().is_empty() {
            text += &format!("{}\n", line.trim_end());
            line = "    ".into();
        }
        line += part;
    }
    text + &line + "\n"
}

#[cfg(test)]
#[test]
fn neighbouring_lines_form_a_range() {
    assert_eq!(line_ranges([2, 3, 4, 7, 9, 10]), [(2, 4), (7, 7), (9, 10)]);
}
