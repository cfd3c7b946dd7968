//! What a back end says of a project.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::mutants::Span;

/// Each has a back end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Language {
    #[default]
    Rust,
    /// And C.
    Cpp,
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
#[derive(Default)]
pub(crate) struct Units {
    /// Those that this run judges.
    pub judged: Vec<String>,
    /// The files of these, and of the configured units that this run leaves out.
    pub sources: Vec<SourceFile>,
    /// In percent, by path or glob.
    pub file_floors: BTreeMap<String, f64>,
    /// The same, for branches.
    pub branch_floors: BTreeMap<String, f64>,
    /// In percent, by unit.
    pub unit_floors: BTreeMap<String, f64>,
    /// The share of mutants that must be caught, in percent. Without it, all must.
    pub mutant_floor: Option<f64>,
    /// Whether only the floors judge a function that no test runs.
    pub allows_unrun_functions: bool,
    /// Where the settings are written, for an error.
    pub settings_name: &'static str,
    /// By file, the lines that could not be parsed, whose mutants are not known.
    pub unparsed: BTreeMap<String, BTreeSet<usize>>,
    /// Where the build system doesn't say which files are units: what each was taken for.
    pub roles: BTreeMap<Role, Vec<String>>,
}

/// What a source file was taken for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Unit,
    Test,
    /// An example, a benchmark, another project's code, or what the settings leave out.
    Other,
    /// A tool wrote it, from no file that could show its findings.
    Generated,
    NotBuilt,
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

/// A word, a literal or a mark of the source. Comments are no tokens.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Token {
    pub text: String,
    pub span: Span,
}

/// `// ginproof: skip REASON`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SkipComment {
    pub line: usize,
    /// Empty if it gives none.
    pub reason: String,
    /// The code that it is about. `None` if no code follows it.
    pub covers: Option<Span>,
}

impl SkipComment {
    /// The reason, if `comment`, which is what follows the slashes, asks for a skip.
    pub fn reason_in(comment: &str) -> Option<&str> {
        let directive = comment.trim().strip_prefix("ginproof:")?;
        let rest = directive.trim_start().strip_prefix("skip")?;
        let separates = |c: char| c.is_whitespace() || c == ':' || c == ',';
        let reason = rest.trim_start_matches(|c| separates(c) || c == '-');
        rest.chars().next().is_none_or(separates).then_some(reason)
    }

    pub fn lines(&self) -> impl Iterator<Item = usize> {
        (self.covers.iter()).flat_map(|it| it.start.line..=it.end.line)
    }

    pub fn covers_line(&self, line: usize) -> bool {
        (self.covers).is_some_and(|it| (it.start.line..=it.end.line).contains(&line))
    }
}
