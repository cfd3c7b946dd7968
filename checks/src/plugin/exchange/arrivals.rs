//! What has to arrive on a rank, and in what order.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use ginproof_seams::rma::Rma;

use super::Exchange;
use crate::plugin::buffer::{BLANK, REUSED, difference};
use crate::plugin::error::{CaseError, Result, Rule, Symptom};
use crate::plugin::plan::{Op, OpKind, Plan, Spot, flush};

/// A signal's word on this rank.
pub struct Word {
    pub spot: Spot,
    pub start: u64,
    /// What all its signals add, which may be more than a word holds.
    sum: u128,
    /// The operations whose signal has not been seen, each with its amount.
    unseen: Vec<(usize, u64)>,
    /// What it had gained at the last look.
    gained: u64,
}

impl Word {
    pub fn total(&self) -> u64 {
        self.start.wrapping_add(self.sum as u64)
    }

    /// Whether its value says which signals have come. After a wrap it may not.
    fn is_telling(&self) -> bool {
        self.sum <= u64::MAX.into()
    }

    /// Whether the others can't have added `gained` without the signal of this `amount`.
    fn must_include(&self, gained: u64, amount: u64) -> bool {
        u128::from(gained) + u128::from(amount) > self.sum
    }
}

/// Operations are named by their indices in the plan.
#[derive(Default)]
pub struct Arrivals {
    /// Operations whose bytes have not been seen here.
    bytes: BTreeSet<usize>,
    words: Vec<Word>,
    /// The words that have signals to watch for.
    watched: Vec<usize>,
}

impl Arrivals {
    pub fn new(plan: &Plan) -> Self {
        let (mut arrivals, mut words) = (Self::default(), BTreeMap::new());
        let ops = plan.ops.iter().enumerate();
        for (index, op) in ops.filter(|(_, op)| op.ends().1 == plan.me) {
            arrivals.bytes.extend((op.size > 0).then_some(index));
            let Some(signal) = op.signal else { continue };
            let (spot, amount) = (signal.word, signal.amount());
            let word = words.entry((spot.window, spot.offset)).or_insert(Word {
                spot,
                start: signal.start,
                sum: 0,
                unseen: Vec::new(),
                gained: 0,
            });
            word.sum += u128::from(amount);
            word.unseen.extend((amount > 0).then_some((index, amount)));
        }
        arrivals.words = words.into_values().collect();
        let is_watched = |word: &Word| word.is_telling() && !word.unseen.is_empty();
        let words = &arrivals.words;
        arrivals.watched = Vec::from_iter((0..words.len()).filter(|it| is_watched(&words[*it])));
        arrivals
    }

    pub fn expects_a_signal(&self) -> bool {
        !self.watched.is_empty()
    }

    pub fn words(&self) -> &[Word] {
        &self.words
    }
}

