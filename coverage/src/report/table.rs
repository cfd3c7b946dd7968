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
    let columns: &[usize] = match results.stages {
        Stages::All => &[0, 1, 2, 3],
        Stages::Coverage => &[0, 1, 2],
        Stages::Mutants => &[0, 3],
    };
    let heading = ["unit", "tests passed", "lines covered", "mutants caught"].map(String::from);
    let shown = |row: [String; 4]| columns.iter().map(|&it| row[it].clone()).collect();
    let rows = [heading].into_iter().chain(units.iter().map(cells));
    rows.map(shown).collect()
}

fn cells(unit: &UnitFigures) -> [String; 4] {
    let ratio = |part: usize, all: usize, more: &str| match all {
        0 => "-".into(),
        _ => format!("{part}/{all}{more}"),
    };
    let name = Some(unit.name.clone());
    let tests = (unit.tests).map(|it| ratio(it.passed, it.passed + it.failed, ""));
    let lines = (unit.lines).map(|it| ratio(it.covered, it.total, &format!(" {it:>6}")));
    let mutants = unit.mutants.map(|it| ratio(it.killed(), it.tested(), ""));
    [name, tests, lines, mutants].map(|cell| cell.unwrap_or("not run".into()))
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
