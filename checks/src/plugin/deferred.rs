//! What a case keeps to itself until its end.
//!
//! The first rank to stop ends the job. A warning that was given at once would therefore
//! hide any wrong result that was still to be found, on this rank or another.

use std::sync::Arc;

use parking_lot::Mutex;

use super::error::{CaseError, Result, Rule};
use ginproof_harness::ranks::Worker;

#[derive(Clone, Default)]
pub struct Deferred(Arc<Mutex<First>>);

#[derive(Default)]
struct First {
    warning: Option<CaseError>,
    not_run: Option<CaseError>,
}

impl Deferred {
    pub fn warn(&self, warning: CaseError) {
        self.0.lock().warning.get_or_insert(warning);
    }

    /// The case may still find a fault, but it can no longer pass.
    pub fn not_run(&self, not_run: CaseError) {
        self.0.lock().not_run.get_or_insert(not_run);
    }

    /// What to report in place of `error`. If that is only a warning too, it may well have
    /// followed from an earlier one.
    pub fn root_cause(&self, error: CaseError, case: Rule) -> CaseError {
        match error {
            CaseError::Refused(rule, _) if !case.fails() && !rule.is_some_and(Rule::fails) => {
                self.0.lock().warning.take().unwrap_or(error)
            }
            error => error,
        }
    }

    /// How the case ends here, once it has come to its end on every rank.
    pub fn deliver(&self, worker: &Worker) -> Result {
        let First { warning, not_run } = std::mem::take(&mut *self.0.lock());
        let any_warns = worker.all_gather(&warning.is_some()).contains(&true);
        let remark = if any_warns { warning } else { not_run };
        remark.map_or(Ok(()), Err)
    }
}
