//! The rebuild engine: a real edit and a build for each mutant, as in cargo-mutants.
//!
//! Unlike there, one failure is no kill. The test has to fail again with no other test running,
//! and to pass afterwards without the mutant.

mod baseline;
mod edit;
mod nextest;
mod run;
mod watch;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::slice;

use super::lab::{Lab, Scope};
use super::verdicts::{Judgement, RUNS_IN_DOUBT, Verdicts};
use super::{Mutant, Verdict};
use crate::Error;
use crate::cargo_test::doctests::is_doctest;
pub(super) use baseline::{Cost, build, measure};
pub(super) use nextest::{Choice, arguments as test_arguments};
pub(super) use run::Tool;
use run::{BEFORE_ANY_TEST, Broken, Run};
use watch::Budgets;

/// How often a test has to fail alone, after it has failed among the others.
const CONFIRMATIONS: usize = 2;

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

/// Some mutants, before the tests of one tool.
struct Round<'a> {
    lab: &'a Lab<'a>,
    list: &'a [Mutant],
    scope: &'a Scope,
    tool: Tool,
    budgets: Budgets,
}

impl Round<'_> {
    fn judge(&self, verdicts: &mut Verdicts) -> Result<BTreeMap<usize, Judgement>, Error> {
        let mut judged = BTreeMap::new();
        let mut pending = self.scope.mutants.clone();
        while !pending.is_empty() {
            let (mut killers, mut doubted) = (BTreeSet::new(), BTreeSet::new());
            for &place in &pending {
                let judgement = self.try_one(place, verdicts, &mut doubted)?;
                killers.extend(judgement.killed_by.clone());
                judged.insert(place, judgement);
                verdicts.advance(judged.len());
            }
            let [killers, doubted] = [killers, doubted].map(Vec::from_iter);
            baseline::control(
                self.lab, self.scope, self.tool, &killers, &doubted, verdicts,
            )?;
            pending.retain(|place| {
                let killer = judged[place].killed_by.as_ref();
                killer.is_some_and(|test| self.distrusts(test, verdicts))
            });
        }
        for judgement in judged.values_mut() {
            judgement.killed_by.take_if(|test| test == BEFORE_ANY_TEST);
        }
        Ok(judged)
    }

    /// A doctest's name holds its line, which a mutant can move, so one bad doctest bars them all.
    fn distrusts(&self, test: &str, verdicts: &Verdicts) -> bool {
        match self.tool {
            Tool::Nextest => verdicts.unreliable.contains_key(test),
            Tool::Doctests => verdicts.unreliable.keys().any(|name| is_doctest(name)),
        }
    }

    /// Adds the tests that both failed and passed on this mutant to `doubted`.
    fn try_one(
        &self,
        place: usize,
        verdicts: &Verdicts,
        doubted: &mut BTreeSet<String>,
    ) -> Result<Judgement, Error> {
        let mut survived = Judgement::plain(Verdict::Missed);
        if self.tool == Tool::Doctests && self.distrusts("", verdicts) {
            return Ok(survived);
        }
        let mutant = &self.list[place];
        let mut file = self.apply(mutant)?;
        let unreliable = verdicts.unreliable.keys().filter(|name| !is_doctest(name));
        let mut skipped: Vec<_> = unreliable.cloned().collect();
        let mut failed_to_build = false;
        loop {
            let run = self.run(&file, Choice::AllBut(&skipped))?;
            match (run.broken, run.stopped.clone()) {
                (None, _) => {}
                (Some(_), Some(limit)) => return Ok(Judgement::because(Verdict::Timeout, limit)),
                (
                    Some(Broken {
                        in_the_source: Some(error),
                        ..
                    }),
                    _,
                ) => {
                    return Ok(Judgement::because(Verdict::Unviable, error));
                }
                // The machine may be at fault, so the unmutated tree has to build in between.
                (Some(_), _) if !std::mem::replace(&mut failed_to_build, true) => {
                    self.lab.clean(&HashSet::new())?;
                    build(self.lab, self.scope).map_err(|error| unjudged(mutant, &error))?;
                    file = self.apply(mutant)?;
                    continue;
                }
                (
                    Some(Broken {
                        by_a_script: true, ..
                    }),
                    _,
                ) => {
                    return Ok(Judgement::because(
                        Verdict::Unviable,
                        "error: a build script fails",
                    ));
                }
                (Some(broken), _) => return Err(unjudged(mutant, &broken.error)),
            }
            let Some((test, _)) = run.failed.into_iter().next() else {
                return Ok(survived);
            };
            let needed = match run.stopped {
                Some(_) => 1,
                None if verdicts.doubted.contains(&place) => RUNS_IN_DOUBT,
                None => CONFIRMATIONS,
            };
            let (failures, stopped) = self.failures_alone(mutant, &file, &test, needed)?;
            if failures == needed {
                let verdict = stopped
                    .as_ref()
                    .map_or(Verdict::Caught, |_| Verdict::Timeout);
                return Ok(Judgement {
                    killed_by: Some(test),
                    detail: stopped,
                    ..Judgement::plain(verdict)
                });
            }
            // If it never fails alone, a neighbour was the cause.
            if failures > 0 || self.failures_alone(mutant, &file, &test, 1)?.0 > 0 {
                survived.flaky_test = Some(test.clone());
            }
            doubted.insert(test.clone());
            skipped.push(test);
        }
    }

    /// How often in a row `test` fails, up to `most`, and the limit that stopped it the last time.
    fn failures_alone(
        &self,
        mutant: &Mutant,
        file: &HashSet<PathBuf>,
        test: &String,
        most: usize,
    ) -> Result<(usize, Option<String>), Error> {
        let mut stopped = None;
        for failures in 0..most {
            let run = self.run(file, Choice::Only(slice::from_ref(test)))?;
            if let Some(broken) = run.broken {
                return Err(unjudged(mutant, &broken.error));
            }
            if run.failed.is_empty() {
                return Ok((failures, None));
            }
            stopped = run.stopped;
        }
        Ok((most, stopped))
    }

    /// Makes `mutant` the only one in the copy, and returns its file.
    fn apply(&self, mutant: &Mutant) -> Result<HashSet<PathBuf>, Error> {
        self.lab.clean(&HashSet::new())?;
        Ok([edit::apply(self.lab, mutant)?].into())
    }

    /// Afterwards it removes what a failure has left, which would fail the next run too.
    fn run(&self, file: &HashSet<PathBuf>, choice: Choice) -> Result<Run, Error> {
        let run = run::tests(
            self.lab,
            self.scope,
            self.tool,
            choice,
            false,
            &self.budgets,
        )?;
        if !run.passed() {
            self.lab.clean(file)?;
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
