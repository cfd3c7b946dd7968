//! The table of units, which every report for people shares.

use ginproof_harness::Finding;

use super::notes::notes;
use crate::gate::{Results, UnitFigures};
use crate::model::Stages;

const WIDTH: usize = 80;

pub(super) fn verdict(results: &Results, findings: &[Finding]) -> &'static str {
    match &results.no_verdict {
        Some(_) => "NO VERDICT",
        None if findings.iter().any(Finding::fails) => "FAIL",
        None if results.iterated.is_some() => "PARTIAL",
        None => "PASS",
    }
}

/// The heading, a row for each unit, and a total if there are several.
pub(super) fn rows(results: &Results) -> Vec<Vec<String>> {
    let mut units = results.units();
    if units.len() > 1 {
        units.push(results.total());
    }
    let has_lines = results.stages != Stages::Mutants;
    let columns = [
        ("unit", true),
        ("tests passed", has_lines),
        ("lines covered", has_lines),
        ("branches taken", has_lines && results.has_branches()),
        ("mutants caught", results.stages != Stages::Coverage),
    ];
    let heading = columns.map(|it| it.0.into());
    let shown = |row: [String; 5]| {
        Vec::from_iter(
            row.into_iter()
                .zip(columns)
                .filter(|it| it.1.1)
                .map(|it| it.0),
        )
    };
    let rows = [heading].into_iter().chain(units.iter().map(cells));
    rows.map(shown).collect()
}

fn cells(unit: &UnitFigures) -> [String; 5] {
    let ratio = |part: usize, all: usize, more: &str| match all {
        0 => "-".into(),
        _ => format!("{part}/{all}{more}"),
    };
    let name = Some(unit.name.clone());
    let tests = (unit.tests).map(|it| ratio(it.passed, it.passed + it.failed, ""));
    let [lines, branches] = [unit.lines, unit.branches]
        .map(|share| share.map(|it| ratio(it.covered, it.total, &format!(" {it:>6}"))));
    let mutants = unit.mutants.map(|it| ratio(it.killed(), it.tested(), ""));
    [name, tests, lines, branches, mutants].map(|cell| cell.unwrap_or("not run".into()))
}

impl Results {
    /// The notes, then a row for each unit, as plain text.
    pub(crate) fn table(&self) -> String {
        let rows = rows(self);
        let widths = |column: usize| rows.iter().map(move |row| row[column].chars().count());
        let width = |column| widths(column).max().unwrap_or(0);
        let mut text = String::new();
        for (title, items) in notes(self) {
            text += &format!("{title}:\n");
            text.extend(items.iter().map(|item| wrapped(item)));
            text.push('\n');
        }
        for row in &rows {
            text += &format!("{:<1$}", row[0], width(0));
            for (column, cell) in row.iter().enumerate().skip(1) {
                text += &format!("   {cell:>0$}", width(column));
            }
            text.push('\n');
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
