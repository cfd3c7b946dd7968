//! What an error from a data call or from `test` means for the rest of an exchange.
//!
//! To refuse an operation may be only a warning. Those that were accepted before it are
//! owed all the same, so the exchange goes on without the rest of that lane's.

use std::collections::BTreeMap;

use ginproof_seams::Status;

use super::Exchange;
use super::arrivals::Arrivals;
use crate::plugin::error::{CaseError, Result};
use crate::plugin::plan::{LaneId, Op, Signal, Spot};
use crate::rma::FailedCall;
use ginproof_harness::ranks::Worker;

/// The operations that the plugin refused.
#[derive(Default)]
pub struct Refusals {
    /// The number of the one on each of this rank's lanes.
    own: BTreeMap<LaneId, usize>,
    /// The ranges here that they, or those after them, were to write. A part of a refused
    /// operation may have been carried out.
    pub unknown: Vec<(Spot, usize)>,
    /// Whether one was refused while others were in flight. The rest then go one at a time.
    pub was_busy: bool,
}

impl Refusals {
    /// A strong signal after a refused put would promise bytes that were never sent.
    pub fn rule_out(&self, op: &Op) -> bool {
        let first = self.own.get(&op.lane());
        first.is_some_and(|first| *first <= op.number) && !op.is_flush()
    }
}

impl Exchange<'_> {
    /// Whether `op` has to be accepted. No inferred rule says that the likes of it must be.
    fn is_owed(&self, op: &Op) -> bool {
        let is_small = |signal: Signal| signal.amount() <= u16::MAX.into();
        let is_ordinary = op.from != op.to && op.size > 0 && op.signal.is_none_or(is_small);
        self.must_accept && is_ordinary && !FailedCall::was_a_null_request()
    }

    /// Whether the refusal of `op` may only be for lack of room, which is a warning (R22).
    pub(super) fn may_be_busy(&self, op: &Op) -> bool {
        self.is_owed(op) && !self.in_flight.is_empty()
    }

    pub(super) fn on_busy(&mut self, status: Status) {
        self.deferred.warn(status.into());
        self.refusals.was_busy = true;
    }

    /// The call for the operation at `index` has returned `status`.
    pub(super) fn on_refusal(&mut self, index: usize, status: Status) -> Result {
        if self.rule.fails() || self.expects_errors || self.is_owed(&self.plan.ops[index]) {
            return Err(status.into());
        }
        let (op, was_accepted) = (self.plan.ops[index], FailedCall::was_a_null_request());
        self.deferred.warn(status.into());
        if was_accepted {
            // With nothing to test, a host can only take it for done.
            return self.on_done(index);
        }
        if !op.is_flush() {
            self.refusals.own.insert(op.lane(), op.number);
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
        let refused = worker.all_gather(&Vec::from_iter(self.refusals.own.clone()));
        let refused = BTreeMap::from_iter(refused.into_iter().flatten());
        if refused.is_empty() {
            return;
        }
        for op in &mut self.plan.ops {
            let first = refused.get(&op.lane());
            if first.is_none_or(|first| op.number < *first) {
                continue;
            }
            if op.ends().1 == self.plan.me && op.size > 0 {
                self.refusals.unknown.push((op.destination, op.size));
            }
            op.size = 0;
            op.signal = op.signal.map(|it| it.adding_nothing());
        }
        self.arrivals = Arrivals::new(&self.plan);
    }
}
