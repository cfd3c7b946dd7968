//! Runs without a mutant, which show that a test's failure with one means something. Nothing else
//! may be running.

use super::run::{Activation, Ending};
use super::state::Trial;
use crate::Error;
use crate::engine::confirm::RUNS_IN_DOUBT;
use crate::model::Unreliability;

/// Removes what tests have left in the copy and in their temporary directory.
pub(super) type Clean<'a> = &'a dyn Fn() -> Result<(), Error>;

impl Trial<'_> {
    pub(super) fn passes_unmutated(&mut self, test: usize) -> Result<bool, Error> {
        let passes = self.failure(test)?.is_none();
        self.a_control_failed |= !passes;
        Ok(passes)
    }

    /// Sees to it that `test` has just passed without a mutant. If it can't, the test is unreliable.
    pub(super) fn make_ready(&mut self, test: usize, clean: Clean) -> Result<bool, Error> {
        if self.unreliable.contains_key(&test) {
            return Ok(false);
        }
        if self.passes_unmutated(test)? {
            return Ok(true);
        }
        clean()?;
        if self.failure(test)?.is_some() {
            // What a test has left elsewhere, it may remove itself if it gets to its end.
            let others = self.cut_short.lock().clone();
            for other in others.into_iter().filter(|&other| other != test) {
                self.failure(other)?;
            }
        }
        // The failure may have been a flake as well.
        let is_first = self.examined.insert(test);
        self.always_passes(test, if is_first { RUNS_IN_DOUBT } else { 1 })
    }

    /// Looks for flakes in a test that has both failed and passed with no change in between.
    pub(super) fn examine(&mut self, test: usize, clean: Clean) -> Result<(), Error> {
        if !self.examined.contains(&test)
            && self.make_ready(test, clean)?
            && self.examined.insert(test)
        {
            self.always_passes(test, RUNS_IN_DOUBT)?;
        }
        Ok(())
    }

    fn always_passes(&mut self, test: usize, runs: usize) -> Result<bool, Error> {
        for _ in 0..runs {
            if let Some(output) = self.failure(test)? {
                self.unreliable
                    .insert(test, (Unreliability::Flakes, output));
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The output of one run, unless it passes.
    fn failure(&self, test: usize) -> Result<Option<String>, Error> {
        let budget = self.rules.budget(&self.usual(test));
        let mut run = self.runner.run(0, test, Activation::Original, &budget)?;
        // The machine may have become slow since the test was timed.
        if matches!(run.ending, Ending::Stopped(_)) {
            run = self.unmutated(0, test, Activation::Original)?;
        }
        Ok((run.ending != Ending::Passed).then_some(run.output))
    }
}
