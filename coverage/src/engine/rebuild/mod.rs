//! The rebuild engine: a real edit and a build for each mutant, as in cargo-mutants.
//!
//! A test that kills a mutant has to pass afterwards without it, before any other test has run.

mod baseline;
mod round;

use std::collections::BTreeMap;

use super::limits::Budgets;
use super::mutator::{Batch, Tier, UNNAMED};
use super::verdicts::{Judgement, Verdicts};
use crate::Error;
use crate::model::{Mutant, Verdict};
pub(super) use baseline::{Cost, build, measure};
use round::Round;

/// Judges the mutants of `batch`, and leaves the copy unmutated. `cost` saves measuring it. If a
/// survivor ends the run, some mutants get no verdict.
pub(super) fn judge(
    batch: Batch,
    cost: Option<Cost>,
    verdicts: &mut Verdicts,
) -> Result<BTreeMap<usize, Judgement>, Error> {
    let mut main = Stage::new(Tier::Main, cost);
    let mut extra = Stage::new(Tier::Extra, None);
    loop {
        // The main tests pause at each survivor that may end the run, for the extra ones to try it.
        main.judge(batch, verdicts)?;
        let mutants = &main.survivors();
        if batch.builder.extra_tests().is_some() {
            extra.judge(Batch { mutants, ..batch }, verdicts)?;
        }
        let mut judged = main.judged.clone();
        for &index in mutants {
            if let Some(mut judgement) = extra.judged.get(&index).cloned() {
                if judgement.verdict == Verdict::Missed {
                    let earlier = main.judged[&index].flaky_test.clone();
                    judgement.flaky_test = earlier.or(judgement.flaky_test);
                }
                judged.insert(index, judgement);
            }
        }
        let has_ended = (judged.iter()).any(|(&index, it)| verdicts.ends_the_run(index, it));
        if has_ended || main.has_no_tests || judged.len() == batch.mutants.len() {
            if !judged.is_empty() {
                batch.reset()?;
            }
            for judgement in judged.values_mut() {
                judgement.killed_by.take_if(|test| test == UNNAMED);
            }
            return Ok(judged);
        }
    }
}

/// What the tests of one tier have made of the mutants so far.
struct Stage {
    tier: Tier,
    cost: Option<Cost>,
    has_no_tests: bool,
    judged: BTreeMap<usize, Judgement>,
}

impl Stage {
    fn new(tier: Tier, cost: Option<Cost>) -> Self {
        Self {
            tier,
            cost,
            has_no_tests: false,
            judged: BTreeMap::new(),
        }
    }

    /// Goes on with the mutants of `batch` that it has not judged.
    fn judge(&mut self, batch: Batch, verdicts: &mut Verdicts) -> Result<(), Error> {
        let (tier, mut left) = (self.tier, batch.mutants.to_vec());
        left.retain(|index| !self.judged.contains_key(index));
        if left.is_empty() || self.has_no_tests {
            return Ok(());
        }
        let (mutants, count) = (&left, left.len());
        let batch = Batch { mutants, ..batch };
        if self.cost.is_none() {
            self.cost = measure(batch, tier, verdicts)?;
        }
        let Some(cost) = self.cost else {
            self.has_no_tests = true;
            return Ok(());
        };
        verdicts.stage(match (tier, batch.builder.extra_tests()) {
            (Tier::Extra, Some(name)) => format!("running the {name} on {count} survivors"),
            _ => format!("building {count} mutants one by one"),
        });
        let round = Round {
            batch,
            tier,
            budgets: cost.budgets(batch.rules),
        };
        round.judge(&mut self.judged, verdicts)
    }

    fn survivors(&self) -> Vec<usize> {
        let survived =
            |(&index, it): (_, &Judgement)| (it.verdict == Verdict::Missed).then_some(index);
        self.judged.iter().filter_map(survived).collect()
    }
}

/// Whether the build of `batch` holds the code that `mutant` changes.
pub(crate) fn is_built(batch: Batch, mutant: &Mutant) -> Result<bool, Error> {
    batch.builder.apply_probe(mutant)?;
    let run = batch.builder.build(&Budgets::unmutated(batch.rules))?;
    batch.reset()?;
    match run.broken {
        Some(broken) if broken.in_the_source.is_none() => Err(broken.error),
        broken => Ok(broken.is_some()),
    }
}
