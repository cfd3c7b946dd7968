//! What it takes to kill a mutant.
//!
//! Mutants are screened side by side, which is quick. But a test may fail there because another
//! one holds its port, or has failed and left a file behind. So only a run with nothing beside it
//! can decide, at a time when the test passes without the mutant. A test that has passed on a
//! mutant even once can't kill it.

use std::collections::BTreeMap;

use super::control::{Clean, Controls};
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

/// What the tests have made of one target so far.
#[derive(Default)]
pub(in crate::mutants::woven) struct Finding {
    /// The test, and how it ended.
    pub(super) kill: Option<(usize, Ending)>,
    /// Tests that both failed and passed on it.
    erratic: Vec<usize>,
    /// One of them whose failure was its own.
    pub(super) flaky: Option<usize>,
    untried: Vec<usize>,
    passed: Vec<usize>,
    /// Tests that seem to hang.
    suspects: Vec<usize>,
    /// A test that has failed twice in a row.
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
            self.screen(worker, &targets[index], &mut finding)?;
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

    /// Takes each finding on to a kill or to its last test, with one test running at a time.
    /// `clean` removes what tests have left behind.
    pub fn decide_all(
        &mut self,
        targets: &[Target],
        findings: &mut [Finding],
        clean: Clean,
    ) -> Result<(), Error> {
        let _turn = self.suite.turns.alone();
        let controls = &mut Controls::new(clean);
        self.confirm_by_test(targets, findings, controls)?;
        loop {
            for (target, finding) in targets.iter().zip(&mut *findings) {
                self.decide(target, finding, controls)?;
            }
            for &test in findings.iter().flat_map(|finding| &finding.erratic) {
                self.examine(test, controls)?;
            }
            let mut is_settled = true;
            for (target, finding) in targets.iter().zip(&mut *findings) {
                if (finding.kill.as_ref()).is_some_and(|it| self.unreliable.contains_key(&it.0)) {
                    (*finding, is_settled) = (self.untried(target), false);
                }
            }
            if is_settled {
                break;
            }
        }
        let mut pairs = targets
            .iter()
            .zip(findings)
            .filter(|(_, it)| it.kill.is_none());
        pairs.try_for_each(|(target, finding)| self.find_flaky(target, finding, controls))
    }

    /// While only one test runs, a pass without a mutant before and after stands for all its kills.
    fn confirm_by_test(
        &mut self,
        targets: &[Target],
        findings: &mut [Finding],
        controls: &mut Controls,
    ) -> Result<(), Error> {
        let mut by_test = BTreeMap::<_, Vec<_>>::new();
        for (target, finding) in targets.iter().zip(findings) {
            if let Some(test) = finding.accused {
                by_test.entry(test).or_default().push((target, finding));
            }
        }
        for (test, mut accused) in by_test {
            if !self.make_ready(test, controls)? {
                continue;
            }
            for (target, finding) in &mut accused {
                finding.accused = None;
                self.confirm(target, test, finding)?;
            }
            // If its own failures make it fail, each kill needs a pass of its own before it.
            if !self.passes_unmutated(test, controls)? {
                self.examine(test, controls)?;
                for (_, finding) in accused {
                    finding.accused = finding.kill.take().map(|_| test);
                }
            }
        }
        Ok(())
    }

    fn untried(&self, target: &Target) -> Finding {
        Finding {
            untried: self.likeliest_first(target),
            ..Finding::default()
        }
    }

    /// Tries tests until one is accused. A hang is not waited out, since that takes long and
    /// another test often fails at once.
    fn screen(&self, worker: usize, target: &Target, finding: &mut Finding) -> Result<(), Error> {
        while finding.accused.is_none()
            && finding.suspects.len() < SUSPECTS
            && !finding.untried.is_empty()
        {
            let (test, _held) = self.take_free(&mut finding.untried);
            let first_look = self.rules.first_look(&self.usual(test));
            match self.attempt(worker, target, test, &first_look)? {
                Ending::Passed => finding.passed.push(test),
                Ending::Stopped(_) => finding.suspects.push(test),
                Ending::Failed => self.repeat(worker, target, test, finding)?,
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
    ) -> Result<(), Error> {
        if self.fails(worker, target, test)? {
            finding.accused = Some(test);
            unpoisoned(self.odds.lock()).learn(target.function, &finding.passed, test);
        } else {
            finding.erratic.push(test);
        }
        Ok(())
    }

    fn decide(
        &mut self,
        target: &Target,
        finding: &mut Finding,
        controls: &mut Controls,
    ) -> Result<(), Error> {
        while finding.kill.is_none() {
            self.screen(0, target, finding)?;
            if let Some(test) = finding.accused.take() {
                if self.make_ready(test, controls)? {
                    self.confirm(target, test, finding)?;
                }
            } else if finding.suspects.is_empty() {
                break;
            } else {
                let test = finding.suspects.remove(0);
                if self.make_ready(test, controls)? {
                    self.wait_out(target, test, finding)?;
                }
            }
        }
        Ok(())
    }

    fn confirm(&self, target: &Target, test: usize, finding: &mut Finding) -> Result<(), Error> {
        let needed = if target.doubted { RUNS_IN_DOUBT } else { 1 };
        for failures in 0..needed {
            if !self.fails(0, target, test)? {
                finding.erratic.push(test);
                finding.flaky = finding.flaky.or((failures > 0).then_some(test));
                return Ok(());
            }
        }
        finding.kill = Some((test, Ending::Failed));
        Ok(())
    }

    fn wait_out(&self, target: &Target, test: usize, finding: &mut Finding) -> Result<(), Error> {
        let budget = self.rules.budget(&self.usual(test));
        match self.attempt(0, target, test, &budget)? {
            Ending::Passed => finding.passed.push(test),
            Ending::Stopped(_) if self.has_slowed(test, &budget)? => finding.suspects.push(test),
            Ending::Stopped(why) => finding.kill = Some((test, Ending::Stopped(why))),
            Ending::Failed => self.repeat(0, target, test, finding)?,
        }
        Ok(())
    }

    /// For a survivor, looks for a test that catches it in some runs.
    fn find_flaky(
        &mut self,
        target: &Target,
        finding: &mut Finding,
        controls: &mut Controls,
    ) -> Result<(), Error> {
        for &test in &finding.erratic {
            if finding.flaky.is_some() || !self.make_ready(test, controls)? {
                continue;
            }
            // With no neighbour and no mess, the failure that was seen was the test's own.
            let is_only = unpoisoned(self.cut_short.lock()).len() == 1;
            let mut is_flaky = is_only && !self.suite.has_company && !controls.have_failed;
            for _ in 0..REPEATS {
                is_flaky = is_flaky || self.fails(0, target, test)?;
            }
            finding.flaky = is_flaky.then_some(test);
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
        let ending = self
            .runner
            .run(worker, test, target.orders(), budget)?
            .ending;
        if ending != Ending::Passed {
            unpoisoned(self.cut_short.lock()).insert(test);
        }
        Ok(ending)
    }

    /// Whether the machine has become so busy that the test, run without a mutant now, deserves
    /// far more time than it was `given`.
    fn has_slowed(&self, test: usize, given: &Budget) -> Result<bool, Error> {
        self.unmutated(0, test, Orders::Original)?;
        let due = self.rules.budget(&self.usual(test));
        Ok(due.cpu > given.cpu * 2 || due.asleep > given.asleep * 2)
    }
}
