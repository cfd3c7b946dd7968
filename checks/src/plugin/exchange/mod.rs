//! A plan being carried out on one rank, with every byte checked.

mod arrivals;
mod errors;

use std::collections::HashMap;

use ginproof_seams::Status;
use ginproof_seams::rma::{self, Mr, MrFlags, Place, Request, Rma, Transfer};

use self::arrivals::Arrivals;
use self::errors::Refusals;
use super::buffer::{BLANK, Buffer, REUSED, difference, pattern};
use super::deferred::Deferred;
use super::error::{CaseError, Result, Rule};
use super::plan::{Op, OpKind, Plan};
use super::rank::{Connection, Rank};
use super::traffic::Traffic;
use ginproof_harness::ranks::Worker;

/// How many idle steps a rank spins for while it expects a signal. On a real network,
/// a signal is ahead of its data for only microseconds.
const SPIN_STEPS: u32 = 100;

/// Registered memory.
pub struct Window {
    pub buffer: Buffer,
    pub mr: Mr,
}

impl Window {
    pub fn at(&self, offset: usize) -> Place {
        let (mr, offset) = (self.mr, offset as u64);
        Place { mr, offset }
    }
}

/// Which of its requests a rank tests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Testing {
    All,
    Newest,
    None,
}

pub struct Exchange<'a> {
    pub conn: Connection<'a>,
    pub source: Window,
    pub destination: Window,
    pub signals: Window,
    pub testing: Testing,
    /// Whether the case has given the plugin a reason to fail. An error then ends the
    /// exchange, and is no loss.
    pub expects_errors: bool,
    rule: Rule,
    deferred: Deferred,
    refusals: Refusals,
    /// Whether a flush was added to the plan, for a get that had not shown.
    flushes_late: bool,
    plan: Plan,
    /// Tells this exchange's bytes from any other's.
    seed: u32,
    /// The index of the next operation to consider for issue.
    next: usize,
    in_flight: Vec<(usize, Request)>,
    /// How many of those each context and peer has.
    depths: HashMap<(u32, u32), usize>,
    arrivals: Arrivals,
    idle_steps: u32,
}

impl<'a> Exchange<'a> {
    /// Registers and fills the windows, on every rank.
    pub fn prepare(rank: &Rank, conn: Connection<'a>, plan: Plan) -> Result<Self> {
        let extent = plan.extent();
        let mut exchange = Self {
            conn,
            source: rank.window(conn, extent.source, MrFlags::NONE)?,
            destination: rank.window(conn, extent.destination, MrFlags::NONE)?,
            signals: rank.window(conn, 8 * extent.words, plan.signal_flags)?,
            testing: Testing::All,
            expects_errors: false,
            rule: rank.rule,
            deferred: rank.deferred.clone(),
            refusals: Refusals::default(),
            flushes_late: false,
            plan,
            seed: 0,
            next: 0,
            in_flight: Vec::new(),
            depths: HashMap::new(),
            arrivals: Arrivals::default(),
            idle_steps: 0,
        };
        exchange.fill(rank)?;
        Ok(exchange)
    }

    /// Makes a finished exchange ready to run again, with other bytes. This resets its signals.
    pub fn rewind(&mut self, rank: &Rank) -> Result {
        self.signals
            .buffer
            .write(0, &vec![0; self.signals.buffer.size()])?;
        self.fill(rank)
    }

    fn fill(&mut self, rank: &Rank) -> Result {
        (self.seed, self.next, self.arrivals) = (rank.next_seed(), 0, Arrivals::new(&self.plan));
        let (source, destination) = (&self.source.buffer, &self.destination.buffer);
        source.write(0, &pattern(self.seed + self.plan.me, 0, source.size()))?;
        destination.write(0, &vec![BLANK; destination.size()])?;
        rank.worker.barrier();
        Ok(())
    }

    pub fn deregister(&self) -> Result {
        let windows = [&self.signals, &self.destination, &self.source];
        windows
            .into_iter()
            .try_for_each(|window| self.conn.deregister(window.mr))
    }

    /// Issues as much as the plan's depth allows, and says whether that was anything.
    pub fn issue(&mut self) -> Result<bool> {
        let mut issued = false;
        while let Some(&op) = self.plan.ops.get(self.next) {
            if op.from == self.plan.me && !self.refusals.rule_out(&op) {
                if !self.is_ready_for(&op) {
                    break;
                }
                match self.call(&op) {
                    Ok(Some(request)) => {
                        self.in_flight.push((self.next, request));
                        *self.depths.entry((op.context, op.to)).or_default() += 1;
                    }
                    Ok(None) => self.on_done(self.next)?,
                    Err(status) => self.on_refusal(self.next, status)?,
                }
                issued = true;
            }
            self.next += 1;
        }
        Ok(issued)
    }

    fn is_ready_for(&self, op: &Op) -> bool {
        let is_get = |(index, _): &(usize, Request)| self.plan.ops[*index].kind == OpKind::Get;
        let awaits_gets =
            matches!(op.kind, OpKind::Flush { .. }) && self.in_flight.iter().any(is_get);
        !awaits_gets && self.depths.get(&(op.context, op.to)) != Some(&self.plan.depth)
    }

