//! Learns which tests are likely to kill a mutant, so that they run first.

use std::collections::HashMap;

/// The chance of a kill, before anything is known.
pub(super) const PRIOR: f64 = 0.3;

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    kills: f64,
    tries: f64,
}

impl Tally {
    pub fn count(&mut self, killed: bool) {
        self.tries += 1.0;
        self.kills += f64::from(killed);
    }

    /// The share of kills, pulled towards `prior` while there are few tries.
    pub fn rate(self, prior: f64) -> f64 {
        (self.kills + prior) / (self.tries + 1.0)
    }
}

#[derive(Default)]
pub(super) struct KillStats {
    /// By test, and by test and function.
    tallies: HashMap<(usize, Option<usize>), Tally>,
}

impl KillStats {
    /// Only for a mutant that was killed: a survivor says nothing about who is the better test.
    pub fn learn(&mut self, function: usize, passed: &[usize], killer: usize) {
        for &test in passed.iter().chain([&killer]) {
            for key in [None, Some(function)] {
                let tally = self.tallies.entry((test, key)).or_default();
                tally.count(test == killer);
            }
        }
    }

    /// The chance that `test` kills a mutant in `function`.
    pub fn of(&self, test: usize, function: usize) -> f64 {
        let tally = |key| self.tallies.get(&(test, key)).copied().unwrap_or_default();
        tally(Some(function)).rate(tally(None).rate(PRIOR))
    }
}

#[cfg(test)]
mod tests {
    use super::KillStats;

    #[test]
    fn a_kill_in_the_same_function_counts_most_and_a_miss_least() {
        let mut stats = KillStats::default();
        stats.learn(7, &[0], 1);
        stats.learn(8, &[], 2);
        let [missed, killed_here, killed_elsewhere, untried] =
            [0, 1, 2, 3].map(|test| stats.of(test, 7));
        assert!(killed_here > killed_elsewhere && killed_elsewhere > untried && untried > missed);
    }
}
