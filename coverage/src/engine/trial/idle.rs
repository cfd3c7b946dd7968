//! Finds the tests that notice no mutant, once every mutant has been tried.

use std::collections::HashSet;

use parking_lot::Mutex;

use super::kill::Evidence;
use super::kill_stats::{PRIOR, Tally};
use super::pool::in_parallel;
use super::run::Ending;
use super::state::{Target, Trial};
use crate::Error;

impl Trial<'_> {
    /// A test may have killed nothing only because others ran first, so each one is tried
    /// against the killed mutants that it reaches.
    pub fn idle_tests(&self, targets: &[Target], all: &[Evidence]) -> Result<Vec<usize>, Error> {
        let killers: HashSet<_> = all.iter().flat_map(|it| &it.kill).map(|it| it.0).collect();
        let killed = targets.iter().zip(all).filter(|(_, it)| it.kill.is_some());
        let mut killed = Vec::from_iter(killed.map(|(target, _)| target));
        // A site that few tests reach is probably what those tests check.
        killed.sort_by_key(|target| self.reaching[target.site as usize].len());
        let tallies = Mutex::new(vec![Tally::default(); killed.len()]);
        let notices_nothing = |worker, test: usize| {
            let mut reached = Vec::from_iter(0..killed.len());
            reached.retain(|&index| self.reaches(test, killed[index]));
            // A mutant that other tests have noticed is likely to break this one too.
            let known = tallies.lock().clone();
            reached.sort_by(|&a, &b| known[b].rate(PRIOR).total_cmp(&known[a].rate(PRIOR)));
            let budget = self.rules.screening(&self.usual(test));
            let _alone = self.lock(test);
            for index in reached {
                let mutant = killed[index].activation();
                let run = || self.runner.run(worker, test, mutant, &budget);
                // A busy machine can use up so small a budget by itself, but hardly twice.
                let ending = match run()?.ending {
                    Ending::Stopped(_) => run()?.ending,
                    ending => ending,
                };
                // Only failures count, since waiting for a hang is slow.
                tallies.lock()[index].count(ending == Ending::Failed);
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
