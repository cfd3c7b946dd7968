//! What the fake plugin does for the data calls, and the test's control of them.

use std::num::NonZeroU64;

use ginproof_seams::rma::{ContextSet, Lane, Place, Request, SignalOp};
use ginproof_seams::{PointerType, Status};

use super::op::{Action, Op, SIGNAL_BYTES};
use super::state::Pending;
use super::{FakeRma, Flush, Get, LastError, Progress, Put, PutSignal, Test};
use crate::show::{Handle, Show};

impl FakeRma {
    /// Takes the operations that were accepted since the last time, in order.
    pub fn take_ops(&self) -> Vec<Op> {
        std::mem::take(&mut self.state.lock().ops)
    }

    /// The requests that the unit has not yet seen finish, oldest first.
    pub fn in_flight(&self) -> Vec<Request> {
        let in_flight = &self.state.lock().in_flight;
        in_flight.values().map(|pending| pending.request).collect()
    }

    /// Whether the unit has yet to see `request` finish.
    pub fn is_in_flight(&self, request: Request) -> bool {
        self.state.lock().in_flight.contains_key(&request.0.get())
    }

    /// Moves the bytes of `request` and applies its signal. The unit learns of it
    /// when it next tests the request.
    ///
    /// # Panics
    ///
    /// If the request is not in flight.
    #[track_caller]
    pub fn complete(&self, request: Request) {
        let mut state = self.state.lock();
        let Some(pending) = state.in_flight.get_mut(&request.0.get()) else {
            panic!("request {} is not in flight", request.0);
        };
        let (op, was_done) = (pending.op, std::mem::replace(&mut pending.done, true));
        drop(state);
        if !was_done {
            self.perform(op);
        }
    }

    /// Completes everything in flight, oldest first.
    pub fn complete_all(&self) {
        self.in_flight()
            .into_iter()
            .for_each(|request| self.complete(request));
    }

    fn perform(&self, op: Op) {
        // A NIC reads the source at any time until it reports the request done.
        if op.inline.is_some()
            && self
                .inline_bytes(op.action)
                .is_some_and(|now| Some(now) != op.inline)
        {
            self.refuse("an inline value changed while its put was in flight");
        }
        if let Some(transfer) = op.transfer() {
            self.read(transfer.source, transfer.size as usize)
                .and_then(|bytes| self.write(transfer.destination, &bytes));
        }
        if let Some(signal) = op.signal() {
            let addend = match signal.op {
                SignalOp::Inc => 1,
                SignalOp::Add => signal.value,
            };
            self.read_word(signal.place, SIGNAL_BYTES)
                .and_then(|old| self.write(signal.place, &old.wrapping_add(addend).to_le_bytes()));
        }
    }

    fn read_word(&self, place: Place, size: u64) -> Option<u64> {
        let mut bytes = self.read(place, size as usize)?;
        bytes.resize(8, 0);
        Some(u64::from_le_bytes(bytes.try_into().ok()?))
    }

    fn inline_bytes(&self, action: Action) -> Option<u64> {
        let (Action::Put(transfer) | Action::PutSignal(transfer, _)) = action else {
            return None;
        };
        let from_host =
            self.registration(transfer.source.mr)?.region.pointer_type() == PointerType::HOST;
        (from_host && transfer.size <= 8).then(|| self.read_word(transfer.source, transfer.size))?
    }

    /// Checks an operation against the contract.
    fn admit(&self, lane: Lane, action: Action) -> Result<Op, Status> {
        self.require_live(lane.set)?;
        let (contexts, ranks) = {
            let state = self.state.lock();
            let set = &state.sets[&lane.set];
            (set.contexts, state.ranks[&set.coll])
        };
        self.require(lane.context < contexts && lane.peer < ranks, || {
            format!("there is no lane {}", lane.show(self.world.ledger()))
        })?;
        let op = Op {
            lane,
            action,
            inline: self.inline_bytes(action),
            request: None,
        };
        op.places()
            .into_iter()
            .try_for_each(|(place, size)| self.require_inside(place, size))?;
        Ok(op)
    }

