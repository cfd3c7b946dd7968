//! Finds the tests that notice no mutant, once every mutant has been tried.

use std::collections::HashSet;
use std::sync::Mutex;

use super::odds::{PRIOR, Tally};
use super::pool::in_parallel;
use super::run::Ending;
use super::{Finding, Target, Trial, unpoisoned};
use crate::Error;

impl Trial<'_> {
    /// A test that was merely never the first to try gets its turn.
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
