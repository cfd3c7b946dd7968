//! The rebuild engine: a real edit and a build for each mutant, as in cargo-mutants.
//!
//! Unlike there, one failure is no kill. The test has to fail again with no other test running,
//! and to pass afterwards without the mutant, before any other test has run.

mod baseline;
mod edit;
mod nextest;
mod round;
mod run;
mod watch;

use std::collections::{BTreeMap, HashSet};

use super::lab::{Lab, Scope};
use super::verdicts::{Judgement, Verdicts};
use super::{Mutant, Verdict};
use crate::Error;
pub(super) use baseline::{Cost, build, measure};
pub(super) use nextest::{Choice, arguments as test_arguments};
use round::Round;
pub(super) use run::Tool;

/// Judges the mutants of `scope`, and leaves the copy unmutated. `cost` saves measuring it.
pub(super) fn judge(
    lab: &Lab,
    list: &[Mutant],
    scope: &Scope,
    cost: Option<Cost>,
    verdicts: &mut Verdicts,
) -> Result<BTreeMap<usize, Judgement>, Error> {
    let mut judged = BTreeMap::<usize, Judgement>::new();
    let mut left = scope.with(scope.mutants.clone());
    for (tool, known) in [(Tool::Nextest, cost), (Tool::Doctests, None)] {
        if left.mutants.is_empty() || tool == Tool::Doctests && !lab.doctests_judge(scope) {
            break;
        }
        let cost = match known {
            None => measure(lab, list, &left, tool, verdicts)?,
            known => known,
        };
        let Some(cost) = cost else { break };
        verdicts.stage(match tool {
            Tool::Nextest => format!("building {} mutants one by one", left.mutants.len()),
            Tool::Doctests => format!("running the doctests on {} survivors", left.mutants.len()),
        });
        let round = Round {
            lab,
            list,
            scope: &left,
            tool,
            budgets: cost.budgets(lab),
        };
        for (place, mut judgement) in round.judge(verdicts)? {
            let earlier = judged.remove(&place).and_then(|it| it.flaky_test);
            if judgement.verdict == Verdict::Missed {
                judgement.flaky_test = earlier.or(judgement.flaky_test);
            }
            judged.insert(place, judgement);
        }
        (left.mutants).retain(|place| judged[place].verdict == Verdict::Missed);
    }
    if !judged.is_empty() {
        lab.clean(&HashSet::new())?;
    }
    Ok(judged)
}

/// Whether the build of `scope` holds the code that `mutant` changes.
pub(super) fn is_built(lab: &Lab, scope: &Scope, mutant: &Mutant) -> Result<bool, Error> {
    edit::apply_probe(lab, mutant)?;
    let run = run::build(lab, scope, &baseline::unmutated_budgets(lab))?;
    lab.clean(&HashSet::new())?;
    match run.broken {
        Some(broken) if broken.in_the_source.is_none() => Err(broken.error),
        broken => Ok(broken.is_some()),
    }
}
