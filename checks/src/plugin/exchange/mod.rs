//! A plan being carried out on one rank, with every byte checked.

mod arrivals;
mod errors;
mod memory;
mod shortcuts;

use std::collections::BTreeMap;
use std::time::Duration;

use ginproof_harness::ranks::Worker;
use ginproof_seams::Status;
use ginproof_seams::rma::{self, Lane, Mr, Request, Rma, Transfer};

use self::arrivals::Arrivals;
use self::errors::Refusals;
pub use self::memory::Resources;
use super::buffer::Window;
use super::connection::Connection;
use super::deferred::Deferred;
use super::error::{CaseError, Result, Rule, Symptom};
use super::plan::{LaneId, Op, OpKind, Plan, SIGNALS};
use super::rank::Rank;
use super::traffic::Traffic;

/// How many idle steps a rank spins for while it expects a signal. On a real network,
/// a signal is ahead of its data for only microseconds.
const SPIN_STEPS: u32 = 100;

/// A loop of more calls than this tells the watchdog that it is getting on. With GPU memory, to
/// fill every lane can take longer than one call may.
const CALLS_PER_HEARTBEAT: usize = 256;

/// Which of its requests a rank tests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Testing {
    All,
    AllNewestFirst,
    Newest,
    None,
}

pub struct Exchange<'a> {
    pub conn: Connection<'a>,
    pub resources: Resources,
    pub testing: Testing,
    /// Whether the case has given the plugin a reason to fail. An error then ends the
    /// exchange, and is no loss.
    pub expects_errors: bool,
    /// Whether the refusal of an ordinary operation ends the exchange, under any rule.
    pub must_accept: bool,
    worker: &'a Worker,
    /// What a wrong result or a refusal breaks. At first it is the case's.
    pub rule: Rule,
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
    /// How many of those each lane has.
    depths: BTreeMap<LaneId, usize>,
    /// How long to wait for what is overdue, to tell late from lost.
    lateness: Duration,
    arrivals: Arrivals,
    idle_steps: u32,
}

impl<'a> Exchange<'a> {
    /// Fills the memory, on every rank.
    pub fn new(
        rank: &Rank<'a>,
        conn: Connection<'a>,
        resources: Resources,
        plan: Plan,
    ) -> Result<Self> {
        let mut exchange = Self {
            conn,
            resources,
            testing: Testing::All,
            expects_errors: false,
            must_accept: false,
            worker: rank.worker,
            rule: rank.rule,
            deferred: rank.deferred.clone(),
            refusals: Refusals::default(),
            flushes_late: false,
            plan,
            seed: 0,
            next: 0,
            in_flight: Vec::new(),
            depths: BTreeMap::new(),
            lateness: rank.options.timeout / 100,
            arrivals: Arrivals::default(),
            idle_steps: 0,
        };
        exchange.rewind(rank)?;
        Ok(exchange)
    }

    /// Makes a finished exchange ready to run again, with other bytes. This resets its signals.
    pub fn rewind(&mut self, rank: &Rank) -> Result {
        (self.seed, self.next, self.arrivals) = (rank.next_seed(), 0, Arrivals::new(&self.plan));
        self.fill_memory()?;
        rank.worker.barrier();
        Ok(())
    }

    pub fn window(&self, id: usize) -> &Window {
        &self.resources.windows[&id]
    }

    pub fn deregister(&self) -> Result {
        let mut windows = self.resources.windows.values().rev();
        windows.try_for_each(|window| self.conn.deregister(window.mr))
    }

