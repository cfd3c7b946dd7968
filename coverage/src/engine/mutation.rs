//! One mutation run: the back end lists the mutants, and one of two engines judges them.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Instant, UNIX_EPOCH};

use super::history::History;
use super::killers::Killers;
use super::limits::Budgets;
use super::mutator::{Batch, Mutator};
use super::verdicts::{Judgement, Verdicts};
use super::{rebuild, woven};
use crate::model::{
    Difference, Engine, Mutant, MutationOptions, MutationRun, Operators, Outcome, Shard, Verdict,
};
use crate::{Error, Progress};

/// Judges the mutants of this shard, among those that are `wanted`. That is asked once about each
/// mutant of the whole list. With `fail_fast`, the run ends soon after a survivor that it `stops_at`.
///
/// `progress` is called on the calling thread only.
pub(crate) fn run(
    mutator: &dyn Mutator,
    options: &MutationOptions,
    wanted: &dyn Fn(&Mutant) -> bool,
    stops_at: &dyn Fn(&Mutant) -> bool,
    progress: &dyn Fn(Progress),
) -> Result<MutationRun, Error> {
    let (clock, started) = (Instant::now(), UNIX_EPOCH.elapsed().unwrap_or_default());
    let listed = mutator.list()?;
    let is_wanted = |(_, shown): &(_, Mutant)| wanted(shown);
    let pairs = listed.mutants.into_iter().zip(listed.shown);
    let (list, shown): (Vec<_>, Vec<_>) = pairs.filter(is_wanted).unzip();
    let chosen = indices_of(options.shard, list.len(), listed.round_robin);
    let names = Vec::from_iter(list.iter().map(|it| (&it.package, &it.name)));
    let mut run = MutationRun {
        version: MutationRun::VERSION,
        engine: options.engine,
        shard: options.shard,
        fingerprint: format!("{:016x}", hash((listed.digest, names))),
        listed: list.len(),
        unmatched_exclusions: listed.unmatched_exclusions,
        started: started.as_secs(),
        ..MutationRun::default()
    };

    let mut verdicts = Verdicts::new(chosen.len(), progress);
    let history = History::read(mutator.copy(), &run.fingerprint, options.limits);
    verdicts.doubted = history.survivors();
    verdicts.idle_tests = options.idle_tests.then(Vec::new);
    // cargo-mutants calls an equivalent mutant missed.
    verdicts.takes_proofs = options.operators != Operators::CARGO_MUTANTS;

    let (killers, mut to_try) = (Killers::read(mutator.copy()), Vec::new());
    for &index in &chosen {
        match listed.known.get(&list[index].key()) {
            Some(judgement) => verdicts.record(index, judgement.clone()),
            None => to_try.push(index),
        }
        let killer = killers.of(&list[index]).map(|test| (index, test.into()));
        verdicts.last_killers.extend(killer);
        if verdicts.takes_proofs && listed.equivalent.contains(&list[index].key()) {
            verdicts.proven.insert(index);
        } else if options.fail_fast && stops_at(&shown[index]) {
            verdicts.stops_at.insert(index);
        }
    }
    for_each_batch(mutator, &list, &to_try, |batch| {
        if verdicts.has_ended() {
            return Ok(());
        }
        let (fallbacks, cost) = match options.engine {
            Engine::Rebuild => (BTreeMap::new(), None),
            Engine::Woven => woven::judge(batch, &mut verdicts)?,
        };
        let mut left = batch.mutants.to_vec();
        let has_ended = verdicts.has_ended();
        left.retain(|index| !has_ended && !verdicts.judged.contains_key(index));
        let mutants = &left;
        for (index, mut judgement) in
            rebuild::judge(Batch { mutants, ..batch }, cost, &mut verdicts)?
        {
            judgement.fallback = fallbacks.get(&index).copied();
            verdicts.record(index, judgement);
        }
        Ok(())
    })?;
    // Survivors can be accepted or old, and a change may have no mutant, so such a run could pass.
    if verdicts.judged.values().all(|it| it.killed_by.is_none()) {
        mutator.refuse_unmatched_test_filter(&Budgets::unmutated(mutator.rules()))?;
    }
    run.changed_verdicts = history.update(mutator.copy(), &list, &verdicts)?;
    killers.update(mutator.copy(), &list, &verdicts.judged)?;
    let has_ended = verdicts.has_ended();
    if options.engine == Engine::Woven && !has_ended {
        verify(
            mutator,
            &list,
            to_try,
            options.verify,
            &mut verdicts,
            &mut run,
        )?;
    }

    for index in chosen {
        let judged: Judgement = match verdicts.judged.remove(&index) {
            Some(judged) => judged,
            None if has_ended => {
                run.untried += 1;
                continue;
            }
            None => {
                let name = &list[index].name;
                return Err(Error::CannotRun(format!("no verdict on {name}")));
            }
        };
        // A proof changes only the verdict of a survivor.
        let is_equivalent =
            judged.verdict == Verdict::Missed && !verdicts.is_true_survivor(index, &judged);
        run.outcomes.push(Outcome {
            index,
            mutant: shown[index].clone(),
            verdict: if is_equivalent {
                Verdict::Equivalent
            } else {
                judged.verdict
            },
            only_under_sanitizer: (judged.killed_by.iter()).any(|it| mutator.is_sanitized(it)),
            killed_by: judged.killed_by,
            // Each has been named once already.
            reached_by: (judged.reached_by).map(|tests| {
                Vec::from_iter(tests.into_iter().filter(|it| !mutator.is_sanitized(it)))
            }),
            flaky_test: judged.flaky_test,
            fallback: judged.fallback,
            detail: judged.detail,
            only_in_lines_build: false,
        });
    }
    let killers: HashSet<_> = run.outcomes.iter().flat_map(|it| &it.killed_by).collect();
    // A test may notice just the mutants that were not tried.
    run.idle_tests = (verdicts.idle_tests.filter(|_| run.untried == 0)).unwrap_or_default();
    run.idle_tests.retain(|test| !killers.contains(test));
    run.idle_tests.sort();
    run.unreliable_tests = verdicts.unreliable.into_values().collect();
    if !run.unreliable_tests.is_empty() {
        run.left_out = mutator.copy().left_out();
    }
    run.sanitizer_limits = mutator.sanitizer_limits();
    run.crowded_tests = verdicts.crowded_tests.into_iter().collect();
    run.seconds = clock.elapsed().as_secs_f64();
    Ok(run)
}

