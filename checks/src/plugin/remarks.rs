//! What a case keeps to itself until its end.
//!
//! The first rank to stop ends the job. A warning that was given at once would therefore
//! hide any wrong result that was still to be found, on this rank or another.

use std::sync::Arc;

use parking_lot::Mutex;

use super::flaw::{Rule, Step, Stop};
use ginproof_harness::ranks::Worker;

/// One rank's remarks. Its clones share them.
#[derive(Clone, Default)]
pub struct Remarks(Arc<Mutex<First>>);

#[derive(Default)]
struct First {
    warning: Option<Stop>,
    not_run: Option<Stop>,
}

impl Remarks {
    pub fn warn(&self, warning: Stop) {
        self.0.lock().warning.get_or_insert(warning);
    }

    /// The case may still find a fault, but it can no longer pass.
    pub fn withhold_a_pass(&self, not_run: Stop) {
        self.0.lock().not_run.get_or_insert(not_run);
    }

    /// What to report in place of `stop`. If that is only a warning too, it may well have
    /// followed from an earlier one.
    pub fn first_cause(&self, stop: Stop, case: Rule) -> Stop {
        match stop {
            Stop::Refused(rule, _) if !case.fails() && !rule.is_some_and(Rule::fails) => {
                self.0.lock().warning.take().unwrap_or(stop)
            }
            stop => stop,
        }
    }

    /// How the case ends here, once it has come to its end on every rank.
    pub fn deliver(&self, worker: &Worker) -> Step {
        let First { warning, not_run } = std::mem::take(&mut *self.0.lock());
        let any_warns = worker.all_gather(&warning.is_some()).contains(&true);
        let remark = if any_warns { warning } else { not_run };
        remark.map_or(Ok(()), Err)
    }
}
