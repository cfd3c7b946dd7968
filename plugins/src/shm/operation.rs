//! An operation, as the steps that it has yet to post.

use std::ops::Range;

use ginproof_seams::rma::{Lane, Place, Request, Signal, SignalOp, Transfer};

use super::chaos::Chaos;
use super::error::Error;
use super::memory::Memory;
use super::ring::{Opcode, PIECE, Slot};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Put,
    PutSignal(Signal),
    Get,
}

/// Where the answer to a step goes, and its size.
pub type ReadTarget = (Place, u64);

pub struct Operation {
    pub request: Request,
    pub lane: Lane,
    pub kind: Kind,
    pub transfer: Transfer,
    pieces: Range<u64>,
    /// Goes after the last piece, and a ring keeps its order (R14).
    signal: Option<Signal>,
}

impl Operation {
    pub fn new(request: Request, lane: Lane, kind: Kind, transfer: Transfer) -> Self {
        let signal = match kind {
            Kind::PutSignal(signal) => Some(signal),
            Kind::Put | Kind::Get => None,
        };
        let pieces = 0..transfer.size.div_ceil(PIECE);
        Self {
            request,
            lane,
            kind,
            transfer,
            pieces,
            signal,
        }
    }

    /// Refuses at once what the peer would refuse later, because its refusal ends the channel.
    pub fn check(&self, memory: &Memory, rank: u32) -> Result<(), Error> {
        let Transfer {
            source,
            destination,
            size,
            ..
        } = self.transfer;
        let (from, to) = match self.kind {
            Kind::Get => (self.lane.peer, rank),
            Kind::Put | Kind::PutSignal(_) => (rank, self.lane.peer),
        };
        // With no bytes the handles may be null (R18).
        if size != 0 {
            memory.check(from, source, size)?;
            memory.check(to, destination, size)?;
        }
        match self.signal {
            Some(signal) if !signal.place.offset.is_multiple_of(8) => Err(Error::Misaligned),
            Some(signal) => memory.check(to, signal.place, 8),
            None => Ok(()),
        }
    }

    /// Whether its next step has to wait for `earlier`. Only a strong signal does (R15).
    pub fn waits_for(&self, earlier: &Self) -> bool {
        let is_strong = self.signal.is_some_and(|signal| signal.strong);
        is_strong
            && self.pieces.is_empty()
            && earlier.lane == self.lane
            && earlier.kind != Kind::Get
    }

    pub fn is_posted(&self) -> bool {
        self.pieces.is_empty() && self.signal.is_none()
    }

    /// Writes the next step into `slot`. For a get, says where the answer is to land.
    pub fn fill(
        &mut self,
        mut slot: Slot,
        memory: &Memory,
        chaos: &mut Chaos,
    ) -> Result<Option<ReadTarget>, Error> {
        let piece = if chaos.perturbs() {
            self.pieces.next_back()
        } else {
            self.pieces.next()
        };
        let Some(piece) = piece else {
            // An operation with no bytes and no signal has no steps, and is never here.
            let signal = self.signal.take().ok_or(Error::Unknown("step"))?;
            let amount = match signal.op {
                SignalOp::Inc => 1,
                SignalOp::Add => signal.value,
            };
            slot.describe(Opcode::Add, signal.place, amount);
            return Ok(None);
        };
        let start = piece * PIECE;
        let size = PIECE.min(self.transfer.size - start);
        let [source, destination] =
            [self.transfer.source, self.transfer.destination].map(|Place { mr, offset }| Place {
                mr,
                offset: offset + start,
            });
        if self.kind == Kind::Get {
            slot.describe(Opcode::Read, source, size);
            return Ok(Some((destination, size)));
        }
        slot.describe(Opcode::Write, destination, size);
        memory.read(source, slot.bytes(size))?;
        Ok(None)
    }
}
