//! What a trial knows of each test: the sites that it reaches, what it costs, and whether it can
//! be trusted.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::kill_stats::KillStats;
use super::pool::in_parallel;
use super::run::{Activation, Ending, Execution, Runner};
use super::suite::Suite;
use crate::Error;
use crate::engine::confirm::RUNS_IN_DOUBT;
use crate::engine::limits::LimitRules;
use crate::model::Unreliability;
use crate::process::Usage;

/// A test that takes longer, and reaches no mutant, is not run a second time.
const SLOW: Duration = Duration::from_millis(50);

/// A mutant that the woven build can run.
#[derive(Clone)]
pub(crate) struct Target {
    /// In the whole list.
    pub index: usize,
    pub site: u32,
    pub arm: u32,
    /// The same for the mutants of one function.
    pub function: usize,
    /// Whether it survived the last mutation run, so that a kill needs more proof.
    pub doubted: bool,
    /// The name of the test to try first.
    pub last_killer: Option<String>,
}

impl Target {
    pub(super) fn activation(&self) -> Activation {
        Activation::Mutate {
            site: self.site,
            arm: self.arm,
        }
    }
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !byte.is_ascii_digit())
}

pub(crate) struct Trial<'a> {
    pub(super) rules: LimitRules,
    pub(super) suite: &'a Suite,
    pub(super) runner: Box<dyn Runner + 'a>,
    /// The most that each test has used without a mutant.
    pub(super) usual: Vec<Mutex<Usage>>,
    /// The tests that reach each site, in order.
    pub(super) reaching: Vec<Vec<usize>>,
    /// The unit of each site.
    units: &'a [String],
    /// By unit, the tests that enter it and reached different sites in their two runs. Such a test
    /// might reach any site of the unit.
    nondeterministic: HashMap<&'a str, BTreeSet<usize>>,
    /// Tests that fail without a mutant, with their output.
    pub unreliable: HashMap<usize, (Unreliability, String)>,
    /// Tests that failed beside others without a mutant, and never alone.
    pub crowded: Vec<usize>,
    /// Tests that have failed or been stopped on some mutant, and so may have left files behind.
    pub(super) cut_short: Mutex<BTreeSet<usize>>,
    locks: Vec<Mutex<()>>,
    pub(super) stats: Mutex<KillStats>,
}

impl<'a> Trial<'a> {
    /// Runs every test twice without a mutant. `units` has the unit of each site.
    pub fn begin(
        rules: LimitRules,
        suite: &'a Suite,
        runner: Box<dyn Runner + 'a>,
        units: &'a [String],
    ) -> Result<Self, Error> {
        let tests = Vec::from_iter(0..suite.tests.len());
        let mut trial = Self {
            rules,
            suite,
            runner,
            usual: tests.iter().map(|_| Mutex::default()).collect(),
            reaching: vec![Vec::new(); units.len()],
            units,
            nondeterministic: HashMap::new(),
            unreliable: HashMap::new(),
            crowded: Vec::new(),
            cut_short: Mutex::default(),
            locks: tests.iter().map(|_| Mutex::default()).collect(),
            stats: Mutex::default(),
        };
        let mut recorded = Vec::new();
        let record = |worker, test| trial.record(worker, test);
        in_parallel(suite, &tests, record, |test, runs| {
            recorded.push((test, runs));
        })?;
        recorded.sort_by_key(|(test, _)| *test);
        for (test, mut runs) in recorded {
            let failed = |run: &&Execution| run.ending != Ending::Passed;
            if suite.is_concurrent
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
            let varies = runs.iter().any(|run| run.reached != runs[0].reached);
            for &site in BTreeSet::from_iter(runs.iter().flat_map(|run| &run.reached)) {
                trial.reaching[site as usize].push(test);
                if varies {
                    let unit = &units[site as usize];
                    trial.nondeterministic.entry(unit).or_default().insert(test);
                }
            }
        }
        trial.rules.suite_time = trial.suite_time();
        Ok(trial)
    }

    /// For a test that may have failed only because another one held its port. If it fails alone
    /// too, the runs are added to `earlier`.
    fn record_alone(
        &self,
        test: usize,
        earlier: &mut Vec<Execution>,
    ) -> Result<Option<Vec<Execution>>, Error> {
        let _turn = self.suite.turns.alone();
        let mut runs = Vec::new();
        for _ in 0..RUNS_IN_DOUBT {
            runs.push(self.unmutated(0, test, Activation::Record)?);
            if runs.iter().any(|run| run.ending != Ending::Passed) {
                earlier.append(&mut runs);
                return Ok(None);
            }
        }
        Ok(Some(runs))
    }

