//! Code that the tests' build has and the sweep's lacks.
//!
//! Cargo gives a package the features that others in the same build ask for. So code can be in the
//! build that measured the lines and not in the sweep's, with no test to hold it.

use super::Results;
use crate::model::{FileLines, Genre, Mutant, Outcome, Verdict};

pub(super) const UNSWEPT: &str = "the tests that measure lines build this code, but those that \
    judge its mutants don't: set `test_workspace` or `features` in mutants.toml";

impl Results {
    /// Makes survivors of the mutants in such code.
    pub(super) fn count_unswept(&mut self) {
        let (Some(measured), Some(sweep)) = (&self.measured, &mut self.sweep) else {
            return;
        };
        for outcome in (sweep.outcomes.iter_mut()).filter(|it| it.verdict == Verdict::NotBuilt) {
            let mutant = &outcome.mutant;
            let lines = measured.files.iter().find(|it| it.path == mutant.file);
            if let (Some(lines), Some(source)) = (lines, self.sources.get(&mutant.file))
                && was_built(mutant, lines, source)
            {
                (outcome.verdict, outcome.detail) = (Verdict::Missed, Some(UNSWEPT.into()));
            }
        }
    }
}

pub(super) fn is_unswept(outcome: &Outcome) -> bool {
    outcome.detail.as_deref() == Some(UNSWEPT)
}

fn was_built(mutant: &Mutant, lines: &FileLines, source: &str) -> bool {
    let has_count = |line: usize| lines.hits.contains_key(&line);
    let (first, last) = (mutant.span.start.line, mutant.span.end.line);
    if mutant.genre == Genre::FnValue {
        return (first..=last).any(has_count);
    }
    // Code that is left out gets a count from a region round it, and then its attribute has one too.
    let above = (1..=first).zip(source.lines());
    let attribute = above.filter(|(_, text)| text.contains("cfg(")).last();
    has_count(first) && attribute.is_some_and(|(line, _)| !has_count(line))
}
