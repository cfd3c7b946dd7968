//! What a back end says of a project.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Each has a back end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Language {
    #[default]
    Rust,
}

pub(crate) struct Layout {
    pub language: Language,
    pub root: PathBuf,
    /// Where builds write, which is no part of the source.
    pub build_dir: PathBuf,
    /// All that could be units.
    pub members: Vec<String>,
}

/// The units of one run, and the floors that the settings give them.
pub(crate) struct Units {
    /// Those that this run judges.
    pub judged: Vec<String>,
    /// The files of these, and of the configured units that this run leaves out.
    pub sources: Vec<SourceFile>,
    /// In percent, by path or glob.
    pub file_floors: BTreeMap<String, f64>,
    /// In percent, by unit.
    pub unit_floors: BTreeMap<String, f64>,
    /// Where the settings are written, for an error.
    pub settings_name: &'static str,
}

/// A file of a unit that is not all test code.
pub(crate) struct SourceFile {
    /// From the root.
    pub path: String,
    pub unit: String,
    pub text: String,
    /// Those with a body, outside test code.
    pub functions: Vec<FunctionLines>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FunctionLines {
    /// With its type and modules, as in the name of a mutant.
    pub name: String,
    /// From the signature to the end of the body.
    pub lines: RangeInclusive<usize>,
}
