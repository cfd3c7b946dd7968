//! The mutation sweep: cargo-mutants lists the mutants, and one of two engines judges them.

mod commands;
mod config;
mod copy;
mod history;
mod lab;
mod limits;
mod list;
mod messages;
mod options;
mod output;
mod rebuild;
mod results;
#[cfg(test)]
mod tests;
mod verdicts;
mod woven;

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use crate::Error;
pub(crate) use config::Config;
pub(crate) use ginproof_harness::Progress;
use history::History;
use lab::Lab;
pub use options::{Engine, Limits, Options, Shard, TestTool};
pub(crate) use results::{
    Difference, Fallback, Genre, Mutant, Outcome, Position, Span, Sweep, Unreliability,
    UnreliableTest, Verdict,
};
use verdicts::{Judgement, Verdicts};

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
    let history = History::read(&lab, &sweep.fingerprint);
    verdicts.doubted = history.survivors();
    for scope in &lab.scopes(&list, &chosen) {
        let (fallbacks, cost) = match options.engine {
            Engine::Rebuild => (BTreeMap::new(), None),
            Engine::Woven => {
                let leftovers = woven::judge(&lab, &list, scope, &mut verdicts)?;
                (leftovers.mutants, leftovers.cost)
            }
        };
        let mut left = scope.mutants.clone();
        left.retain(|place| !verdicts.judged.contains_key(place));
        for (place, judgement) in
            rebuild::judge(&lab, &list, &scope.with(left), cost, &mut verdicts)?
        {
            let fallback = fallbacks.get(&place).copied();
            verdicts.record(
                place,
                Judgement {
                    fallback,
                    ..judgement
                },
            );
        }
    }
    sweep.changed_verdicts = history.update(&lab, &list, &verdicts)?;
    if options.engine == Engine::Woven {
        verify(&lab, &list, &mut verdicts, &mut sweep)?;
    }

    for index in chosen {
        let lost = || Error::CannotRun(format!("no verdict on {}", list[index].name));
        let Judgement {
            verdict,
            killed_by,
            reached_by,
            flaky_test,
            fallback,
            detail,
        } = verdicts.judged.remove(&index).ok_or_else(lost)?;
        sweep.outcomes.push(Outcome {
            index,
            mutant: list[index].clone(),
            verdict,
            killed_by,
            reached_by,
            flaky_test,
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
    if !sweep.unreliable_tests.is_empty() {
        sweep.left_out = lab.copy.left_out();
    }
    sweep.crowded_tests = verdicts.crowded_tests.into_iter().collect();
    sweep.seconds = clock.elapsed().as_secs_f64();
    Ok(sweep)
}

/// Gives a sample of the woven mutants builds of their own. The fingerprint seeds the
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
        verdicts.stage(format!("verifying {} mutants", scope.mutants.len()));
        for (place, judgement) in rebuild::judge(lab, list, &scope, None, verdicts)? {
            let woven = verdicts.judged[&place].verdict;
            // Code that is left out of the build survives too.
            let rebuilt = match (woven, judgement.verdict) {
                (Verdict::NotBuilt, Verdict::Missed)
                    if !rebuild::is_built(lab, &scope, &list[place])? =>
                {
                    Verdict::NotBuilt
                }
                (_, verdict) => verdict,
            };
            sweep.verified += 1;
            if !woven.agrees_with(rebuilt) {
                sweep.differences.push(Difference {
                    name: list[place].name.clone(),
                    woven,
                    rebuilt,
                });
            }
        }
    }
    Ok(())
}