    fn connections(&self) -> impl Iterator<Item = Connection<'a>> {
        let sets = self.resources.sets.values();
        sets.map(|&set| Connection { set, ..self.conn })
    }

    fn progress(&self) {
        self.connections().for_each(Connection::progress);
    }

    /// Issues as much as the plan's depth allows, and says whether that was anything.
    pub fn issue(&mut self) -> Result<bool> {
        let mut issued = 0;
        while let Some(&op) = self.plan.ops.get(self.next) {
            if op.from == self.plan.me && !self.refusals.rule_out(&op) {
                if !self.is_ready_for(&op) {
                    break;
                }
                match self.call(&op) {
                    Ok(Some(request)) => {
                        self.in_flight.push((self.next, request));
                        *self.depths.entry(op.lane()).or_default() += 1;
                    }
                    Ok(None) => self.on_done(self.next)?,
                    Err(status) if self.may_be_busy(&op) => {
                        self.on_busy(status);
                        break;
                    }
                    Err(status) => self.on_refusal(self.next, status)?,
                }
                issued += 1;
                self.beat_after(issued);
            }
            self.next += 1;
        }
        Ok(issued > 0)
    }

    fn beat_after(&self, calls: usize) {
        if calls.is_multiple_of(CALLS_PER_HEARTBEAT) {
            self.worker.heartbeat();
        }
    }

    fn is_ready_for(&self, op: &Op) -> bool {
        let is_get = |(index, _): &(usize, Request)| self.plan.ops[*index].kind == OpKind::Get;
        let awaits_gets = op.is_flush() && self.in_flight.iter().any(is_get);
        !awaits_gets && self.room_on_lane(op) > 0
    }

    fn room_on_lane(&self, op: &Op) -> usize {
        if self.refusals.was_busy {
            return usize::from(self.in_flight.is_empty());
        }
        self.plan.depth - self.depths.get(&op.lane()).unwrap_or(&0)
    }

    fn call(&self, op: &Op) -> Result<Option<Request>, Status> {
        let (plugin, resources) = (self.conn.plugin, &self.resources);
        let lane = Lane {
            set: resources.sets[&op.set],
            context: op.context,
            peer: op.to,
        };
        // A hint says that another operation follows at once, and on a full lane none can.
        let mut transfer = Transfer::default().hinted(op.hinted && self.room_on_lane(op) > 1);
        if op.has_ranges() {
            transfer.source = resources.place(op.source);
            transfer.destination = resources.place(op.destination);
            transfer.size = op.size as u64;
        }
        Ok(match (op.kind, op.signal) {
            (OpKind::Flush { with_handle: true }, _) => {
                plugin.flush(lane, self.window(SIGNALS).mr)?
            }
            (OpKind::Flush { .. }, _) => plugin.flush(lane, Mr::NULL)?,
            (OpKind::Get, _) => Some(plugin.get(lane, transfer)?),
            (_, None) => Some(plugin.put(lane, transfer)?),
            (_, Some(signal)) => {
                let (place, op) = (resources.place(signal.word), signal.op);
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
            Testing::All | Testing::AllNewestFirst => 0,
            Testing::Newest => self.in_flight.len().saturating_sub(1),
            Testing::None => self.in_flight.len(),
        };
        let before = self.in_flight.len();
        let mut requests = self.in_flight.split_off(first);
        let is_reversed = self.testing == Testing::AllNewestFirst;
        if is_reversed {
            requests.reverse();
        }
        for (calls, (index, request)) in (1..).zip(requests) {
            self.beat_after(calls);
            let tested = self.conn.plugin.test(self.conn.coll, request);
            if tested.map_err(|status| self.failed_test(status))? {
                let depth = self.depths.entry(self.plan.ops[index].lane());
                depth.and_modify(|depth| *depth -= 1);
                self.on_done(index)?;
            } else {
                self.in_flight.push((index, request));
            }
        }
        if is_reversed {
            self.in_flight.reverse();
        }
        Ok(self.in_flight.len() < before)
    }

    fn on_done(&mut self, index: usize) -> Result {
        let op = self.plan.ops[index];
        match op.kind {
            OpKind::Put => self.reuse_source(&op),
            OpKind::Flush { .. } => self.check_gets_before(index),
            OpKind::BareSignal | OpKind::Get => Ok(()),
        }
    }
}

impl Traffic for Exchange<'_> {
    fn step(&mut self) -> Result<bool> {
        // Any call may deliver, so the signals are looked at after each kind.
        let mut advanced = self.issue()? | self.watch()?;
        advanced |= self.test()? | self.watch()?;
        self.progress();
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
        let fault = op.map(|op| format!("{op} was never done"));
        Ok(fault.map(|fault| CaseError::TimedOut(self.rule, Symptom::Unfinished, fault)))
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
        for conn in self.connections() {
            match conn.has_failed() {
                Ok(false) => {}
                Ok(true) => {
                    let fault = "queryLastError reports an error, though all went well";
                    self.deferred.warn(Rule::Inferred(28).broken(fault));
                }
                Err(refused) => self.deferred.warn(refused),
            }
        }
        Ok(())
    }
}
