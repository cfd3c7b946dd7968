//! Code that is in the build that measured the lines, but not in the one that tried the mutants.
//!
//! A mutant that is not built passes the gate. Here that would let untested code pass.

use super::results::Results;
use crate::backend;
use crate::model::Verdict;

/// Makes survivors of the mutants in such code.
pub(super) fn count_as_survivors(results: &mut Results) {
    let (Some(measured), Some(run)) = (&results.measured, &mut results.mutation) else {
        return;
    };
    let backend = backend::for_language(results.language);
    for outcome in (run.outcomes.iter_mut()).filter(|it| it.verdict == Verdict::NotBuilt) {
        let mutant = &outcome.mutant;
        if let Some(lines) = measured.files.iter().find(|it| it.path == mutant.file)
            && let Some(source) = results.sources.get(&mutant.file)
            && let Some(advice) = backend.build_mismatch(mutant, lines, source)
        {
            (outcome.verdict, outcome.detail) = (Verdict::Missed, Some(advice.into()));
            outcome.only_in_lines_build = true;
        }
    }
}