    fn call(&self, op: &Op) -> Result<Option<Request>, Status> {
        let (plugin, mut lane) = (self.conn.plugin, self.conn.lane(op.to));
        lane.context = op.context;
        let mut transfer = Transfer::default().hinted(op.hinted);
        if op.kind != OpKind::BareSignal {
            transfer.source = self.source.at(op.source);
            transfer.destination = self.destination.at(op.destination);
            transfer.size = op.size as u64;
        }
        Ok(match (op.kind, op.signal) {
            (OpKind::Flush { with_handle: true }, _) => plugin.flush(lane, self.signals.mr)?,
            (OpKind::Flush { .. }, _) => plugin.flush(lane, Mr::NULL)?,
            (OpKind::Get, _) => Some(plugin.get(lane, transfer)?),
            (_, None) => Some(plugin.put(lane, transfer)?),
            (_, Some(signal)) => {
                let (place, op) = (self.signals.at(8 * signal.word), signal.op);
                let signal = rma::Signal {
                    place,
                    op,
                    value: signal.value,
                    strong: signal.strong,
                };
                Some(plugin.put_signal(lane, transfer, signal)?)
            }
        })
    }

    fn test(&mut self) -> Result<bool> {
        let first = match self.testing {
            Testing::All => 0,
            Testing::Newest => self.in_flight.len().saturating_sub(1),
            Testing::None => self.in_flight.len(),
        };
        let before = self.in_flight.len();
        for (index, request) in self.in_flight.split_off(first) {
            let tested = self.conn.plugin.test(self.conn.coll, request);
            if tested.map_err(|status| self.failed_test(status))? {
                let op = &self.plan.ops[index];
                self.depths
                    .entry((op.context, op.to))
                    .and_modify(|depth| *depth -= 1);
                self.on_done(index)?;
            } else {
                self.in_flight.push((index, request));
            }
        }
        Ok(self.in_flight.len() < before)
    }

    fn on_done(&mut self, index: usize) -> Result {
        let op = self.plan.ops[index];
        match op.kind {
            OpKind::Put => self.source.buffer.write(op.source, &vec![REUSED; op.size]),
            OpKind::Flush { .. } => self.check_gets_before(index),
            OpKind::BareSignal | OpKind::Get => Ok(()),
        }
    }

    /// Checks that nothing but the plan's ranges and words has changed.
    fn check_no_stray_write(&self) -> Result {
        let me = self.plan.me;
        let mut source = pattern(self.seed + me, 0, self.source.buffer.size());
        let mut destination = vec![BLANK; self.destination.buffer.size()];
        let mut signals = vec![0; self.signals.buffer.size()];
        for op in &self.plan.ops {
            if op.kind == OpKind::Put && op.from == me {
                source[op.source..][..op.size].fill(REUSED);
            }
            if op.ends().1 == me {
                let bytes = pattern(self.seed + op.ends().0, op.source, op.size);
                destination[op.destination..][..op.size].copy_from_slice(&bytes);
            }
        }
        for (word, total) in self.arrivals.totals() {
            signals[8 * word..][..8].copy_from_slice(&total.to_ne_bytes());
        }
        for op in &self.refusals.inbound {
            let found = self.destination.buffer.read(op.destination, op.size)?;
            destination[op.destination..][..op.size].copy_from_slice(&found);
        }
        let windows = [
            ("source", &self.source, source, 11),
            ("destination", &self.destination, destination, 11),
            ("signal", &self.signals, signals, 16),
        ];
        for (name, window, expected, rule) in windows {
            let found = window.buffer.read(0, expected.len())?;
            if let Some(at) = difference(&found, &expected) {
                let (found, expected) = (found[at], expected[at]);
                return Err(Rule::Inferred(rule).as_failure().broken(format!(
                    "a stray write changed byte {at} of the {name} window from {expected:#04x} to {found:#04x}"
                )));
            }
        }
        Ok(())
    }
}

impl Traffic for Exchange<'_> {
    fn step(&mut self) -> Result<bool> {
        // Any call may deliver, so the signals are looked at after each kind.
        let mut advanced = self.issue()? | self.watch()?;
        advanced |= self.test()? | self.watch()?;
        self.conn.progress();
        advanced |= self.watch()?;
        self.idle_steps = self.idle_steps.saturating_add(1);
        if advanced {
            self.idle_steps = 0;
        }
        Ok(advanced || self.arrivals.expects_a_signal() && self.idle_steps < SPIN_STEPS)
    }

    fn unfinished(&mut self) -> Result<Option<CaseError>> {
        let oldest = self.in_flight.first().map(|(index, _)| index);
        let op = self.plan.ops.get(*oldest.unwrap_or(&self.next));
        Ok(op.map(|op| CaseError::TimedOut(self.rule, format!("{op} was never done"))))
    }

    fn missing(&mut self) -> Result<Option<CaseError>> {
        match self.first_missing()? {
            None if self.flushes_late => self.unfinished(),
            missing => Ok(missing),
        }
    }

    fn agree_on_arrivals(&mut self, worker: &Worker) {
        self.forget_refused(worker);
    }

    fn final_checks(&mut self) -> Result {
        self.check_no_stray_write()?;
        match self.conn.has_failed() {
            Ok(false) => {}
            Ok(true) => self.deferred.warn(
                Rule::Inferred(28).broken("queryLastError reports an error, though all went well"),
            ),
            Err(refused) => self.deferred.warn(refused),
        }
        Ok(())
    }
}