impl Exchange<'_> {
    /// Holds each signal that has just shown to its promises, and says whether one had.
    pub(super) fn watch(&mut self) -> Result<bool> {
        let mut has_shown = false;
        for at in self.arrivals.watched.clone() {
            let gained = self.gain_of(&self.arrivals.words[at])?;
            let word = &mut self.arrivals.words[at];
            // More than all its signals add is a wrong total, and says nothing of order.
            let is_too_much = u128::from(gained) > word.sum;
            if std::mem::replace(&mut word.gained, gained) == gained || is_too_much {
                continue;
            }
            let unseen = std::mem::take(&mut word.unseen).into_iter();
            let seen: Vec<_>;
            (seen, word.unseen) =
                unseen.partition(|(_, amount)| word.must_include(gained, *amount));
            if word.unseen.is_empty() {
                self.arrivals.watched.retain(|other| *other != at);
            }
            has_shown |= !seen.is_empty();
            for (index, _) in seen.into_iter().rev() {
                self.check_order(index)?;
            }
        }
        Ok(has_shown)
    }

    fn gain_of(&self, word: &Word) -> Result<u64> {
        let value = self.resources.buffer(word.spot).word(word.spot.offset)?;
        Ok(value.wrapping_sub(word.start))
    }

    fn check_order(&mut self, index: usize) -> Result {
        let op = self.plan.ops[index];
        let own = Vec::from_iter(self.arrivals.bytes.get(&index).copied());
        self.require_bytes(14, "a signal showed before its own put", &own)?;
        if !op.signal.is_some_and(|signal| signal.strong) {
            return Ok(());
        }
        let is_earlier = |other: usize| {
            let earlier = &self.plan.ops[other];
            other < index && earlier.kind != OpKind::Get && earlier.lane() == op.lane()
        };
        for word in self
            .arrivals
            .watched
            .iter()
            .map(|at| &self.arrivals.words[*at])
        {
            let mut due = word.unseen.iter().filter(|(other, _)| is_earlier(*other));
            let Some(&(last, amount)) = due.next_back() else {
                continue;
            };
            let owed = due.fold(amount, |sum, (_, amount)| sum + amount);
            if self.gain_of(word)? < owed {
                let other = self.plan.ops[last];
                let fault = format!("a strong signal showed before an earlier one: {other}");
                let has_come = || Ok(self.gain_of(word)? >= owed);
                let symptom = self.late_or(Symptom::Total, has_come)?;
                return Err(Rule::Documented(15).wrong(symptom, fault));
            }
        }
        let unseen = self.arrivals.bytes.range(..index).copied();
        let puts: Vec<usize> = unseen.filter(|other| is_earlier(*other)).collect();
        self.require_bytes(15, "a strong signal showed before an earlier put", &puts)
    }

    /// Called as soon as the flush at `index` is done.
    pub(super) fn check_gets_before(&mut self, index: usize) -> Result {
        let is_get = |other: &usize| {
            let op = &self.plan.ops[*other];
            let is_covered = op.shares_a_context_with(&self.plan.ops[index]);
            op.kind == OpKind::Get && is_covered && !self.refusals.rule_out(op)
        };
        let unseen = self.arrivals.bytes.range(..index).copied();
        let gets: Vec<usize> = unseen.filter(is_get).collect();
        self.require_bytes(20, "a flush was done before a get showed", &gets)
    }

    /// Newest first, since those are the likeliest to be still on their way.
    fn require_bytes(&mut self, rule: u8, what: &str, due: &[usize]) -> Result {
        for &index in due.iter().rev() {
            if let Some(fault) = self.mismatch_in(index)? {
                let has_come = || Ok(self.mismatch_in(index)?.is_none());
                let symptom = self.late_or(Symptom::Bytes, has_come)?;
                return Err(Rule::Documented(rule).wrong(symptom, format!("{what}: {fault}")));
            }
            self.arrivals.bytes.remove(&index);
        }
        Ok(())
    }

    /// Tells a fault of order from a loss, which has another cause. Either fails the case.
    fn late_or(&self, loss: Symptom, has_come: impl Fn() -> Result<bool>) -> Result<Symptom> {
        let since = Instant::now();
        while since.elapsed() < self.lateness {
            self.progress();
            if has_come()? {
                return Ok(Symptom::Order);
            }
            std::thread::yield_now();
        }
        Ok(loss)
    }

    pub(super) fn first_missing(&mut self) -> Result<Option<CaseError>> {
        while let Some(&index) = self.arrivals.bytes.last() {
            if let Some(fault) = self.mismatch_in(index)? {
                self.flush_if_a_get(index);
                return Ok(Some(CaseError::TimedOut(self.rule, Symptom::Bytes, fault)));
            }
            self.arrivals.bytes.pop_last();
            self.beat_after(self.arrivals.bytes.len() + 1);
        }
        for word in &self.arrivals.words {
            let found = word.start.wrapping_add(self.gain_of(word)?);
            let (id, total) = (word.spot.offset / 8, word.total());
            if found != total {
                let fault = format!("signal {id} came to {found}, not {total}");
                return Ok(Some(CaseError::TimedOut(self.rule, Symptom::Total, fault)));
            }
        }
        Ok(None)
    }

    /// A get owes its bytes only after a flush (R20). One is added no sooner than it is
    /// needed, since it might also release a put that the plugin wrongly holds back.
    fn flush_if_a_get(&mut self, index: usize) {
        let op = self.plan.ops[index];
        let is_its_flush = |later: &Op| later.is_flush() && later.shares_a_context_with(&op);
        if op.kind == OpKind::Get
            && self.conn.plugin.optional_calls().flush
            && !self.plan.ops[index..].iter().any(is_its_flush)
        {
            let late = flush(op.from, true).in_set(op.set).on(op.context);
            self.plan.ops.push(late);
            self.flushes_late = true;
        }
    }

    /// What is wrong with the bytes of one operation.
    fn mismatch_in(&self, index: usize) -> Result<Option<String>> {
        const CHUNK: usize = 64 << 10;
        let op = &self.plan.ops[index];
        // The end is read first: it comes last, and to read the rest would give it time.
        let split = op.size.saturating_sub(64);
        let rest = (0..split)
            .step_by(CHUNK)
            .map(|at| (at, CHUNK.min(split - at)));
        let destination = self.resources.buffer(op.destination);
        for (start, size) in [(split, op.size - split)].into_iter().chain(rest) {
            let found = destination.read(op.destination.offset + start, size)?;
            let expected = self.bytes_of(op, start, size);
            let Some(at) = difference(&found, &expected) else {
                continue;
            };
            let (byte, expected) = (start + at, expected[at]);
            return match found[at] {
                REUSED => {
                    let fault = format!("the source of {op} was read after it was done");
                    Err(Rule::Documented(12).wrong(Symptom::LateRead, fault))
                }
                BLANK => Ok(Some(format!("byte {byte} of {op} is missing"))),
                wrong => Ok(Some(format!(
                    "byte {byte} of {op} is {wrong:#04x}, not {expected:#04x}"
                ))),
            };
        }
        Ok(None)
    }
}
