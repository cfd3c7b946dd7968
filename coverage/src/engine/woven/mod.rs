//! The woven engine: one build for all the mutants of a batch.

mod tier;
mod trials;

use std::collections::{BTreeMap, HashMap};

use super::mutator::{Batch, Fate, Tier};
use super::rebuild::{self, Cost};
use super::trial::Target;
use super::verdicts::{Judgement, Verdicts};
use crate::Error;
use crate::model::{Fallback, Verdict};
use trials::{Tried, try_mutants};

/// The mutants that are left to the rebuild engine, and what the tests cost if they ran.
type Leftovers = (BTreeMap<usize, Fallback>, Option<Cost>);

/// Judges the mutants that can be woven, and leaves the copy unmutated.
pub(super) fn judge(batch: Batch, verdicts: &mut Verdicts) -> Result<Leftovers, Error> {
    let (builder, list, mutants) = (batch.builder, batch.list, batch.mutants);
    verdicts.stage(format!("building {} mutants as one", mutants.len()));
    let woven = match builder.weave(list, mutants)? {
        Ok(woven) => woven,
        Err(why) => {
            batch.reset()?;
            return Ok((mutants.iter().map(|&index| (index, why)).collect(), None));
        }
    };
    let (mut fallbacks, mut targets, mut functions) = (BTreeMap::new(), Vec::new(), HashMap::new());
    for &(index, ref fate) in &woven.fates {
        match *fate {
            Fate::Judged(ref judgement) => verdicts.record(index, judgement.clone()),
            Fate::Rebuild(why) => drop(fallbacks.insert(index, why)),
            Fate::Runs { site, arm } => {
                let mutant = &list[index];
                let start = mutant.function.as_ref().map(|it| it.span.start.line);
                targets.push(Target {
                    index,
                    site,
                    arm,
                    function: *functions.entry((&mutant.file, start)).or_insert(index),
                    doubted: verdicts.doubted.contains(&index),
                    last_killer: verdicts.last_killers.get(&index).cloned(),
                });
            }
        }
    }

    let Tried {
        mut cost,
        failing,
        lacks_extra_tests,
    } = try_mutants(batch, &woven, targets, verdicts)?;
    batch.reset()?;

    // If the weave is the cause, no finding will name them.
    for test in &failing {
        verdicts.stage(format!("fails in the woven tree without a mutant: {test}"));
        builder.unweave();
    }
    let fails_in = |tier| failing.iter().any(|test| builder.tier_of(test) == tier);
    if fails_in(Tier::Main) {
        cost = rebuild::measure(batch, Tier::Main, verdicts)?;
    }
    if fails_in(Tier::Extra) {
        rebuild::measure(batch, Tier::Extra, verdicts)?;
    }
    // A test that only the weave breaks might have caught any survivor.
    if lacks_extra_tests || (failing.iter()).any(|test| !verdicts.unreliable.contains_key(test)) {
        for &index in mutants {
            if verdicts.has_survived(index) {
                verdicts.judged.remove(&index);
                fallbacks.insert(index, Fallback::Disturbed);
            }
        }
    }
    for &index in &woven.partly_hidden {
        let killer = (verdicts.judged.get(&index)).and_then(|it| it.killed_by.as_ref());
        if verdicts.has_survived(index)
            || killer.is_some_and(|it| builder.tier_of(it) == Tier::Extra)
        {
            verdicts.judged.remove(&index);
            fallbacks.insert(index, Fallback::Constant);
        }
    }
    apply_denied_lints(batch, woven.lint_suspects, verdicts)?;
    Ok((fallbacks, cost))
}

fn apply_denied_lints(
    batch: Batch,
    mut suspects: Vec<usize>,
    verdicts: &mut Verdicts,
) -> Result<(), Error> {
    suspects.retain(|it| (verdicts.judged.get(it)).is_some_and(|it| it.verdict.was_tested()));
    if suspects.is_empty() {
        return Ok(());
    }
    let count = suspects.len();
    verdicts.stage(format!("checking {count} mutants against denied lints"));
    // Otherwise an error in the original would refuse them all.
    rebuild::build(batch)?;
    for (index, error) in batch.builder.refused_by_lints(batch.list, &suspects)? {
        verdicts.record(index, Judgement::because(Verdict::Unviable, error));
    }
    Ok(())
}
