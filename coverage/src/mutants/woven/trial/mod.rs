//! Runs the woven tests: first without a mutant, to see what each reaches, then against each
//! mutant that it reaches.

mod audit;
mod odds;
mod run;

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::suite::Suite;
use crate::Error;
use crate::error::At;
use crate::mutants::lab::Lab;
use crate::mutants::limits::Usage;
use crate::mutants::verdicts::Judgement;
use crate::mutants::{Unreliability, Verdict};
use odds::Odds;
use run::{Ending, Orders, Run, in_parallel};

/// How many tests may seem to hang before one of them is waited out.
const SUSPECTS: usize = 6;
/// How many more runs a failure gets to show itself again.
const REPEATS: usize = 3;

/// A mutant that the woven build can run.
pub(super) struct Target {
    pub site: u32,
    pub arm: u32,
    /// The same for the mutants of one function.
    pub function: usize,
}

/// What the tests made of one target.
#[derive(Default)]
pub(super) struct Finding {
    /// The test, and how it ended.
    kill: Option<(usize, Ending)>,
    /// Tests that both failed and passed on it.
    erratic: Vec<usize>,
}

pub(super) struct Trial<'a> {
    lab: &'a Lab<'a>,
    suite: &'a Suite,
    reach_dir: &'a Path,
    sites: usize,
    /// What each test uses without a mutant.
    usual: Vec<Usage>,
    /// The tests that reach each site.
    reaching: Vec<Vec<u32>>,
    /// Tests whose two runs reached different sites, and so might reach any.
    wandering: Vec<usize>,
    /// Tests that fail without a mutant, with their output.
    pub unreliable: HashMap<usize, (Unreliability, String)>,
    locks: Vec<Mutex<()>>,
    odds: Mutex<Odds>,
}

impl<'a> Trial<'a> {
    /// Runs every test twice without a mutant. Sites are numbered below `sites`.
    pub fn begin(
        lab: &'a Lab<'a>,
        suite: &'a Suite,
        reach_dir: &'a Path,
        sites: usize,
    ) -> Result<Self, Error> {
        let count = suite.tests.len();
        let mut trial = Self {
            lab,
            suite,
            reach_dir,
            sites,
            usual: vec![Usage::default(); count],
            reaching: vec![Vec::new(); sites],
            wandering: Vec::new(),
            unreliable: HashMap::new(),
            locks: (0..count).map(|_| Mutex::default()).collect(),
            odds: Mutex::default(),
        };
        let mut runs = Vec::new();
        let twice = |worker, test| {
            let _alone = trial.lock(test);
            Ok([trial.record(worker, test)?, trial.record(worker, test)?])
        };
        in_parallel(
            suite.jobs,
            &Vec::from_iter(0..count),
            twice,
            |test, both| runs.push((test, both)),
        )?;
        runs.sort_by_key(|(test, _)| *test);
        for (test, [(first, reached), (second, reached_again)]) in runs {
            trial.usual[test] = first.usage.max(second.usage);
            let failures: Vec<_> = [first, second]
                .into_iter()
                .filter(|run| run.ending != Ending::Passed)
                .collect();
            if let Some(failure) = failures.first() {
                let kind = if failures.len() == 2 {
                    Unreliability::Fails
                } else {
                    Unreliability::Flakes
                };
                trial
                    .unreliable
                    .insert(test, (kind, failure.output.clone()));
                continue;
            }
            trial
                .wandering
                .extend((reached != reached_again).then_some(test));
            for site in BTreeSet::from_iter(reached.into_iter().chain(reached_again)) {
                trial.reaching[site as usize].push(test as u32);
            }
        }
        Ok(trial)
    }

    /// What the dearest test uses.
    pub fn dearest(&self) -> Usage {
        self.usual
            .iter()
            .copied()
            .fold(Usage::default(), Usage::max)
    }

