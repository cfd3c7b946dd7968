//! Tries some mutants, one after another, against the tests of one tool.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::{mem, slice};

use super::baseline::{self, build};
use super::edit;
use super::nextest::Choice;
use super::run::{self, Broken, Run, Tool, UNNAMED};
use super::watch::Budgets;
use crate::cargo_test::doctests::is_doctest;
use crate::mutants::lab::{Lab, Scope};
use crate::mutants::verdicts::{Judgement, RUNS_IN_DOUBT, Verdicts};
use crate::mutants::{Mutant, Verdict};
use crate::{Error, files};

/// How often a test has to fail alone, after its first failure.
const CONFIRMATIONS: usize = 2;

pub(super) struct Round<'a> {
    pub lab: &'a Lab<'a>,
    pub list: &'a [Mutant],
    pub scope: &'a Scope,
    pub tool: Tool,
    pub budgets: Budgets,
}

/// The last kills, all by one test, which has not passed since. It may be failing on something that
/// an earlier failure left outside the copy. So it is the first test of the next mutant too, where
/// a pass clears them all without a build of the unmutated tree.
#[derive(Default)]
struct Streak {
    test: Option<String>,
    mutants: Vec<usize>,
}

impl Round<'_> {
    pub fn judge(&self, verdicts: &mut Verdicts) -> Result<BTreeMap<usize, Judgement>, Error> {
        let (lab, scope, tool) = (self.lab, self.scope, self.tool);
        let mut judged = BTreeMap::new();
        let mut pending = scope.mutants.clone();
        let mut is_messy = false;
        while !pending.is_empty() {
            let (mut killers, mut doubted) = (BTreeSet::new(), BTreeSet::new());
            let mut streak = Streak::default();
            for &place in &pending {
                if is_messy {
                    baseline::run_all(lab, scope, tool, verdicts)?;
                    streak = Streak::default();
                }
                let judgement = self.try_one(place, verdicts, &mut streak, &mut doubted)?;
                killers.extend(judgement.killed_by.clone());
                judged.insert(place, judgement);
                verdicts.advance(judged.len());
            }
            lab.clean(&HashSet::new())?;
            let is_cleared = match streak.test.as_ref().filter(|_| !is_messy) {
                Some(test) => self
                    .run(&HashSet::new(), Choice::Only(slice::from_ref(test)))?
                    .passed(),
                None => true,
            };
            if !is_cleared || is_messy {
                is_messy = true;
                baseline::run_all(lab, scope, tool, verdicts)?;
            }
            let [killers, doubted] = [killers, doubted].map(Vec::from_iter);
            baseline::control(lab, scope, tool, &killers, &doubted, verdicts)?;
            // An earlier pass may have kills by a test that only now proves unreliable.
            pending = judged.keys().copied().collect();
            pending.retain(|place| {
                let killer = judged[place].killed_by.as_ref();
                killer.is_some_and(|test| {
                    verdicts.unreliable.contains_key(test) || self.is_barred(verdicts)
                }) || !is_cleared && streak.mutants.contains(place)
            });
        }
        for judgement in judged.values_mut() {
            judgement.killed_by.take_if(|test| test == UNNAMED);
        }
        Ok(judged)
    }

    /// A doctest's name holds its line, which a mutant can move, so one bad doctest bars them all.
    fn is_barred(&self, verdicts: &Verdicts) -> bool {
        self.tool == Tool::Doctests && verdicts.unreliable.keys().any(|name| is_doctest(name))
    }

    /// Adds the tests that both failed and passed on this mutant to `doubted`.
    fn try_one(
        &self,
        place: usize,
        verdicts: &Verdicts,
        streak: &mut Streak,
        doubted: &mut BTreeSet<String>,
    ) -> Result<Judgement, Error> {
        let mut survived = Judgement::plain(Verdict::Missed);
        if self.is_barred(verdicts) {
            return Ok(survived);
        }
        let mutant = &self.list[place];
        let mut file = self.apply(mutant)?;
        let unreliable = verdicts.unreliable.keys().filter(|name| !is_doctest(name));
        let mut skipped: Vec<_> = unreliable.cloned().collect();
        let mut failed_to_build = false;
        loop {
            let choice = match &streak.test {
                Some(test) => Choice::Only(slice::from_ref(test)),
                None => Choice::AllBut(&skipped),
            };
            let run = self.run(&file, choice)?;
            if let Some(broken) = run.broken {
                let is_repeated = mem::replace(&mut failed_to_build, true);
                if let Some(judgement) = self.of_build(mutant, broken, run.stopped, is_repeated)? {
                    return Ok(judgement);
                }
                // The machine may be at fault, so the unmutated tree has to build in between.
                self.lab.clean(&HashSet::new())?;
                build(self.lab, self.scope).map_err(|error| unjudged(mutant, &error))?;
                file = self.apply(mutant)?;
                continue;
            }
            let Some((test, _)) = run.failed.into_iter().next() else {
                match mem::take(streak).test {
                    Some(_) => continue,
                    None => return Ok(survived),
                }
            };
            let needed = match run.stopped {
                Some(_) => 1,
                None if verdicts.doubted.contains(&place) => RUNS_IN_DOUBT,
                None => CONFIRMATIONS,
            };
            let (failures, stopped) = self.failures_alone(mutant, &file, &test, needed)?;
            if failures == needed {
                streak.test = Some(test.clone());
                streak.mutants.push(place);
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
            *streak = Streak::default();
            doubted.insert(test.clone());
            skipped.push(test);
        }
    }

    /// The verdict that a failed build gives, or `None` if it has to be tried once more.
    fn of_build(
        &self,
        mutant: &Mutant,
        broken: Broken,
        stopped: Option<String>,
        is_repeated: bool,
    ) -> Result<Option<Judgement>, Error> {
        Ok(Some(match (stopped, broken.in_the_source) {
            (Some(limit), _) => Judgement::because(Verdict::Timeout, limit),
            (None, Some(error)) => Judgement::because(Verdict::Unviable, error),
            _ if !is_repeated => return Ok(None),
            _ if broken.by_a_script && self.runs_in_a_script(mutant) => {
                Judgement::because(Verdict::Unviable, "error: a build script fails")
            }
            _ => return Err(unjudged(mutant, &broken.error)),
        }))
    }

    /// Whether a build script depends on the mutant's package, or takes in its file.
    fn runs_in_a_script(&self, mutant: &Mutant) -> bool {
        let name = mutant.file.rsplit('/').next().unwrap_or_default();
        let targets = self
            .lab
            .workspace
            .packages
            .iter()
            .flat_map(|it| &it.targets);
        let scripts = targets.filter(|target| target.is("custom-build"));
        let takes_it_in = |line: &str| {
            line.contains(name) && (line.contains("#[path") || line.contains("include!"))
        };
        let mut texts = scripts.flat_map(|script| files::read_text(&script.src_path));
        self.lab.build_time_packages().contains(&*mutant.package)
            || texts.any(|text| text.lines().any(takes_it_in))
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
