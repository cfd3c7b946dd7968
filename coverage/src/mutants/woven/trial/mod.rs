//! Runs the woven tests: first without a mutant, to see what each reaches, then against each
//! mutant that it reaches.

mod control;
mod idle;
mod kill;
mod odds;
mod pool;
mod run;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::suite::Suite;
use crate::Error;
use crate::mutants::limits::{Rules, Usage};
use crate::mutants::verdicts::{Judgement, RUNS_IN_DOUBT};
use crate::mutants::{Unreliability, Verdict};
use kill::Finding;
use odds::Odds;
use pool::in_parallel;
pub(super) use run::Processes;
use run::{Ending, Orders, Run, Runner};

/// A test that takes longer, and reaches no mutant, is not run a second time.
const SLOW: Duration = Duration::from_millis(50);

/// A mutant that the woven build can run.
pub(super) struct Target {
    pub site: u32,
    pub arm: u32,
    /// The same for the mutants of one function.
    pub function: usize,
    /// Whether it survived the last sweep, so that a kill needs more proof.
    pub doubted: bool,
}

impl Target {
    fn orders(&self) -> Orders {
        Orders::Mutate {
            site: self.site,
            arm: self.arm,
        }
    }
}

pub(super) struct Trial<'a> {
    rules: Rules,
    suite: &'a Suite,
    runner: &'a dyn Runner,
    /// The most that each test has used without a mutant.
    usual: Vec<Mutex<Usage>>,
    /// The tests that reach each site, in order.
    reaching: Vec<Vec<usize>>,
    /// The package of each site.
    packages: &'a [&'a str],
    /// By package, the tests that enter it and whose two runs reached different sites. They might
    /// reach any of its sites.
    wandering: HashMap<&'a str, BTreeSet<usize>>,
    /// Tests that fail without a mutant, with their output.
    pub unreliable: HashMap<usize, (Unreliability, String)>,
    /// Tests that failed beside others without a mutant, and never alone.
    pub crowded: Vec<usize>,
    /// Tests that have failed or been stopped on some mutant, and so may have left a mess.
    cut_short: Mutex<BTreeSet<usize>>,
    locks: Vec<Mutex<()>>,
    odds: Mutex<Odds>,
}