/// The part of a list of `length` that belongs to `shard`, split as cargo-mutants splits it.
pub(crate) fn indices_of(shard: Option<Shard>, length: usize, round_robin: bool) -> Vec<usize> {
    let Shard { index: own, count } = shard.unwrap_or(Shard { index: 0, count: 1 });
    let owner = |index: usize| match round_robin {
        true => index % count,
        false => index / length.div_ceil(count),
    };
    (0..length).filter(|&index| owner(index) == own).collect()
}

fn for_each_batch(
    mutator: &dyn Mutator,
    list: &[Mutant],
    chosen: &[usize],
    mut judge: impl FnMut(Batch) -> Result<(), Error>,
) -> Result<(), Error> {
    let (copy, rules) = (mutator.copy(), mutator.rules());
    for (builder, mutants) in &mutator.builders(list, chosen) {
        if !mutants.is_empty() {
            judge(Batch {
                builder: &**builder,
                copy,
                rules,
                list,
                mutants,
            })?;
        }
    }
    Ok(())
}

/// Gives `count` of the woven mutants in `sample` builds of their own. The fingerprint seeds the sample, so it
/// is the same for the same tree and moves with every change.
fn verify(
    mutator: &dyn Mutator,
    list: &[Mutant],
    mut sample: Vec<usize>,
    count: usize,
    verdicts: &mut Verdicts,
    run: &mut MutationRun,
) -> Result<(), Error> {
    sample.retain(|index| (verdicts.judged.get(index)).is_some_and(|it| it.fallback.is_none()));
    sample.sort_by_cached_key(|index| hash((&run.fingerprint, index)));
    sample.truncate(count);
    sample.sort_unstable();
    // A survivor here is a difference, which must not cut the sample short.
    verdicts.stops_at.clear();
    for_each_batch(mutator, list, &sample, |batch| {
        verdicts.stage(format!("verifying {} mutants", batch.mutants.len()));
        for (index, judgement) in rebuild::judge(batch, None, verdicts)? {
            let (woven, mut rebuilt) = (verdicts.judged[&index].verdict, judgement.verdict);
            // Code that is left out of the build survives too.
            if (woven, rebuilt) == (Verdict::NotBuilt, Verdict::Missed)
                && !rebuild::is_built(batch, &list[index])?
            {
                rebuilt = Verdict::NotBuilt;
            }
            run.verified += 1;
            if !woven.agrees_with(rebuilt) {
                let name = list[index].name.clone();
                run.differences.push(Difference {
                    name,
                    woven,
                    rebuilt,
                });
            }
        }
        Ok(())
    })
}

pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
