//! The mutation sweep: cargo-mutants lists the mutants, and one of two engines judges them.

mod config;
mod copy;
mod lab;
mod limits;
mod list;
mod manifest;
mod options;
mod output;
mod results;
mod stock;
#[cfg(test)]
mod tests;
mod verdicts;
mod woven;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use crate::Error;
use lab::{Lab, Scope};
pub use options::{Engine, Limits, Options, Progress, Shard};
pub(crate) use results::{
    Difference, Fallback, Genre, Mutant, Outcome, Position, Span, Sweep, Unreliability,
    UnreliableTest, Verdict,
};
use verdicts::{Judgement, Verdicts};
use woven::Leftovers;

/// The release of cargo-mutants whose list and verdicts the sweep is checked against.
pub(crate) const CARGO_MUTANTS_VERSION: &str = "27.1.0";

/// Judges every mutant that `options` selects, without writing to the workspace.
///
/// `progress` is called on the calling thread only.
pub(crate) fn sweep(options: &Options, progress: &dyn Fn(Progress)) -> Result<Sweep, Error> {
    let (clock, started) = (Instant::now(), SystemTime::now());
    progress(Progress::Stage("listing the mutants".into()));
    let lab = Lab::open(options)?;
    let list = list::mutants(&lab)?;
    list::refuse_unmatched_selection(&lab, &list)?;
    let chosen = list::chosen(&lab, list.len());
    let mut sweep = Sweep {
        version: Sweep::VERSION,
        engine: options.engine,
        shard: options.shard,
        fingerprint: list::fingerprint(&lab, &list),
        listed: list.len(),
        unmatched_exclusions: list::unmatched_exclusions(&lab)?,
        started: started
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs(),
        ..Sweep::default()
    };

    let mut verdicts = Verdicts::new(chosen.len(), progress);
    let scopes = lab.scopes(&list, &chosen);
    for scope in &scopes {
        if options.engine == Engine::Stock {
            let cost = stock::baseline(&lab, &list, scope, &mut verdicts)?;
            verdicts.stage(format!(
                "running cargo-mutants on {} mutants",
                scope.mutants.len()
            ));
            for (place, judgement) in stock::judge(&lab, &list, scope, cost, &verdicts)? {
                verdicts.record(place, judgement);
            }
            lab.clean(&HashSet::new())?;
        } else {
            let leftovers = woven::judge(&lab, &list, scope, &mut verdicts)?;
            fall_back(&lab, &list, scope, &leftovers, &mut verdicts)?;
        }
    }
    if options.engine == Engine::Woven {
        verify(&lab, &list, &mut verdicts, &mut sweep)?;
    }

    for index in chosen {
        let lost = || Error::CannotRun(format!("no verdict on {}", list[index].name));
        let Judgement {
            verdict,
            killed_by,
            reached_by,
            fallback,
            detail,
        } = verdicts.judged.remove(&index).ok_or_else(lost)?;
        sweep.outcomes.push(Outcome {
            index,
            mutant: list[index].clone(),
            verdict,
            killed_by,
            reached_by,
            fallback,
            detail,
        });
    }
    list::ignore_byte_order_marks(
        &lab,
        sweep.outcomes.iter_mut().map(|outcome| &mut outcome.mutant),
    );
    let killers: HashSet<_> = sweep
        .outcomes
        .iter()
        .filter_map(|outcome| outcome.killed_by.as_ref())
        .collect();
    sweep.idle_tests = verdicts
        .idle_tests
        .into_iter()
        .filter(|test| !killers.contains(test))
        .collect();
    sweep.idle_tests.sort();
    sweep.unreliable_tests = verdicts.unreliable.into_values().collect();
    sweep.seconds = clock.elapsed().as_secs_f64();
    Ok(sweep)
}

/// Gives cargo-mutants what the woven engine has left.
fn fall_back(
    lab: &Lab,
    list: &[Mutant],
    scope: &Scope,
    leftovers: &Leftovers,
    verdicts: &mut Verdicts,
) -> Result<(), Error> {
    if leftovers.mutants.is_empty() {
        return Ok(());
    }
    let scope = scope.with(leftovers.mutants.keys().copied().collect());
    let cost = match leftovers.cost {
        Some(cost) => cost,
        None => stock::baseline(lab, list, &scope, verdicts)?,
    };
    verdicts.stage(format!(
        "running cargo-mutants on {} mutants that can't be woven",
        scope.mutants.len()
    ));
    let mut judged = stock::judge(lab, list, &scope, cost, verdicts)?;
    lab.clean(&HashSet::new())?;
    // Kills need proof that the unwoven tree passes. A survivor is that proof, and saves a build.
    let any = |wanted: fn(Verdict) -> bool| {
        judged
            .iter()
            .any(|(_, judgement)| wanted(judgement.verdict))
    };
    let checked = leftovers.baseline_checked || leftovers.cost.is_none();
    if !checked && any(Verdict::is_kill) && !any(|verdict| verdict == Verdict::Missed) {
        let trusted = verdicts.unreliable.len();
        let cost = stock::baseline(lab, list, &scope, verdicts)?;
        if verdicts.unreliable.len() != trusted {
            judged = stock::judge(lab, list, &scope, cost, verdicts)?;
            lab.clean(&HashSet::new())?;
        }
    }
    for (place, judgement) in judged {
        verdicts.record(
            place,
            Judgement {
                fallback: leftovers.mutants.get(&place).copied(),
                ..judgement
            },
        );
    }
    Ok(())
}

/// Has cargo-mutants judge a sample of the woven verdicts again. The fingerprint seeds the
/// sample, so it is the same for the same tree and moves with every change.
fn verify(
    lab: &Lab,
    list: &[Mutant],
    verdicts: &mut Verdicts,
    sweep: &mut Sweep,
) -> Result<(), Error> {
    let woven = verdicts
        .judged
        .iter()
        .filter(|(_, judgement)| judgement.fallback.is_none());
    let mut sample: Vec<usize> = woven.map(|(&place, _)| place).collect();
    sample.sort_by_cached_key(|place| {
        let mut hasher = DefaultHasher::new();
        (&sweep.fingerprint, place).hash(&mut hasher);
        hasher.finish()
    });
    sample.truncate(lab.options.verify);
    sample.sort_unstable();
    for scope in lab.scopes(list, &sample) {
        let cost = stock::baseline(lab, list, &scope, verdicts)?;
        verdicts.stage(format!(
            "verifying {} mutants with cargo-mutants",
            scope.mutants.len()
        ));
        for (place, Judgement { verdict: stock, .. }) in
            stock::judge(lab, list, &scope, cost, verdicts)?
        {
            let woven = verdicts.judged[&place].verdict;
            sweep.verified += 1;
            if !woven.agrees_with(stock) {
                sweep.differences.push(Difference {
                    name: list[place].name.clone(),
                    woven,
                    stock,
                });
            }
        }
        lab.clean(&HashSet::new())?;
    }
    Ok(())
}
