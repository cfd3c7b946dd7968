//! Tries the tests against each mutant.
//!
//! Mutants are screened side by side, which is quick. Kills are then confirmed with one test
//! running at a time, just after that test has passed without a mutant. A test that has passed with
//! a mutant even once can't kill it.

use std::collections::{BTreeMap, HashSet};

use parking_lot::Mutex;

use super::control::Clean;
use super::pool::in_parallel;
use super::run::{Activation, Ending};
use super::state::{Target, Trial};
use crate::Error;
use crate::engine::confirm::{Confirmation, confirm};
use crate::engine::verdicts::Judgement;
use crate::model::Verdict;
use crate::process::Budget;

/// How many tests may seem to hang before one of them is waited out.
const SUSPECTS: usize = 6;
/// How many runs alone show whether a failure that didn't repeat was caused by another test.
const REPEATS: usize = 3;
const ENDLESS: &str = "stopped in a loop or a deadlock that can never end";

/// What the tests have made of one target so far.
#[derive(Default)]
pub(crate) struct Evidence {
    /// The test, and the limit at which it was stopped.
    pub(super) kill: Option<(usize, Option<String>)>,
    /// Tests that both failed and passed on it.
    erratic: Vec<usize>,
    /// One of them whose failure was its own.
    flaky: Option<usize>,
    untried: Vec<usize>,
    passed: Vec<usize>,
    /// Tests that seem to hang.
    suspects: Vec<usize>,
    /// A test that has failed twice in a row.
    candidate: Option<usize>,
}

impl Evidence {
    pub fn is_kill(&self) -> bool {
        self.kill.is_some()
    }

    /// Whether screening has left no test that could still kill it.
    pub fn is_clean(&self) -> bool {
        !self.is_kill() && self.candidate.is_none() && self.suspects.is_empty()
    }
}

