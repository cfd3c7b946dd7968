//! What it takes to kill a mutant.
//!
//! Mutants are screened side by side, which is quick. But a test may fail there because another
//! one holds its port, so only a run with nothing beside it can decide. A test that has passed on
//! a mutant even once can't kill it.

use super::pool::in_parallel;
use super::run::{Ending, Orders};
use super::{Target, Trial, unpoisoned};
use crate::Error;
use crate::mutants::limits::Budget;
use crate::mutants::verdicts::RUNS_IN_DOUBT;

/// How many tests may seem to hang before one of them is waited out.
const SUSPECTS: usize = 6;
/// How many runs alone show whether a failure that didn't repeat was a neighbour's doing.
const REPEATS: usize = 3;

/// Called after each run that doesn't pass.
type Tidy<'a> = &'a dyn Fn() -> Result<(), Error>;

/// What the tests have made of one target so far.
#[derive(Default)]
pub(in crate::mutants::woven) struct Finding {
    /// The test, and how it ended.
    pub(super) kill: Option<(usize, Ending)>,
    /// Tests that both failed and passed on it.
    pub(super) erratic: Vec<usize>,
    /// One of them whose failure was its own.
    pub(super) flaky: Option<usize>,
    untried: Vec<usize>,
    passed: Vec<usize>,
    /// Tests that seem to hang.
    suspects: Vec<usize>,
    /// A test that has failed twice in a row. Once may be chance, or another mutant's mess.
    accused: Option<usize>,
}

impl Trial<'_> {
    /// Calls `done` with the number of targets screened so far.
    pub fn screen_all(
        &self,
        targets: &[Target],
        done: &dyn Fn(usize),
    ) -> Result<Vec<Finding>, Error> {
        let mut findings: Vec<_> = targets.iter().map(|_| Finding::default()).collect();
        let mut count = 0;
        let work = |worker, index: usize| {
            let mut finding = self.untried(&targets[index]);
            self.screen(worker, &targets[index], &mut finding, &|| Ok(()))?;
            Ok(finding)
        };
        let all = Vec::from_iter(0..targets.len());
        in_parallel(self.suite, &all, work, |index, finding| {
            findings[index] = finding;
            count += 1;
            done(count);
        })?;
        Ok(findings)
    }

    pub fn decide_all(&self, targets: &[Target], findings: &mut [Finding]) -> Result<(), Error> {
        let _turn = self.suite.turns.alone();
        let mut pairs = targets.iter().zip(findings);
        pairs.try_for_each(|(target, finding)| self.decide(target, finding, &|| Ok(())))
    }

    /// Starts afresh, with nothing else running.
    pub(super) fn try_again(&self, target: &Target, tidy: Tidy) -> Result<Finding, Error> {
        let mut finding = self.untried(target);
        self.decide(target, &mut finding, tidy)?;
        Ok(finding)
    }

    fn untried(&self, target: &Target) -> Finding {
        Finding {
            untried: self.likeliest_first(target),
            ..Finding::default()
        }
    }

    /// Tries tests until one is accused. A hang is not waited out, since that takes long and
    /// another test often fails at once.
    fn screen(
        &self,
        worker: usize,
        target: &Target,
        finding: &mut Finding,
        tidy: Tidy,
    ) -> Result<(), Error> {
        while finding.accused.is_none()
            && finding.suspects.len() < SUSPECTS
            && !finding.untried.is_empty()
        {
            let (test, _held) = self.take_free(&mut finding.untried);
            let first_look = self.rules.first_look(&self.usual(test));
            match self.attempt(worker, target, test, &first_look, tidy)? {
                Ending::Passed => finding.passed.push(test),
                Ending::Stopped(_) => finding.suspects.push(test),
                Ending::Failed => self.repeat(worker, target, test, finding, tidy)?,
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
        finding: &mut Finding,
        tidy: Tidy,
    ) -> Result<(), Error> {
        if self.fails(worker, target, test, tidy)? {
            finding.accused = Some(test);
            unpoisoned(self.odds.lock()).learn(target.function, &finding.passed, test);
        } else {
            finding.erratic.push(test);
        }
        Ok(())
    }

    /// Goes on to a kill or to the last test. Nothing else may be running.
    fn decide(&self, target: &Target, finding: &mut Finding, tidy: Tidy) -> Result<(), Error> {
        while finding.kill.is_none() {
            self.screen(0, target, finding, tidy)?;
            if let Some(test) = finding.accused.take() {
                self.confirm(target, test, finding, tidy)?;
            } else if !finding.suspects.is_empty() {
                let test = finding.suspects.remove(0);
                self.wait_out(target, test, finding, tidy)?;
            } else {
                return self.find_flaky(target, finding, tidy);
            }
        }
        Ok(())
    }

    fn confirm(
        &self,
        target: &Target,
        test: usize,
        finding: &mut Finding,
        tidy: Tidy,
    ) -> Result<(), Error> {
        let needed = if target.doubted { RUNS_IN_DOUBT } else { 1 };
        for failures in 0..needed {
            if !self.fails(0, target, test, tidy)? {
                finding.erratic.push(test);
                finding.flaky = finding.flaky.or((failures > 0).then_some(test));
                return Ok(());
            }
        }
        finding.kill = Some((test, Ending::Failed));
        Ok(())
    }

    fn wait_out(
        &self,
        target: &Target,
        test: usize,
        finding: &mut Finding,
        tidy: Tidy,
    ) -> Result<(), Error> {
        let budget = self.rules.budget(&self.usual(test));
        match self.attempt(0, target, test, &budget, tidy)? {
            Ending::Passed => finding.passed.push(test),
            Ending::Stopped(_) if self.has_slowed(test, &budget)? => finding.suspects.push(test),
            Ending::Stopped(why) => finding.kill = Some((test, Ending::Stopped(why))),
            Ending::Failed => self.repeat(0, target, test, finding, tidy)?,
        }
        Ok(())
    }

    /// For a survivor, looks for a test that catches it in some runs.
    fn find_flaky(&self, target: &Target, finding: &mut Finding, tidy: Tidy) -> Result<(), Error> {
        for &test in finding.erratic.iter().flat_map(|test| [test; REPEATS]) {
            // Without company, no failure had a neighbour.
            if finding.flaky.is_none()
                && (!self.suite.has_company || self.fails(0, target, test, tidy)?)
            {
                finding.flaky = Some(test);
            }
        }
        Ok(())
    }

    fn fails(
        &self,
        worker: usize,
        target: &Target,
        test: usize,
        tidy: Tidy,
    ) -> Result<bool, Error> {
        let budget = self.rules.budget(&self.usual(test));
        Ok(self.attempt(worker, target, test, &budget, tidy)? != Ending::Passed)
    }

    fn attempt(
        &self,
        worker: usize,
        target: &Target,
        test: usize,
        budget: &Budget,
        tidy: Tidy,
    ) -> Result<Ending, Error> {
        let run = self.runner.run(worker, test, target.orders(), budget)?;
        if run.ending != Ending::Passed {
            tidy()?;
        }
        Ok(run.ending)
    }

    /// Whether the machine has become so busy that the test, run without a mutant now, deserves
    /// far more time than it was `given`.
    fn has_slowed(&self, test: usize, given: &Budget) -> Result<bool, Error> {
        self.unmutated(0, test, Orders::Original)?;
        let due = self.rules.budget(&self.usual(test));
        Ok(due.cpu > given.cpu * 2 || due.asleep > given.asleep * 2)
    }
}
