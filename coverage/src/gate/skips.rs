//! What the skip comments of a run leave out.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::results::Results;
use crate::Error;
use crate::backend;
use crate::engine::changes::Changes;
use crate::model::{FileLines, Genre, Language, Mutant, SkipComment, SourceFile};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Skip {
    pub file: String,
    #[serde(flatten)]
    pub comment: SkipComment,
    /// The names of the mutants that it skips, in all shards together.
    pub mutants: Vec<String>,
    /// The uncovered lines that it skips.
    pub lines: Vec<usize>,
    /// Whether this run has shown that it skips nothing.
    pub is_unused: bool,
}

impl Skip {
    pub fn all_in(language: Language, sources: &[SourceFile]) -> Result<Vec<Self>, Error> {
        let mut skips = Vec::new();
        for source in sources {
            for comment in backend::for_language(language).skip_comments(&source.text) {
                if comment.reason.is_empty() {
                    return Err(Error::BadInput(format!(
                        "{}:{}: a skip comment needs a reason: `// ginproof: skip REASON`",
                        source.path, comment.line
                    )));
                }
                skips.push(Self {
                    file: source.path.clone(),
                    comment,
                    mutants: Vec::new(),
                    lines: Vec::new(),
                    is_unused: false,
                });
            }
        }
        Ok(skips)
    }

    fn covers(&self, mutant: &Mutant) -> bool {
        let span = mutant.span;
        self.comment.covers.is_some_and(|it| {
            (it.start..it.end).contains(&span.start)
                && self.file == mutant.file
                // A comment on a body's first statement says nothing of the others.
                && (mutant.genre != Genre::FnValue || span.end <= it.end)
        })
    }

    pub fn skips_something(&self) -> bool {
        !(self.mutants.is_empty() && self.lines.is_empty())
    }
}

/// Whether a comment skips `mutant`. Each that does takes note of it.
pub(crate) fn take_mutant(skips: &mut [Skip], mutant: &Mutant) -> bool {
    let covering = skips.iter_mut().filter(|it| it.covers(mutant));
    let noted = covering.map(|it| it.mutants.push(mutant.name.clone()));
    noted.count() > 0
}

pub(super) fn covers_line(skips: &[Skip], file: &str, line: usize) -> bool {
    (skips.iter()).any(|it| it.comment.covers_line(line) && it.file == file)
}

/// Takes the uncovered lines and the untaken branches that comments skip out of `file`.
pub(super) fn take_lines(skips: &mut [Skip], file: &mut FileLines) {
    let uncovered = Vec::from_iter(file.uncovered());
    for skip in skips.iter_mut().filter(|it| it.file == file.path) {
        skip.lines = uncovered.clone();
        skip.lines.retain(|&line| skip.comment.covers_line(line));
        file.hits.retain(|line, _| !skip.lines.contains(line));
        let untaken = file.untaken().map(|it| it.0);
        skip.lines.extend(Vec::from_iter(untaken.filter(|&line| {
            skip.comment.covers_line(line) && !uncovered.contains(&line)
        })));
        file.branches.retain(|line, _| !skip.lines.contains(line));
    }
}

/// Marks the comments that are known to skip nothing. Under a change, only its own comments can
/// be at fault, and only its own lines are counted.
pub(crate) fn judge(results: &mut Results, changes: Option<&Changes>) {
    let extent = &results.extent;
    let has_seen_all = (results.measured.is_some() && results.mutation.is_some())
        && !(extent.filters_names || extent.filters_operators);
    let mut skips = std::mem::take(&mut results.skips);
    for skip in &mut skips {
        let is_new = changes.is_none_or(|it| is_written(it, &skip.file, skip.comment.line));
        // Another build may need it.
        let mut not_built = results
            .file(&skip.file)
            .into_iter()
            .flat_map(|it| &it.not_built)
            .chain(results.unparsed.get(&skip.file).into_iter().flatten());
        let may_be_needed = skip.comment.covers.is_some()
            && (!has_seen_all || not_built.any(|&line| skip.comment.covers_line(line)));
        skip.is_unused = is_new && !may_be_needed && !skip.skips_something();
        if let Some(changes) = changes {
            (skip.lines).retain(|&line| is_new || changes.adds(&skip.file, line));
        }
    }
    results.skips = skips;
}

/// Unlike [`Changes::adds`], this also holds for a line that only has a new comment.
pub(super) fn is_written(changes: &Changes, file: &str, line: usize) -> bool {
    let edit = changes.files.get(file).and_then(|it| it.edit);
    edit.is_some_and(|index| changes.edits[index].added.contains(&line))
}

impl Results {
    /// How many mutants and how many lines are skipped. Comments can overlap.
    pub(crate) fn skipped(&self) -> (usize, usize) {
        let mutants = BTreeSet::from_iter(self.skips.iter().flat_map(|it| &it.mutants));
        let lines = (self.skips.iter()).flat_map(|it| it.lines.iter().map(|line| (&it.file, line)));
        (mutants.len(), BTreeSet::from_iter(lines).len())
    }
}
