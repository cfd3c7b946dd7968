//! The floor on the share of mutants caught, under which single survivors don't fail the gate.

use super::results::Results;
use crate::model::{Share, Verdict};

impl Results {
    /// The floor, unless the run has only earlier survivors, whose share means nothing.
    pub(super) fn mutant_floor(&self) -> Option<f64> {
        self.mutant_floor.filter(|_| self.iterated.is_none())
    }

    /// The share and the floor, if the one is below the other. A shard leaves that to the merge.
    ///
    /// Accepted survivors, and those that the base of a change has too, lower the share like any
    /// other. Otherwise each would make room for a new one.
    pub(super) fn missed_mutant_floor(&self) -> Option<(Share, f64)> {
        let (floor, run) = (self.mutant_floor()?, self.mutation.as_ref()?);
        let counts = self.total().mutants?;
        let share = Share {
            covered: counts.killed(),
            total: counts.tested() + run.old_survivors.len(),
        };
        let has_survivor = run.with(Verdict::Missed).next().is_some();
        (self.shard.is_none() && has_survivor && share.is_below(floor)).then_some((share, floor))
    }
}
