//! Tries some mutants, one after another, against the tests of one tier.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::{mem, slice};

use super::baseline;
use crate::Error;
use crate::engine::confirm::{Confirmation, confirm};
use crate::engine::limits::Budgets;
use crate::engine::mutator::{Batch, BuildFailure, TestChoice, TestRun, Tier, Until};
use crate::engine::verdicts::{Judgement, Verdicts};
use crate::model::{Mutant, Verdict};

/// How often a test has to fail alone, after its first failure.
const CONFIRMATIONS: usize = 2;

pub(super) struct Round<'a> {
    pub batch: Batch<'a>,
    pub tier: Tier,
    pub budgets: Budgets,
}

/// The latest kills, all by one test that has not passed since. That test may be failing on a file
/// that an earlier failure left outside the copy. It therefore runs first against the next mutant:
/// a pass there shows that the kills were real, and saves a build of the unmutated tree.
#[derive(Default)]
struct Streak {
    test: Option<String>,
    mutants: Vec<usize>,
}

impl Round<'_> {
    /// Adds to `judged`, which may hold the verdicts of earlier rounds. The main tests pause at a
    /// survivor that may end the run, and leave the rest unjudged.
    pub fn judge(
        &self,
        judged: &mut BTreeMap<usize, Judgement>,
        verdicts: &mut Verdicts,
    ) -> Result<(), Error> {
        let (batch, tier) = (self.batch, self.tier);
        let mut is_paused = false;
        let mut pending = batch.mutants.to_vec();
        let mut has_leftovers = false;
        while !pending.is_empty() && !is_paused {
            let (mut killers, mut doubted) = (BTreeSet::new(), BTreeSet::new());
            let mut streak = Streak::default();
            for index in mem::take(&mut pending) {
                if has_leftovers {
                    baseline::run_all(batch, tier, verdicts)?;
                    streak = Streak::default();
                }
                let judgement = self.try_one(index, verdicts, &mut streak, &mut doubted)?;
                killers.extend(judgement.killed_by.clone());
                is_paused = tier == Tier::Main && verdicts.ends_the_run(index, &judgement);
                judged.insert(index, judgement);
                verdicts.advance(judged.len());
                if is_paused {
                    break;
                }
            }
            batch.reset()?;
            let is_cleared = match streak.test.as_ref().filter(|_| !has_leftovers) {
                Some(test) => self
                    .run(
                        &HashSet::new(),
                        TestChoice::Only(slice::from_ref(test)),
                        None,
                    )?
                    .passed(),
                None => true,
            };
            if !is_cleared || has_leftovers {
                has_leftovers = true;
                baseline::run_all(batch, tier, verdicts)?;
            }
            let [killers, doubted] = [killers, doubted].map(Vec::from_iter);
            baseline::control(batch, tier, &killers, &doubted, verdicts)?;
            // An earlier pass may have kills by a test that only now proves unreliable.
            judged.retain(|index, judgement| {
                let is_unreliable = judgement.killed_by.as_ref().is_some_and(|test| {
                    verdicts.unreliable.contains_key(test) || self.is_barred(verdicts)
                });
                let is_doubtful = is_unreliable || !is_cleared && streak.mutants.contains(index);
                pending.extend(is_doubtful.then_some(*index));
                !is_doubtful
            });
        }
        Ok(())
    }

    /// Where a mutant can rename tests, none can be skipped by name, so one unreliable test rules
    /// out the whole tier.
    fn is_barred(&self, verdicts: &Verdicts) -> bool {
        let (builder, mut tests) = (self.batch.builder, verdicts.unreliable.keys());
        !builder.has_stable_names(self.tier) && tests.any(|it| builder.tier_of(it) == self.tier)
    }

    /// Adds the tests that both failed and passed on this mutant to `doubted`.
    fn try_one(
        &self,
        index: usize,
        verdicts: &Verdicts,
        streak: &mut Streak,
        doubted: &mut BTreeSet<String>,
    ) -> Result<Judgement, Error> {
        let mut survived = Judgement::plain(Verdict::Missed);
        if self.is_barred(verdicts) {
            return Ok(survived);
        }
        let mutant = &self.batch.list[index];
        let mut file = self.apply(mutant)?;
        let builder = self.batch.builder;
        let mut skipped = Vec::from_iter(verdicts.unreliable.keys().cloned());
        skipped.retain(|test| builder.has_stable_names(builder.tier_of(test)));
        let mut failed_to_build = false;
        loop {
            let choice = match &streak.test {
                Some(test) => TestChoice::Only(slice::from_ref(test)),
                None => TestChoice::AllBut(&skipped),
            };
            let first = verdicts.last_killers.get(&index).map(String::as_str);
            let run = self.run(&file, choice, first)?;
            if let Some(broken) = run.broken {
                let is_repeated = mem::replace(&mut failed_to_build, true);
                if let Some(judgement) = self.of_build(mutant, broken, run.stopped, is_repeated)? {
                    return Ok(judgement);
                }
                // The machine may be at fault, so the unmutated tree has to build in between.
                self.batch.reset()?;
                baseline::build(self.batch).map_err(|error| unjudged(mutant, &error))?;
                file = self.apply(mutant)?;
                continue;
            }
            let Some((test, _)) = run.failed.into_iter().next() else {
                match mem::take(streak).test {
                    Some(_) => continue,
                    None => return Ok(survived),
                }
            };
            let mut stopped = None;
            let mut fails = || {
                let run = self.run(&file, TestChoice::Only(slice::from_ref(&test)), None)?;
                if let Some(broken) = run.broken {
                    return Err(unjudged(mutant, &broken.error));
                }
                stopped = run.stopped;
                Ok(!run.failed.is_empty())
            };
            let confirmation = match run.stopped {
                // A timeout takes too long to wait for it more than once again.
                Some(_) => confirm(1, false, &mut fails)?,
                None => confirm(CONFIRMATIONS, verdicts.doubted.contains(&index), &mut fails)?,
            };
            if confirmation == Confirmation::Killed {
                streak.test = Some(test.clone());
                streak.mutants.push(index);
                return Ok(Judgement::killed(test, stopped));
            }
            // If it never fails alone, another test was the cause.
            if confirmation == Confirmation::Flaky || fails()? {
                survived.flaky_test = Some(test.clone());
            }
            *streak = Streak::default();
            doubted.insert(test.clone());
            skipped.push(test);
        }
    }

    /// The verdict that a failed build gives, or `None` if it has to be tried once more.
    fn of_build(
        &self,
        mutant: &Mutant,
        broken: BuildFailure,
        stopped: Option<String>,
        is_repeated: bool,
    ) -> Result<Option<Judgement>, Error> {
        Ok(Some(match (stopped, broken.in_the_source) {
            (Some(limit), _) => Judgement::because(Verdict::Timeout, limit),
            (None, Some(error)) if broken.by_a_test => Judgement::because(Verdict::Caught, error),
            (None, Some(error)) => Judgement::because(Verdict::Unviable, error),
            _ if !is_repeated => return Ok(None),
            _ if broken.by_a_test => {
                Judgement::because(Verdict::Caught, "a program that the build runs fails")
            }
            _ if broken.by_a_script && self.batch.builder.runs_in_build_script(mutant) => {
                Judgement::because(Verdict::Unviable, "error: a build script fails")
            }
            _ => return Err(unjudged(mutant, &broken.error)),
        }))
    }

    /// Makes `mutant` the only one in the copy, and returns its file.
    fn apply(&self, mutant: &Mutant) -> Result<HashSet<PathBuf>, Error> {
        self.batch.reset()?;
        Ok([self.batch.builder.apply(mutant)?].into())
    }

    /// Afterwards it removes what a failure has left, which would fail the next run too.
    fn run(
        &self,
        file: &HashSet<PathBuf>,
        choice: TestChoice,
        first: Option<&str>,
    ) -> Result<TestRun, Error> {
        let run = (self.batch.builder).test(
            self.tier,
            choice,
            Until::Failure { first },
            &self.budgets,
        )?;
        if !run.passed() {
            self.batch.clean(file)?;
        }
        Ok(run)
    }
}

/// A killed linker, a full disk or a crash of the compiler says nothing about a mutant.
fn unjudged(mutant: &Mutant, cause: &Error) -> Error {
    Error::CannotRun(format!(
        "no verdict on {}: a build failed with no error in the source\n{cause}",
        mutant.name
    ))
}
