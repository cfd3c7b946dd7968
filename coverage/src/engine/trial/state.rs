//! What a trial knows of each test: the sites that it reaches, what it costs, and whether it can
//! be trusted.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::kill_stats::KillStats;
use super::record::Upfront;
use super::run::{Activation, Execution, Runner};
use super::suite::Suite;
use crate::Error;

use crate::engine::limits::LimitRules;
use crate::model::Unreliability;
use crate::process::Usage;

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
    pub(super) units: &'a [String],
    /// By unit, the tests that enter it and reached different sites in their two runs. Such a test
    /// might reach any site of the unit.
    pub(super) nondeterministic: HashMap<&'a str, BTreeSet<usize>>,
    /// The tests that have yet to be recorded, each with its first run if it has had one.
    pub(super) put_off: BTreeMap<usize, Option<Execution>>,
    /// The tests that have been looked at for flakes.
    pub(super) examined: HashSet<usize>,
    /// Whether a test has failed without a mutant while kills were confirmed.
    pub(super) a_control_failed: bool,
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
    /// Runs the tests twice without a mutant. `units` has the unit of each site.
    pub fn begin(
        rules: LimitRules,
        suite: &'a Suite,
        runner: Box<dyn Runner + 'a>,
        units: &'a [String],
        upfront: Upfront,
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
            put_off: BTreeMap::new(),
            examined: HashSet::new(),
            a_control_failed: false,
            unreliable: HashMap::new(),
            crowded: Vec::new(),
            cut_short: Mutex::default(),
            locks: tests.iter().map(|_| Mutex::default()).collect(),
            stats: Mutex::default(),
        };
        trial.record_upfront(upfront)?;
        trial.rules.suite_time = trial.suite_time();
        Ok(trial)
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
        // The test that kills has to run twice more, which makes a quick killer worth looking for.
        let runs = |test| 1.0 / stats.of(test, target.function) + 2.0;
        let price = |test| self.usual(test).time().as_secs_f64() * runs(test);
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
