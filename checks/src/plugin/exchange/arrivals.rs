//! What has to arrive on a rank, and in what order.

use std::collections::BTreeMap;

use ginproof_seams::rma::Rma;

use super::Exchange;
use crate::plugin::buffer::{BLANK, REUSED, difference, pattern};
use crate::plugin::error::{CaseError, Result, Rule};
use crate::plugin::plan::{Op, OpKind, Plan, flush};

/// The lists hold indices into the plan, in its order.
#[derive(Default)]
pub struct Arrivals {
    /// Operations whose bytes have not been seen here.
    bytes: Vec<usize>,
    /// Operations whose signal has a word of its own here, and has not been seen.
    signals: Vec<usize>,
    /// What each word must come to.
    totals: BTreeMap<usize, u64>,
}

impl Arrivals {
    pub fn new(plan: &Plan) -> Self {
        let mut arrivals = Self::default();
        let ops = plan.ops.iter().enumerate();
        for (index, op) in ops.filter(|(_, op)| op.ends().1 == plan.me) {
            arrivals.bytes.extend((op.size > 0).then_some(index));
            if let Some(signal) = op.signal {
                arrivals.signals.extend((!signal.shared).then_some(index));
                let total = arrivals.totals.entry(signal.word).or_default();
                *total = total.wrapping_add(signal.amount());
            }
        }
        arrivals
    }

    pub fn expects_a_signal(&self) -> bool {
        !self.signals.is_empty()
    }

    pub fn totals(&self) -> impl Iterator<Item = (usize, u64)> {
        self.totals.iter().map(|(word, total)| (*word, *total))
    }
}

impl Exchange<'_> {
    /// Holds each signal that has just shown to its promises, and says whether one had.
    pub(super) fn watch(&mut self) -> Result<bool> {
        let before = self.arrivals.signals.len();
        let mut at = 0;
        while let Some(&index) = self.arrivals.signals.get(at) {
            if self.has_signalled(index)? {
                self.check_order(index)?;
                self.arrivals.signals.remove(at);
            } else {
                at += 1;
            }
        }
        Ok(self.arrivals.signals.len() < before)
    }

    fn has_signalled(&self, index: usize) -> Result<bool> {
        let word = self.plan.ops[index]
            .signal
            .map(|signal| self.signals.buffer.word(signal.word));
        Ok(word.transpose()? != Some(0))
    }

    fn check_order(&mut self, index: usize) -> Result {
        let op = self.plan.ops[index];
        let what = "a signal showed before its own put";
        self.require_bytes(Rule::Documented(14), what, |other| other == index)?;
        if !op.signal.is_some_and(|signal| signal.strong) {
            return Ok(());
        }
        let is_on_lane = |other: &usize| {
            let other = &self.plan.ops[*other];
            other.kind != OpKind::Get && (other.from, other.context) == (op.from, op.context)
        };
        let earlier = |list: &[usize]| -> Vec<usize> {
            let before = list.iter().copied().take_while(|other| *other < index);
            before.filter(is_on_lane).collect()
        };
        let puts = earlier(&self.arrivals.bytes);
        for other in earlier(&self.arrivals.signals) {
            if !self.has_signalled(other)? {
                let other = self.plan.ops[other];
                let fault = format!("a strong signal showed before an earlier one: {other}");
                return Err(Rule::Documented(15).broken(fault));
            }
        }
        let what = "a strong signal showed before an earlier put";
        self.require_bytes(Rule::Documented(15), what, |other| puts.contains(&other))
    }

    /// Called as soon as the flush at `index` is done.
    pub(super) fn check_gets_before(&mut self, index: usize) -> Result {
        let context = self.plan.ops[index].context;
        let is_get = |other: &usize| {
            let op = &self.plan.ops[*other];
            *other < index && op.kind == OpKind::Get && op.context == context
        };
        let gets: Vec<usize> = self.arrivals.bytes.iter().copied().filter(is_get).collect();
        let what = "a flush was done before a get showed";
        self.require_bytes(Rule::Documented(20), what, |other| gets.contains(&other))
    }

    /// Newest first, since those are the likeliest to be still on their way.
    fn require_bytes(&mut self, rule: Rule, what: &str, is_due: impl Fn(usize) -> bool) -> Result {
        for &index in self.arrivals.bytes.iter().rev().filter(|it| is_due(**it)) {
            if let Some(fault) = self.mismatch_in(index)? {
                return Err(rule.broken(format!("{what}: {fault}")));
            }
        }
        self.arrivals.bytes.retain(|index| !is_due(*index));
        Ok(())
    }

    pub(super) fn first_missing(&mut self) -> Result<Option<CaseError>> {
        while let Some(&index) = self.arrivals.bytes.last() {
            if let Some(fault) = self.mismatch_in(index)? {
                self.flush_if_a_get(index);
                return Ok(Some(CaseError::TimedOut(self.rule, fault)));
            }
            self.arrivals.bytes.pop();
        }
        for (word, total) in self.arrivals.totals() {
            let found = self.signals.buffer.word(word)?;
            if found != total {
                let fault = format!("signal {word} came to {found}, not {total}");
                return Ok(Some(CaseError::TimedOut(self.rule, fault)));
            }
        }
        Ok(None)
    }

    /// A get owes its bytes only after a flush (R20). One is added no sooner than it is
    /// needed, since it might also release a put that the plugin wrongly holds back.
    fn flush_if_a_get(&mut self, index: usize) {
        let op = self.plan.ops[index];
        let is_its_flush =
            |later: &Op| matches!(later.kind, OpKind::Flush { .. }) && later.context == op.context;
        if op.kind == OpKind::Get
            && self.conn.plugin.optional_calls().flush
            && !self.plan.ops[index..].iter().any(is_its_flush)
        {
            self.plan.ops.push(flush(op.from, true).on(op.context));
            self.flushes_late = true;
        }
    }

    /// What is wrong with the bytes of one operation.
    fn mismatch_in(&self, index: usize) -> Result<Option<String>> {
        let op = &self.plan.ops[index];
        // The end is read first: it comes last, and to read the rest would give it time.
        let split = op.size.saturating_sub(64);
        for (start, size) in [(split, op.size - split), (0, split)] {
            let found = self.destination.buffer.read(op.destination + start, size)?;
            let expected = pattern(self.seed + op.ends().0, op.source + start, size);
            let Some(at) = difference(&found, &expected) else {
                continue;
            };
            let (byte, expected) = (start + at, expected[at]);
            return match found[at] {
                REUSED => Err(Rule::Documented(12)
                    .broken(format!("the source of {op} was read after it was done"))),
                BLANK => Ok(Some(format!("byte {byte} of {op} is missing"))),
                wrong => Ok(Some(format!(
                    "byte {byte} of {op} is {wrong:#04x}, not {expected:#04x}"
                ))),
            };
        }
        Ok(None)
    }
}