    fn submit(&self, lane: Lane, action: Action) -> Result<Request, Status> {
        let op = self
            .admit(lane, action)
            .inspect_err(|_| self.mark_failed(lane.set))?;
        let mut state = self.state.lock();
        let request = Request(NonZeroU64::MIN.saturating_add(state.requests));
        state.requests += 1;
        let ledger = self.world.ledger();
        ledger.acquire(request.id());
        ledger.rename(request.id(), &format!("req#{}", request.0));
        op.places()
            .iter()
            .for_each(|(place, _)| ledger.depend(request.id(), place.mr.id()));
        let op = Op {
            request: Some(request),
            ..op
        };
        state.ops.push(op);
        let done = false;
        let pending = Pending { request, op, done };
        state.in_flight.insert(request.0.get(), pending);
        Ok(request)
    }

    pub(super) fn on_put(&self, call: Put) -> Result<Request, Status> {
        self.submit(call.lane, Action::Put(call.transfer))
    }

    pub(super) fn on_put_signal(&self, call: PutSignal) -> Result<Request, Status> {
        self.submit(call.lane, Action::PutSignal(call.transfer, call.signal))
    }

    pub(super) fn on_get(&self, call: Get) -> Result<Request, Status> {
        self.require_call("get", |has| has.get)?;
        self.submit(call.lane, Action::Get(call.transfer))
    }

    pub(super) fn on_flush(&self, call: Flush) -> Result<Option<Request>, Status> {
        self.require_call("flush", |has| has.flush)?;
        if self.capabilities().flush_returns_request {
            return self.submit(call.lane, Action::Flush(call.mr)).map(Some);
        }
        let op = self.admit(call.lane, Action::Flush(call.mr))?;
        self.state.lock().ops.push(op);
        Ok(None)
    }

    pub(super) fn on_test(&self, Test { coll, request }: Test) -> Result<bool, Status> {
        self.require_live(coll)?;
        self.require_live(request)?;
        let number = request.0.get();
        let known = self.is_in_flight(request);
        self.require(known, || {
            format!("req#{number} was tested after its context ended")
        })?;
        if self.capabilities().completes_when_tested {
            self.complete(request);
        }
        let mut state = self.state.lock();
        let done = state
            .in_flight
            .get(&number)
            .is_some_and(|pending| pending.done);
        if done {
            state.in_flight.remove(&number);
            self.release(request)?;
        }
        Ok(done)
    }

    pub(super) fn on_progress(&self, call: Progress) -> Result<(), Status> {
        self.require_call("progress", |has| has.progress)?;
        self.require_live(call.set)
    }

    pub(super) fn on_last_error(&self, call: LastError) -> Result<bool, Status> {
        self.require_call("last_error", |has| has.last_error)?;
        self.require_live(call.set).map(|()| false)
    }

    pub(super) fn put_failed(&self, call: Put) {
        self.mark_failed(call.lane.set);
    }

    pub(super) fn put_signal_failed(&self, call: PutSignal) {
        self.mark_failed(call.lane.set);
    }

    pub(super) fn get_failed(&self, call: Get) {
        self.mark_failed(call.lane.set);
    }

    pub(super) fn flush_failed(&self, call: Flush) {
        self.mark_failed(call.lane.set);
    }

    pub(super) fn test_failed(&self, call: Test) {
        let number = call.request.0.get();
        let set = (self.state.lock().in_flight.get(&number)).map(|pending| pending.op.lane.set);
        set.into_iter().for_each(|set| self.mark_failed(set));
    }

    fn mark_failed(&self, set: ContextSet) {
        if let Some(set) = self.state.lock().sets.get_mut(&set) {
            set.failed = true;
        }
    }
}