    fn record(&self, worker: usize, test: usize) -> Result<Vec<Execution>, Error> {
        let _alone = self.lock(test);
        let run = || self.unmutated(worker, test, Activation::Record);
        let first = run()?;
        if first.ending == Ending::Passed && first.reached.is_empty() && first.usage.time() > SLOW {
            return Ok(vec![first]);
        }
        Ok(vec![first, run()?])
    }

    /// One run that counts towards what is usual for the test.
    pub(super) fn unmutated(
        &self,
        worker: usize,
        test: usize,
        activation: Activation,
    ) -> Result<Execution, Error> {
        let budget = self.rules.unmutated();
        let run = self.runner.run(worker, test, activation, &budget)?;
        let mut usual = self.usual[test].lock();
        *usual = usual.max(run.usage);
        Ok(run)
    }

    pub(super) fn usual(&self, test: usize) -> Usage {
        *self.usual[test].lock()
    }

    /// The most that any test uses.
    pub fn most_expensive(&self) -> Usage {
        let all = (0..self.usual.len()).map(|test| self.usual(test));
        all.fold(Usage::default(), Usage::max)
    }

    /// How long all tests take, one after another.
    pub fn suite_time(&self) -> Duration {
        (0..self.usual.len())
            .map(|test| self.usual(test).time())
            .sum()
    }

    pub(super) fn reaching(&self, target: &Target) -> impl Iterator<Item = usize> {
        let tests = self.reaching[target.site as usize].iter().copied();
        tests.filter(|test| !self.unreliable.contains_key(test))
    }

    pub(super) fn reaches(&self, test: usize, target: &Target) -> bool {
        let tests = &self.reaching[target.site as usize];
        tests.binary_search(&test).is_ok()
    }

    /// The last killer, then the others by the time that a test takes for each kill that it can be
    /// expected to make.
    pub(super) fn likeliest_first(&self, target: &Target) -> Vec<usize> {
        let stats = self.stats.lock();
        let price = |test| self.usual(test).time().as_secs_f64() / stats.of(test, target.function);
        let mut priced = Vec::from_iter(self.reaching(target).map(|test| (price(test), test)));
        priced.sort_by(|a, b| a.0.total_cmp(&b.0));
        let unit = &*self.units[target.site as usize];
        let maybe = self.nondeterministic.get(unit).into_iter().flatten();
        let is_new = |test: &usize| !self.reaches(*test, target);
        let maybe = maybe.filter(|test| is_new(test) && !self.unreliable.contains_key(test));
        let sure = priced.into_iter().map(|(_, test)| test);
        let mut tests = Vec::from_iter(sure.chain(maybe.copied()));
        if let Some(killer) = &target.last_killer {
            let name = |index: usize| &self.suite.tests[tests[index]].name;
            let same = (0..tests.len()).find(|&index| name(index) == killer);
            // A name may hold a line number, which edits change.
            let like = || (0..tests.len()).find(|&it| letters(name(it)).eq(letters(killer)));
            if let Some(index) = same.or_else(like) {
                tests[..=index].rotate_right(1);
            }
        }
        tests
    }

    /// Takes the first of `tests` that no other worker holds, or else waits for the first. The last
    /// killer is always worth the wait.
    pub(super) fn take_next(
        &self,
        target: &Target,
        tests: &mut Vec<usize>,
    ) -> (usize, MutexGuard<'_, ()>) {
        let is_killer = target.last_killer.as_ref() == Some(&self.suite.tests[tests[0]].name);
        let choice = if is_killer { 1 } else { tests.len() };
        let try_lock = |test: usize| self.locks[self.suite.tests[test].lock].try_lock();
        let free = (0..choice).find_map(|index| Some((index, try_lock(tests[index])?)));
        let (index, guard) = free.unwrap_or_else(|| (0, self.lock(tests[0])));
        (tests.remove(index), guard)
    }

    pub(super) fn lock(&self, test: usize) -> MutexGuard<'_, ()> {
        self.locks[self.suite.tests[test].lock].lock()
    }
}
