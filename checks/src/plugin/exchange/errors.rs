//! What an error from a data call or from `test` means for the rest of an exchange.
//!
//! To refuse an operation may be only a warning. Those that were accepted before it are
//! owed all the same, so the exchange goes on without the rest of that rank's.

use ginproof_seams::Status;

use super::Exchange;
use super::arrivals::Arrivals;
use crate::plugin::error::{CaseError, Result};
use crate::plugin::plan::{Op, OpKind};
use crate::rma::FailedCall;
use ginproof_harness::ranks::Worker;

/// The operations that the plugin refused.
#[derive(Default)]
pub struct Refusals {
    /// The number of the one that this rank issued.
    own: Option<usize>,
    /// Those that write to this rank's memory. A part of each may have been carried out.
    pub inbound: Vec<Op>,
}

impl Refusals {
    /// A strong signal after a refused put would promise bytes that were never sent.
    pub fn rule_out(&self, op: &Op) -> bool {
        self.own.is_some() && !matches!(op.kind, OpKind::Flush { .. })
    }
}

impl Exchange<'_> {
    /// The call for the operation at `index` has returned `status`.
    pub(super) fn on_refusal(&mut self, index: usize, status: Status) -> Result {
        if self.rule.fails() || self.expects_errors {
            return Err(status.into());
        }
        let (op, was_accepted) = (self.plan.ops[index], FailedCall::was_a_null_request());
        self.deferred.warn(status.into());
        if was_accepted {
            // With nothing to test, a host can only take it for done.
            return self.on_done(index);
        }
        if !matches!(op.kind, OpKind::Flush { .. }) {
            self.refusals.own = Some(op.number);
        }
        Ok(())
    }

    /// An operation that fails after it was accepted is lost, unless the case made it fail.
    pub(super) fn failed_test(&self, status: Status) -> CaseError {
        match status.into() {
            CaseError::Refused(None, text) if !self.expects_errors => {
                CaseError::Refused(Some(self.rule.as_failure()), text)
            }
            error => error,
        }
    }

    /// Stops expecting what any rank had refused, or did not issue after that.
    pub(super) fn forget_refused(&mut self, worker: &Worker) {
        let refused = worker.all_gather(&self.refusals.own);
        if refused.iter().all(Option::is_none) {
            return;
        }
        for op in &mut self.plan.ops {
            let Some(first) = refused[op.from as usize].filter(|first| *first <= op.number) else {
                continue;
            };
            if op.number == first && op.ends().1 == self.plan.me {
                self.refusals.inbound.push(*op);
            }
            (op.size, op.signal) = (0, None);
        }
        self.arrivals = Arrivals::new(&self.plan);
    }
}
