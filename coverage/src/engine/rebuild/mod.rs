//! The rebuild engine: a real edit and a build for each mutant, as in cargo-mutants.
//!
//! A test that kills a mutant has to pass afterwards without it, before any other test has run.

mod baseline;
mod round;

use std::collections::BTreeMap;

use super::mutator::{Batch, Tier};
use super::verdicts::{Judgement, Verdicts};
use crate::Error;
use crate::model::{Mutant, Verdict};
pub(super) use baseline::{Cost, build, measure};
use round::Round;

/// Judges the mutants of `batch`, and leaves the copy unmutated. `cost` saves measuring it.
pub(super) fn judge(
    batch: Batch,
    cost: Option<Cost>,
    verdicts: &mut Verdicts,
) -> Result<BTreeMap<usize, Judgement>, Error> {
    let mut judged = BTreeMap::<usize, Judgement>::new();
    let mut left = batch.mutants.to_vec();
    for (tier, known) in [(Tier::Main, cost), (Tier::Extra, None)] {
        let (mutants, count) = (&left, left.len());
        let batch = Batch { mutants, ..batch };
        let stage = match (tier, batch.builder.extra_tests()) {
            _ if count == 0 => break,
            (Tier::Main, _) => format!("building {count} mutants one by one"),
            (Tier::Extra, Some(name)) => format!("running the {name} on {count} survivors"),
            (Tier::Extra, None) => break,
        };
        let cost = match known {
            None => measure(batch, tier, verdicts)?,
            known => known,
        };
        let Some(cost) = cost else { break };
        verdicts.stage(stage);
        let budgets = cost.budgets(batch.rules);
        let round = Round {
            batch,
            tier,
            budgets,
        };
        for (index, mut judgement) in round.judge(verdicts)? {
            let earlier = judged.remove(&index).and_then(|it| it.flaky_test);
            if judgement.verdict == Verdict::Missed {
                judgement.flaky_test = earlier.or(judgement.flaky_test);
            }
            judged.insert(index, judgement);
        }
        left.retain(|index| judged[index].verdict == Verdict::Missed);
    }
    if !judged.is_empty() {
        batch.copy.reset()?;
    }
    Ok(judged)
}

/// Whether the build of `batch` holds the code that `mutant` changes.
pub(crate) fn is_built(batch: Batch, mutant: &Mutant) -> Result<bool, Error> {
    batch.builder.apply_probe(mutant)?;
    let run = batch.builder.build(&baseline::unmutated_budgets(batch))?;
    batch.copy.reset()?;
    match run.broken {
        Some(broken) if broken.in_the_source.is_none() => Err(broken.error),
        broken => Ok(broken.is_some()),
    }
}
