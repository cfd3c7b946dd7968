//! The entries of the file of accepted findings.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One finding, named without any line or column.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub file: String,
    /// Empty outside functions.
    pub function: String,
    pub id: EntryKind,
    /// For a survivor, its name without the place.
    pub change: String,
    /// An uncovered line, or the code that a survivor changes, marked off in its clause.
    pub code: String,
    /// For a survivor whose `code` stands in its function more than once: `2 of 3`.
    pub place: String,
}

/// The findings that can be accepted, under their ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum EntryKind {
    FunctionNotRun,
    FloorMissed,
    BranchFloorMissed,
    MutantSurvived,
}

impl Entry {
    pub fn new(id: EntryKind, file: &str, function: &str) -> Self {
        Self {
            file: file.into(),
            function: function.into(),
            id,
            change: String::new(),
            code: String::new(),
            place: String::new(),
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.file)?;
        match self.id {
            EntryKind::FunctionNotRun => write!(f, "no test runs {}", self.function),
            EntryKind::FloorMissed => write!(f, "uncovered: {}", self.code),
            EntryKind::BranchFloorMissed => write!(f, "a branch is not taken: {}", self.code),
            EntryKind::MutantSurvived if self.code.is_empty() => f.write_str(&self.change),
            EntryKind::MutantSurvived => write!(f, "{}: {}", self.change, self.code),
        }
    }
}
