//! How operations become work requests.
//!
//! A queue pair keeps its order, so every signal is strong (R15).

use std::sync::atomic::Ordering::Relaxed;

use ginproof_seams::Status;
use ginproof_seams::rma::{Lane, Mr, Signal, SignalOp, Transfer};
use ginproof_seams::verbs::{Ibv, Opcode, Target, WorkRequest};

use super::error::Error;
use super::queue::Ticket;
use super::set::Set;
use super::tables::ConnectionEntry;

const WORD_BYTES: u32 = 8;

/// A set, with what an operation on it needs.
pub struct Operations<'a, I> {
    ibv: &'a I,
    connection: &'a ConnectionEntry<I>,
    set: &'a Set,
}

impl<'a, I: Ibv> Operations<'a, I> {
    pub fn new(ibv: &'a I, (connection, set): (&'a ConnectionEntry<I>, &'a Set)) -> Self {
        Self {
            ibv,
            connection,
            set,
        }
    }

    /// The bytes go in pieces of the size that the port can move at once. With no bytes
    /// and no signal it is an empty write, which has a place in the order.
    pub fn transfer(
        &self,
        lane: Lane,
        opcode: Opcode,
        transfer: Transfer,
        signal: Option<Signal>,
    ) -> Result<Ticket, Status> {
        let mut queue = self.set.queue(lane.context, lane.peer)?;
        let ends = self.ends(lane.peer, opcode, transfer)?;
        let (size, piece) = (transfer.size, u64::from(self.set.max_message));
        let data = (0..size).step_by(piece as usize).map(|done| {
            let [local, remote] = ends.map(|Target { address, key }| Target {
                address: address + done,
                key,
            });
            request(opcode, local, remote, (size - done).min(piece) as u32)
        });
        let last = match signal {
            Some(signal) => Some(self.addition(lane.peer, signal)?),
            None => (size == 0).then(WorkRequest::default),
        };
        queue.issue(self.ibv, data.chain(last), transfer.more_follows)
    }

    /// The bus keeps a read behind earlier writes to the same device, so this reads one
    /// byte of our own window. Without one, that of the last get will do (R20).
    pub fn flush(&self, lane: Lane, mr: Mr) -> Result<Option<Ticket>, Status> {
        let set = self.set;
        set.queue(lane.context, lane.peer)?.advance(self.ibv)?;
        let named = (mr != Mr::NULL)
            .then(|| self.connection.window(mr))
            .transpose()?;
        let windows = named
            .into_iter()
            .chain(self.connection.window(Mr(set.last_written.load(Relaxed))));
        let mut bytes = windows.flat_map(|window| window.remote[set.rank as usize].at(0, 1));
        let Some(remote) = bytes.next() else {
            return Ok(None);
        };
        let read = request(Opcode::Read, set.sink, remote, 1);
        let mut to_ourselves = set.queue(lane.context, set.rank)?;
        to_ourselves.issue(self.ibv, [read], false).map(Some)
    }

    /// Where the bytes start here, and where at the peer.
    fn ends(&self, peer: u32, opcode: Opcode, transfer: Transfer) -> Result<[Target; 2], Error> {
        // With no bytes the handles may be null (R18).
        if transfer.size == 0 {
            return Ok(Default::default());
        }
        let (mut near, mut far) = (transfer.source, transfer.destination);
        if opcode == Opcode::Read {
            (near, far) = (far, near);
            self.set.last_written.store(near.mr.0, Relaxed);
        }
        let ours = self.connection.window(near.mr)?.local;
        let theirs = self.connection.window(far.mr)?.remote[peer as usize];
        Ok([
            ours.at(near.offset, transfer.size)?,
            theirs.at(far.offset, transfer.size)?,
        ])
    }

    fn addition(&self, peer: u32, signal: Signal) -> Result<WorkRequest, Error> {
        let span = self.connection.window(signal.place.mr)?.remote[peer as usize];
        let word = span.at(signal.place.offset, WORD_BYTES.into())?;
        if !word.address.is_multiple_of(WORD_BYTES.into()) {
            return Err(Error::Misaligned);
        }
        let addend = match signal.op {
            SignalOp::Inc => 1,
            SignalOp::Add => signal.value,
        };
        Ok(request(
            Opcode::FetchAdd(addend),
            self.set.sink,
            word,
            WORD_BYTES,
        ))
    }
}

/// The queue sets the id, and decides whether the request is signaled.
fn request(opcode: Opcode, local: Target, remote: Target, length: u32) -> WorkRequest {
    WorkRequest {
        opcode,
        local,
        remote,
        length,
        ..WorkRequest::default()
    }
}