impl Trial<'_> {
    /// Goes on from the evidence that a target has, if any. Calls `done` with the number of targets
    /// screened so far.
    pub fn screen_all(
        &self,
        targets: &[Target],
        earlier: Vec<Option<Evidence>>,
        done: &dyn Fn(usize),
    ) -> Result<Vec<Evidence>, Error> {
        let earlier = Mutex::new(earlier);
        let mut all: Vec<_> = targets.iter().map(|_| Evidence::default()).collect();
        let mut count = 0;
        let work = |worker, index: usize| {
            let earlier = earlier.lock()[index].take();
            let mut evidence = earlier.unwrap_or_else(|| self.untried(&targets[index]));
            self.screen(worker, &targets[index], &mut evidence)?;
            Ok(evidence)
        };
        let indices = Vec::from_iter(0..targets.len());
        in_parallel(self.suite, &indices, work, |index, evidence| {
            all[index] = evidence;
            count += 1;
            done(count);
        })?;
        Ok(all)
    }

    /// Gives a target the tests that were recorded after it was screened.
    pub fn add_new_tests(&self, target: &Target, evidence: &mut Evidence) {
        if !evidence.is_kill() {
            let tried = [&evidence.passed, &evidence.erratic, &evidence.suspects];
            let tried: HashSet<_> = tried
                .into_iter()
                .flatten()
                .chain(&evidence.candidate)
                .collect();
            evidence.untried = self.likeliest_first(target);
            evidence.untried.retain(|test| !tried.contains(test));
        }
    }

    /// Goes on with each target until it is killed or no test is left, with one test running at a time.
    /// `clean` removes what tests have left behind.
    pub fn decide_all(
        &mut self,
        targets: &[Target],
        all: &mut [Evidence],
        clean: Clean,
    ) -> Result<(), Error> {
        let _turn = self.suite.turns.alone();

        self.confirm_by_test(targets, all, clean)?;
        loop {
            for (target, evidence) in targets.iter().zip(&mut *all) {
                self.decide(target, evidence, clean)?;
            }
            for &test in all.iter().flat_map(|evidence| &evidence.erratic) {
                self.examine(test, clean)?;
            }
            let mut is_settled = true;
            for (target, evidence) in targets.iter().zip(&mut *all) {
                if (evidence.kill.as_ref()).is_some_and(|it| self.unreliable.contains_key(&it.0)) {
                    (*evidence, is_settled) = (self.untried(target), false);
                }
            }
            if is_settled {
                break;
            }
        }
        let mut pairs = targets.iter().zip(all).filter(|(_, it)| it.kill.is_none());
        pairs.try_for_each(|(target, evidence)| self.find_flaky(target, evidence, clean))
    }

    pub fn judgement(&self, target: &Target, evidence: &Evidence) -> Judgement {
        let name = |test: usize| self.suite.tests[test].name.clone();
        let flaky = (evidence.flaky).filter(|it| !self.unreliable.contains_key(it));
        match &evidence.kill {
            Some((test, stopped)) => Judgement::killed(name(*test), stopped.clone()),
            None => Judgement {
                reached_by: Some(self.reaching(target).map(name).collect()),
                flaky_test: flaky.map(name),
                ..Judgement::plain(Verdict::Missed)
            },
        }
    }

    /// Confirms all the kills of one test together. Since no other test runs in between, one pass
    /// without a mutant before them and one after them are enough.
    fn confirm_by_test(
        &mut self,
        targets: &[Target],
        all: &mut [Evidence],
        clean: Clean,
    ) -> Result<(), Error> {
        let mut by_test = BTreeMap::<_, Vec<_>>::new();
        for (target, evidence) in targets.iter().zip(all) {
            if let Some(test) = evidence.candidate {
                by_test.entry(test).or_default().push((target, evidence));
            }
        }
        for (test, mut kills) in by_test {
            if !self.make_ready(test, clean)? {
                continue;
            }
            for (target, evidence) in &mut kills {
                evidence.candidate = None;
                self.confirm(target, test, evidence)?;
            }
            // If its own failures make it fail, each kill needs a pass of its own before it.
            if !self.passes_unmutated(test)? {
                self.examine(test, clean)?;
                for (_, evidence) in kills {
                    evidence.candidate = evidence.kill.take().map(|_| test);
                }
            }
        }
        Ok(())
    }

    fn untried(&self, target: &Target) -> Evidence {
        Evidence {
            untried: self.likeliest_first(target),
            ..Evidence::default()
        }
    }

    /// Tries tests until one fails twice. A hang is not waited out, since that takes long and
    /// another test often fails at once.
    fn screen(&self, worker: usize, target: &Target, evidence: &mut Evidence) -> Result<(), Error> {
        while evidence.kill.is_none()
            && evidence.candidate.is_none()
            && evidence.suspects.len() < SUSPECTS
            && !evidence.untried.is_empty()
        {
            let (test, _held) = self.take_next(target, &mut evidence.untried);
            let screening = self.rules.screening(&self.usual(test));
            match self.attempt(worker, target, test, &screening)? {
                Ending::Passed => evidence.passed.push(test),
                Ending::Stopped(_) => evidence.suspects.push(test),
                Ending::Failed => self.repeat(worker, target, test, evidence)?,
            }
        }
        Ok(())
    }

    /// For a test that has just failed.
    fn repeat(
        &self,
        worker: usize,
        target: &Target,
        test: usize,
        evidence: &mut Evidence,
    ) -> Result<(), Error> {
        if self.fails(worker, target, test)? {
            evidence.candidate = Some(test);
            self.stats
                .lock()
                .learn(target.function, &evidence.passed, test);
        } else {
            evidence.erratic.push(test);
        }
        Ok(())
    }

    fn decide(
        &mut self,
        target: &Target,
        evidence: &mut Evidence,
        clean: Clean,
    ) -> Result<(), Error> {
        while evidence.kill.is_none() {
            self.screen(0, target, evidence)?;
            if let Some(test) = evidence.candidate.take() {
                if self.make_ready(test, clean)? {
                    self.confirm(target, test, evidence)?;
                }
            } else if evidence.suspects.is_empty() {
                break;
            } else {
                let test = evidence.suspects.remove(0);
                if self.make_ready(test, clean)? && !self.probe(target, test, evidence, clean)? {
                    self.wait_out(target, test, evidence)?;
                }
            }
        }
        Ok(())
    }

    fn confirm(&self, target: &Target, test: usize, evidence: &mut Evidence) -> Result<(), Error> {
        // It has already failed twice while it was screened.
        match confirm(1, target.doubted, || self.fails(0, target, test))? {
            Confirmation::Killed => evidence.kill = Some((test, None)),
            other => {
                evidence.erratic.push(test);
                let flaky = (other == Confirmation::Flaky).then_some(test);
                evidence.flaky = evidence.flaky.or(flaky);
            }
        }
        Ok(())
    }

    /// Tries to prove that a test which seems to hang would reach its timeout. Returns false if it
    /// has to be waited out, and is ready for that.
    fn probe(
        &mut self,
        target: &Target,
        test: usize,
        evidence: &mut Evidence,
        clean: Clean,
    ) -> Result<bool, Error> {
        let usual = self.usual(test);
        let (short, full) = (self.rules.screening(&usual), self.rules.budget(&usual));
        let horizon = full.cpu_of_threads.max(full.asleep);
        match self
            .runner
            .probe(test, target.activation(), &short, horizon)?
        {
            None => return Ok(false),
            Some((Ending::Passed, _)) => evidence.passed.push(test),
            Some((_, true)) => evidence.kill = Some((test, Some(ENDLESS.into()))),
            // What this run has left behind must not be what hangs the next.
            Some((_, false)) => return Ok(!self.make_ready(test, clean)?),
        }
        Ok(true)
    }

    fn wait_out(&self, target: &Target, test: usize, evidence: &mut Evidence) -> Result<(), Error> {
        let budget = self.rules.budget(&self.usual(test));
        match self.attempt(0, target, test, &budget)? {
            Ending::Passed => evidence.passed.push(test),
            Ending::Stopped(_) if self.has_slowed(test, &budget)? => evidence.suspects.push(test),
            Ending::Stopped(why) => evidence.kill = Some((test, Some(why))),
            Ending::Failed => self.repeat(0, target, test, evidence)?,
        }
        Ok(())
    }

    /// For a survivor, looks for a test that catches it in some runs.
    fn find_flaky(
        &mut self,
        target: &Target,
        evidence: &mut Evidence,
        clean: Clean,
    ) -> Result<(), Error> {
        for &test in &evidence.erratic {
            if evidence.flaky.is_some() || !self.make_ready(test, clean)? {
                continue;
            }
            // If no other test ran beside it or left files behind, the failure was its own.
            let is_only = self.cut_short.lock().len() == 1;
            let mut is_flaky = is_only && !self.suite.is_concurrent && !self.a_control_failed;
            for _ in 0..REPEATS {
                is_flaky = is_flaky || self.fails(0, target, test)?;
            }
            evidence.flaky = is_flaky.then_some(test);
        }
        Ok(())
    }

    fn fails(&self, worker: usize, target: &Target, test: usize) -> Result<bool, Error> {
        let budget = self.rules.budget(&self.usual(test));
        Ok(self.attempt(worker, target, test, &budget)? != Ending::Passed)
    }

    fn attempt(
        &self,
        worker: usize,
        target: &Target,
        test: usize,
        budget: &Budget,
    ) -> Result<Ending, Error> {
        let run = self.runner.run(worker, test, target.activation(), budget)?;
        if run.ending != Ending::Passed {
            self.cut_short.lock().insert(test);
        }
        Ok(run.ending)
    }

    /// Whether the machine has become so busy that the test, run without a mutant now, deserves
    /// far more time than it was `given`.
    fn has_slowed(&self, test: usize, given: &Budget) -> Result<bool, Error> {
        self.unmutated(0, test, Activation::Original)?;
        let due = self.rules.budget(&self.usual(test));
        Ok(due.cpu > given.cpu * 2 || due.asleep > given.asleep * 2)
    }
}