impl<'a> Trial<'a> {
    /// Runs every test twice without a mutant. `packages` has the package of each site.
    pub fn begin(
        rules: Rules,
        suite: &'a Suite,
        runner: &'a dyn Runner,
        packages: &'a [&'a str],
    ) -> Result<Self, Error> {
        let tests = Vec::from_iter(0..suite.tests.len());
        let mut trial = Self {
            rules,
            suite,
            runner,
            usual: tests.iter().map(|_| Mutex::default()).collect(),
            reaching: vec![Vec::new(); packages.len()],
            packages,
            wandering: HashMap::new(),
            unreliable: HashMap::new(),
            crowded: Vec::new(),
            cut_short: Mutex::default(),
            locks: tests.iter().map(|_| Mutex::default()).collect(),
            odds: Mutex::default(),
        };
        let mut recorded = Vec::new();
        let record = |worker, test| trial.record(worker, test);
        in_parallel(suite, &tests, record, |test, runs| {
            recorded.push((test, runs));
        })?;
        recorded.sort_by_key(|(test, _)| *test);
        for (test, mut runs) in recorded {
            let failed = |run: &&Run| run.ending != Ending::Passed;
            if suite.has_company
                && runs.iter().any(|run| failed(&run))
                && let Some(alone) = trial.record_alone(test, &mut runs)?
            {
                runs = alone;
                trial.crowded.push(test);
            }
            if let Some(failure) = runs.iter().find(failed) {
                let kind = match runs.iter().all(|run| failed(&run)) {
                    true => Unreliability::Fails,
                    false => Unreliability::Flakes,
                };
                let output = failure.output.clone();
                trial.unreliable.insert(test, (kind, output));
                continue;
            }
            let wanders = runs.iter().any(|run| run.reached != runs[0].reached);
            for &site in BTreeSet::from_iter(runs.iter().flat_map(|run| &run.reached)) {
                trial.reaching[site as usize].push(test);
                if wanders {
                    let package = packages[site as usize];
                    trial.wandering.entry(package).or_default().insert(test);
                }
            }
        }
        trial.rules.suite_time = trial.suite_time();
        Ok(trial)
    }

    /// For a test that may have failed only because another one held its port. If it fails alone
    /// too, the runs are added to `earlier`.
    fn record_alone(&self, test: usize, earlier: &mut Vec<Run>) -> Result<Option<Vec<Run>>, Error> {
        let _turn = self.suite.turns.alone();
        let mut runs = Vec::new();
        for _ in 0..RUNS_IN_DOUBT {
            runs.push(self.unmutated(0, test, Orders::Record)?);
            if runs.iter().any(|run| run.ending != Ending::Passed) {
                earlier.append(&mut runs);
                return Ok(None);
            }
        }
        Ok(Some(runs))
    }

    fn record(&self, worker: usize, test: usize) -> Result<Vec<Run>, Error> {
        let _alone = self.lock(test);
        let run = || self.unmutated(worker, test, Orders::Record);
        let first = run()?;
        if first.ending == Ending::Passed && first.reached.is_empty() && first.usage.time() > SLOW {
            return Ok(vec![first]);
        }
        Ok(vec![first, run()?])
    }

    /// One run that counts towards what is usual for the test.
    fn unmutated(&self, worker: usize, test: usize, orders: Orders) -> Result<Run, Error> {
        let budget = self.rules.unmutated();
        let run = self.runner.run(worker, test, orders, &budget)?;
        let mut usual = unpoisoned(self.usual[test].lock());
        *usual = usual.max(run.usage);
        Ok(run)
    }

    fn usual(&self, test: usize) -> Usage {
        *unpoisoned(self.usual[test].lock())
    }

    /// What the dearest test uses.
    pub fn dearest(&self) -> Usage {
        let all = (0..self.usual.len()).map(|test| self.usual(test));
        all.fold(Usage::default(), Usage::max)
    }

    /// How long all tests take, one after another.
    pub fn suite_time(&self) -> Duration {
        (0..self.usual.len())
            .map(|test| self.usual(test).time())
            .sum()
    }

    pub fn judgement(&self, target: &Target, finding: &Finding) -> Judgement {
        let name = |test: usize| self.suite.tests[test].name.clone();
        match &finding.kill {
            Some((test, Ending::Stopped(why))) => Judgement {
                killed_by: Some(name(*test)),
                ..Judgement::because(Verdict::Timeout, why)
            },
            Some((test, _)) => Judgement {
                killed_by: Some(name(*test)),
                ..Judgement::plain(Verdict::Caught)
            },
            None => Judgement {
                reached_by: Some(self.reaching(target).map(name).collect()),
                flaky_test: finding
                    .flaky
                    .filter(|it| !self.unreliable.contains_key(it))
                    .map(name),
                ..Judgement::plain(Verdict::Missed)
            },
        }
    }

    fn reaching(&self, target: &Target) -> impl Iterator<Item = usize> {
        let tests = self.reaching[target.site as usize].iter().copied();
        tests.filter(|test| !self.unreliable.contains_key(test))
    }

    fn reaches(&self, test: usize, target: &Target) -> bool {
        let tests = &self.reaching[target.site as usize];
        tests.binary_search(&test).is_ok()
    }

    /// By the time that a test takes for each kill that it can be expected to make.
    fn likeliest_first(&self, target: &Target) -> Vec<usize> {
        let odds = unpoisoned(self.odds.lock());
        let price = |test| self.usual(test).time().as_secs_f64() / odds.of(test, target.function);
        let mut priced: Vec<_> = self
            .reaching(target)
            .map(|test| (price(test), test))
            .collect();
        priced.sort_by(|a, b| a.0.total_cmp(&b.0));
        let maybe = self.wandering.get(self.packages[target.site as usize]);
        let maybe = maybe.into_iter().flatten().copied();
        let maybe = maybe
            .filter(|test| !self.reaches(*test, target) && !self.unreliable.contains_key(test));
        let sure = priced.into_iter().map(|(_, test)| test);
        sure.chain(maybe).collect()
    }

    /// Takes the first of `tests` that no other worker holds, or else waits for the first.
    fn take_free(&self, tests: &mut Vec<usize>) -> (usize, MutexGuard<'_, ()>) {
        let free = tests.iter().enumerate().find_map(|(index, &test)| {
            Some((
                index,
                self.locks[self.suite.tests[test].lock].try_lock().ok()?,
            ))
        });
        let (index, guard) = free.unwrap_or_else(|| (0, self.lock(tests[0])));
        (tests.remove(index), guard)
    }

    fn lock(&self, test: usize) -> MutexGuard<'_, ()> {
        unpoisoned(self.locks[self.suite.tests[test].lock].lock())
    }
}

fn unpoisoned<T>(locked: Result<T, PoisonError<T>>) -> T {
    locked.unwrap_or_else(PoisonError::into_inner)
}