    /// Calls `done` with the number of targets tried so far.
    pub fn try_all(&self, targets: &[Target], done: &dyn Fn(usize)) -> Result<Vec<Finding>, Error> {
        let mut findings: Vec<_> = targets.iter().map(|_| Finding::default()).collect();
        let mut count = 0;
        let work = |worker, index: usize| self.try_one(worker, &targets[index], &|| Ok(()));
        in_parallel(
            self.suite.jobs,
            &Vec::from_iter(0..targets.len()),
            work,
            |index, finding| {
                findings[index] = finding;
                count += 1;
                done(count);
            },
        )?;
        Ok(findings)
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
                ..Judgement::plain(Verdict::Missed)
            },
        }
    }

    fn reaching(&self, target: &Target) -> impl Iterator<Item = usize> {
        let tests = self.reaching[target.site as usize]
            .iter()
            .map(|&test| test as usize);
        tests.filter(|test| !self.unreliable.contains_key(test))
    }

    /// `tidy` is called after each run that did not pass.
    fn try_one(
        &self,
        worker: usize,
        target: &Target,
        tidy: &dyn Fn() -> Result<(), Error>,
    ) -> Result<Finding, Error> {
        let orders = Orders::Mutate {
            site: target.site,
            arm: target.arm,
        };
        let attempt = |test: usize, budget: Usage| {
            let ending = run::run(&self.suite.tests[test], worker, orders, &budget)?.ending;
            if ending != Ending::Passed {
                tidy()?;
            }
            Ok::<_, Error>(ending)
        };
        let mut finding = Finding::default();
        let (mut untried, mut suspects, mut passed) =
            (self.likeliest_first(target), Vec::new(), Vec::new());
        // Waiting out a hang is dear, and often another test fails at once.
        let mut patient = false;
        while !(untried.is_empty() && suspects.is_empty()) {
            patient |= untried.is_empty() || suspects.len() == SUSPECTS;
            let (test, _alone) = self.take_free(if patient && !suspects.is_empty() {
                &mut suspects
            } else {
                &mut untried
            });
            let (first_look, budget) = (
                self.usual[test].first_look(self.lab),
                self.usual[test].budget(self.lab),
            );
            match attempt(test, if patient { budget } else { first_look })? {
                Ending::Passed => passed.push(test),
                Ending::Stopped(_) if !patient => suspects.push(test),
                Ending::Stopped(why) => finding.kill = Some((test, Ending::Stopped(why))),
                // One failure may be chance, or another mutant's mess.
                Ending::Failed => {
                    for _ in 0..REPEATS {
                        if attempt(test, budget)? != Ending::Passed {
                            finding.kill = Some((test, Ending::Failed));
                            break;
                        }
                        finding.erratic.push(test);
                    }
                }
            }
            if finding.kill.is_some() {
                unpoisoned(self.odds.lock()).learn(target.function, &passed, test);
                break;
            }
        }
        Ok(finding)
    }

    /// By the time that a test takes for each kill that it can be expected to make.
    fn likeliest_first(&self, target: &Target) -> Vec<usize> {
        let odds = unpoisoned(self.odds.lock());
        let price = |test: usize| {
            (self.usual[test].cpu + self.usual[test].asleep).as_secs_f64()
                / odds.of(test, target.function)
        };
        let mut priced: Vec<_> = self
            .reaching(target)
            .map(|test| (price(test), test))
            .collect();
        priced.sort_by(|a, b| a.0.total_cmp(&b.0));
        let sure = &self.reaching[target.site as usize];
        let maybe = self.wandering.iter().filter(|&&test| {
            sure.binary_search(&(test as u32)).is_err() && !self.unreliable.contains_key(&test)
        });
        priced
            .into_iter()
            .map(|(_, test)| test)
            .chain(maybe.copied())
            .collect()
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

    /// One run without a mutant, and the sites that it reached.
    fn record(&self, worker: usize, test: usize) -> Result<(Run, Vec<u32>), Error> {
        let path = self.reach_dir.join(worker.to_string());
        // Written in place: emptying a file that has been mapped makes ext4 flush it.
        let file = fs::File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .at(&path)?;
        std::io::Write::write_all(&mut &file, &vec![0; self.sites]).at(&path)?;
        let run = run::run(
            &self.suite.tests[test],
            worker,
            Orders::Record,
            &Usage::unmutated(self.lab),
        )?;
        let flags = fs::read(&path).at(&path)?.into_iter().take(self.sites);
        Ok((
            run,
            (0..)
                .zip(flags)
                .filter(|(_, flag)| *flag != 0)
                .map(|(site, _)| site)
                .collect(),
        ))
    }
}

fn unpoisoned<T>(locked: Result<T, PoisonError<T>>) -> T {
    locked.unwrap_or_else(PoisonError::into_inner)
}
