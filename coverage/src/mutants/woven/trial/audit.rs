//! Second looks at the tests, once every mutant has been tried.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Mutex;

use super::odds::{PRIOR, Tally};
use super::pool::in_parallel;
use super::run::{Ending, Orders};
use super::{Finding, Target, Trial, unpoisoned};
use crate::Error;
use crate::mutants::Unreliability;
use crate::mutants::verdicts::RUNS_IN_DOUBT;

/// Runs without a mutant for a test that killed.
const CONTROLS: usize = 2;

impl Trial<'_> {
    /// Takes back each kill by a test that turns out to fail without a mutant too, because it is
    /// flaky or because an earlier mutant left a mess, which `clean` removes.
    pub fn audit(
        &mut self,
        targets: &[Target],
        findings: &mut [Finding],
        clean: &dyn Fn() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut cleared = HashSet::new();
        loop {
            let mut controls = BTreeMap::new();
            controls.extend(
                findings
                    .iter()
                    .filter_map(|finding| Some((finding.kill.as_ref()?.0, CONTROLS))),
            );
            controls.extend(
                findings
                    .iter()
                    .flat_map(|finding| &finding.erratic)
                    .map(|&test| (test, RUNS_IN_DOUBT)),
            );
            let tests: Vec<_> = controls
                .keys()
                .copied()
                .filter(|&test| cleared.insert(test))
                .collect();
            let mut failed = BTreeSet::new();
            let control = |worker, test| self.failure(worker, test, controls[&test]);
            in_parallel(self.suite, &tests, control, |test, failure| {
                failed.extend(failure.map(|_| test))
            })?;
            if failed.is_empty() {
                return Ok(());
            }
            let _turn = self.suite.turns.alone();
            for &test in &failed {
                clean()?;
                if let Some(output) = self.failure(0, test, RUNS_IN_DOUBT)? {
                    self.unreliable
                        .insert(test, (Unreliability::Flakes, output));
                }
            }
            for (target, finding) in targets.iter().zip(&mut *findings) {
                if finding
                    .kill
                    .as_ref()
                    .is_some_and(|(test, _)| failed.contains(test))
                {
                    *finding = self.try_again(target, clean)?;
                }
            }
        }
    }

    /// The output of the first of `runs` runs without a mutant that doesn't pass.
    fn failure(&self, worker: usize, test: usize, runs: usize) -> Result<Option<String>, Error> {
        let _alone = self.lock(test);
        let budget = self.rules.budget(&self.usual(test));
        for _ in 0..runs {
            let run = self.runner.run(worker, test, Orders::Original, &budget)?;
            if run.ending != Ending::Passed {
                return Ok(Some(run.output));
            }
        }
        Ok(None)
    }

    /// The tests that notice no mutant. One that was merely never the first to try gets its turn.
    pub fn idle_tests(
        &self,
        targets: &[Target],
        findings: &[Finding],
    ) -> Result<Vec<usize>, Error> {
        let killers: HashSet<_> = findings
            .iter()
            .filter_map(|finding| Some(finding.kill.as_ref()?.0))
            .collect();
        let killed = targets
            .iter()
            .zip(findings)
            .filter(|(_, finding)| finding.kill.is_some());
        let mut killed: Vec<_> = killed.map(|(target, _)| target).collect();
        // What few tests reach is what each of them is about.
        killed.sort_by_key(|target| self.reaching[target.site as usize].len());
        let tallies = Mutex::new(vec![Tally::default(); killed.len()]);
        let notices_nothing = |worker, test: usize| {
            let mut reached = Vec::from_iter(0..killed.len());
            reached.retain(|&index| self.reaches(test, killed[index]));
            // A mutant that other tests have noticed is likely to break this one too.
            let known = unpoisoned(tallies.lock()).clone();
            reached.sort_by(|&a, &b| known[b].rate(PRIOR).total_cmp(&known[a].rate(PRIOR)));
            let budget = self.rules.first_look(&self.usual(test));
            let _alone = self.lock(test);
            for index in reached {
                let run = || {
                    self.runner
                        .run(worker, test, killed[index].orders(), &budget)
                };
                // A busy machine can use up so small a budget by itself, but hardly twice.
                let ending = match run()?.ending {
                    Ending::Stopped(_) => run()?.ending,
                    ending => ending,
                };
                // A hang is the dearest way to be noticed.
                unpoisoned(tallies.lock())[index].count(ending == Ending::Failed);
                if ending != Ending::Passed {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        let others: Vec<_> = (0..self.usual.len())
            .filter(|test| !killers.contains(test) && !self.unreliable.contains_key(test))
            .collect();
        let mut idle = Vec::new();
        in_parallel(self.suite, &others, notices_nothing, |test, nothing| {
            idle.extend(nothing.then_some(test))
        })?;
        Ok(idle)
    }
}
