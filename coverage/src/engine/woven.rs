//! The woven engine: one build for all the mutants of a batch.

use std::collections::{BTreeMap, HashMap};

use super::mutator::{Batch, Fate, Tier, WovenBuild};
use super::rebuild::{self, Cost};
use super::trial::{Processes, Suite, Target, Trial};
use super::verdicts::{Judgement, Verdicts};
use crate::Error;
use crate::model::{Fallback, Unreliability, Verdict};
use crate::words::count;

/// The mutants that are left to the rebuild engine, and what the tests cost if they ran.
type Leftovers = (BTreeMap<usize, Fallback>, Option<Cost>);

/// Judges the mutants that can be woven, and leaves the copy unmutated.
pub(super) fn judge(batch: Batch, verdicts: &mut Verdicts) -> Result<Leftovers, Error> {
    let (builder, list, mutants) = (batch.builder, batch.list, batch.mutants);
    verdicts.stage(format!("building {} mutants as one", mutants.len()));
    let woven = match builder.weave(list, mutants)? {
        Ok(woven) => woven,
        Err(why) => {
            batch.copy.reset()?;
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
                });
            }
        }
    }

    // `failing` has the tests that always fail in the woven tree.
    let (mut cost, mut failing, mut lacks_extra_tests) = (None, Vec::new(), false);
    if !targets.is_empty() {
        let tried = try_mutants(batch, &woven, &woven.suite, Tier::Main, &targets, verdicts)?;
        (cost, failing) = (Some(tried.0), tried.1);
    }
    targets.retain(|target| verdicts.has_survived(target.index));
    if let Some(name) = builder.extra_tests().filter(|_| !targets.is_empty()) {
        verdicts.stage(format!("compiling the {name}"));
        match builder.woven_extra_tests()? {
            Some(suite) if suite.tests.is_empty() => {}
            Some(suite) => failing
                .extend(try_mutants(batch, &woven, &suite, Tier::Extra, &targets, verdicts)?.1),
            None => lacks_extra_tests = true,
        }
    }
    batch.copy.reset()?;

    // If the weave is the cause, no finding will name them.
    for test in &failing {
        verdicts.stage(format!("fails in the woven tree without a mutant: {test}"));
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
    apply_denied_lints(batch, woven.lint_suspects, verdicts)?;
    Ok((fallbacks, cost))
}

/// Records a verdict on each target, adding to that of an earlier suite. Returns what the suite
/// costs, and its tests that always fail.
fn try_mutants(
    batch: Batch,
    woven: &WovenBuild,
    suite: &Suite,
    tier: Tier,
    targets: &[Target],
    verdicts: &mut Verdicts,
) -> Result<(Cost, Vec<String>), Error> {
    let tests = count(suite.tests.len(), "test");
    let mutants = count(targets.len(), "mutant");
    verdicts.stage(format!("running {tests} against {mutants}"));
    let runner = Processes::start(suite, &woven.reach_dir, woven.site_units.len())?;
    let mut trial = Trial::begin(batch.rules, suite, &runner, &woven.site_units)?;
    let mut evidence = trial.screen_all(targets, &|done| verdicts.advance(done))?;
    verdicts.stage("confirming each kill, with one test running at a time".into());
    trial.decide_all(targets, &mut evidence, &|| batch.copy.clean(&woven.files))?;
    let name = |test: usize| suite.tests[test].name.clone();
    // Extra tests meet only the survivors, so one that notices none may still be of use.
    if tier == Tier::Main {
        let idle = trial.idle_tests(targets, &evidence)?;
        verdicts.idle_tests.extend(idle.into_iter().map(name));
    }

    for (target, evidence) in targets.iter().zip(&evidence) {
        let mut judgement = trial.judgement(target, evidence);
        if let Some(earlier) = verdicts.judged.remove(&target.index)
            && let Some(reached_by) = &mut judgement.reached_by
        {
            reached_by.splice(..0, earlier.reached_by.unwrap_or_default());
            judgement.flaky_test = earlier.flaky_test.or(judgement.flaky_test);
        }
        verdicts.record(target.index, judgement);
    }
    (verdicts.crowded_tests).extend(trial.crowded.iter().map(|&test| name(test)));
    let mut failing = Vec::new();
    for (&test, (kind, output)) in &trial.unreliable {
        match kind {
            Unreliability::Fails => failing.push(name(test)),
            Unreliability::Flakes => verdicts.distrust(&name(test), *kind, output),
        }
    }
    let cost = Cost {
        build: woven.cost,
        test: trial.most_expensive(),
        suite_time: trial.suite_time(),
    };
    Ok((cost, failing))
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
