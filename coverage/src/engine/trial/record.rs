//! Runs tests without a mutant, to record the sites that they reach and what they cost.
//!
//! A slow test that is known to pass may be put off until a mutant has survived the others. That
//! can only keep a test from killing, and ends before any survivor is reported.

use std::collections::BTreeSet;
use std::time::Duration;

use super::pool::in_parallel;
use super::run::{Activation, Ending, Execution};
use super::state::Trial;
use crate::Error;
use crate::engine::confirm::RUNS_IN_DOUBT;
use crate::model::Unreliability;

/// A test that takes longer, and reaches no mutant, is not run a second time.
const SLOW: Duration = Duration::from_millis(50);
/// A test that has taken longer may be put off.
const VERY_SLOW: Duration = Duration::from_secs(1);
/// Tests that were put off are taken up in groups, whose times differ by at most this factor.
const SPREAD: u32 = 4;

/// Which very slow tests are recorded from the start.
#[derive(Clone, Copy)]
pub(crate) enum Upfront<'a> {
    All,
    /// Those with these names.
    Only(&'a BTreeSet<&'a str>),
}

impl Trial<'_> {
    pub(super) fn record_upfront(&mut self, upfront: Upfront) -> Result<(), Error> {
        let mut now = Vec::new();
        for (index, test) in self.suite.tests.iter().enumerate() {
            match upfront {
                Upfront::Only(names) if test.known_time > VERY_SLOW => {
                    self.put_off.insert(index, None);
                    now.extend(names.contains(&*test.name).then_some(index));
                }
                _ => now.push(index),
            }
        }
        self.record_all(&now)
    }

    /// Whether every test has been recorded in full.
    pub fn is_complete(&self) -> bool {
        self.put_off.is_empty()
    }

    /// Records the quickest of the tests that were put off, or else repeats those that ran once.
    pub fn record_more(&mut self) -> Result<(), Error> {
        let (new, repeated): (Vec<_>, Vec<_>) =
            (self.put_off.keys().copied()).partition(|test| self.put_off[test].is_none());
        let time = |test: &usize| self.suite.tests[*test].known_time;
        let tests = match new.iter().map(time).min() {
            Some(least) => new
                .into_iter()
                .filter(|it| time(it) <= least * SPREAD)
                .collect(),
            None => repeated,
        };
        self.record_all(&tests)
    }

    fn record_all(&mut self, tests: &[usize]) -> Result<(), Error> {
        let mut recorded = Vec::new();
        let record = |worker, test| self.record(worker, test);
        in_parallel(self.suite, tests, record, |test, runs| {
            recorded.push((test, runs));
        })?;
        recorded.sort_by_key(|(test, _)| *test);
        recorded
            .into_iter()
            .try_for_each(|(test, runs)| self.learn(test, runs))
    }

    fn record(&self, worker: usize, test: usize) -> Result<Vec<Execution>, Error> {
        let _alone = self.lock(test);
        let run = || self.unmutated(worker, test, Activation::Record);
        let first = run()?;
        let is_elsewhere = first.reached.is_empty() && first.usage.time() > SLOW;
        if first.ending == Ending::Passed && (is_elsewhere || self.put_off.contains_key(&test)) {
            return Ok(vec![first]);
        }
        Ok(vec![first, run()?])
    }

    fn learn(&mut self, test: usize, mut runs: Vec<Execution>) -> Result<(), Error> {
        let failed = |run: &&Execution| run.ending != Ending::Passed;
        if self.suite.is_concurrent
            && runs.iter().any(|run| failed(&run))
            && let Some(alone) = self.record_alone(test, &mut runs)?
        {
            runs = alone;
            self.crowded.push(test);
        }
        let earlier = self.put_off.remove(&test);
        let is_first_of_two = matches!(earlier, Some(None)) && runs.len() == 1;
        runs.extend(earlier.flatten());
        if let Some(failure) = runs.iter().find(failed) {
            let kind = match runs.iter().all(|run| failed(&run)) {
                true => Unreliability::Fails,
                false => Unreliability::Flakes,
            };
            self.unreliable.insert(test, (kind, failure.output.clone()));
            return Ok(());
        }
        let varies = runs.iter().any(|run| run.reached != runs[0].reached);
        for &site in BTreeSet::from_iter(runs.iter().flat_map(|run| &run.reached)) {
            let reaching = &mut self.reaching[site as usize];
            if let Err(place) = reaching.binary_search(&test) {
                reaching.insert(place, test);
            }
            if varies {
                let unit = &self.units[site as usize];
                self.nondeterministic.entry(unit).or_default().insert(test);
            }
        }
        if is_first_of_two && !runs[0].reached.is_empty() {
            self.put_off.insert(test, runs.pop());
        }
        Ok(())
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
}
