//! The gate's part of the file of accepted findings: a table for each function, and a line for
//! each finding.

use std::path::Path;

use ginproof_harness::accepted::{self, Command};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::model::{Entry, EntryKind};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Group {
    file: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    function: String,
    findings: Vec<Line>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Line {
    id: EntryKind,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    change: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    code: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    place: String,
}

/// A missing file accepts nothing, unless it `is_needed`.
pub(crate) fn read(path: &Path, is_needed: bool) -> Result<Vec<Entry>, Error> {
    accepted::read(path, Command::Gate, is_needed).map(sorted_entries)
}

pub(crate) fn parse(text: &str) -> Result<Vec<Entry>, String> {
    accepted::parse(text, Command::Gate).map(sorted_entries)
}

fn sorted_entries(groups: Vec<Group>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for group in groups {
        entries.extend(group.findings.into_iter().map(|line| Entry {
            change: line.change,
            code: line.code,
            place: line.place,
            ..Entry::new(line.id, &group.file, &group.function)
        }));
    }
    entries.sort();
    entries
}

/// `entries` are sorted.
pub(super) fn write(path: &Path, entries: &[Entry]) -> Result<(), Error> {
    let line = |entry: &Entry| Line {
        id: entry.id,
        change: entry.change.clone(),
        code: entry.code.clone(),
        place: entry.place.clone(),
    };
    let group = |entries: &[Entry]| Group {
        file: entries[0].file.clone(),
        function: entries[0].function.clone(),
        findings: entries.iter().map(line).collect(),
    };
    let by_function = entries.chunk_by(|a, b| (&a.file, &a.function) == (&b.file, &b.function));
    accepted::update(path, Command::Gate, |groups| {
        *groups = by_function.map(group).collect();
        true
    })
}
