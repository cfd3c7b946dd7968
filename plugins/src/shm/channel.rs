//! All traffic between this rank and one peer.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;

use ginproof_seams::rma::Request;

use super::chaos::Chaos;
use super::error::Error;
use super::memory::Memory;
use super::operation::{Kind, Operation, ReadTarget};
use super::rendezvous::PeerSockets;
use super::ring::{Inbound, Opcode, Outbound, ProtocolError, SLOTS, Step};

pub struct Channel {
    sockets: Arc<PeerSockets>,
    outbound: Outbound,
    inbound: Inbound,
    chaos: Chaos,
    /// Operations with steps to post, oldest first. There is no limit, so no "busy" (R22).
    queue: VecDeque<Operation>,
    /// For each step that is posted and not reaped, where its answer lands.
    reads: VecDeque<(Request, Option<ReadTarget>)>,
    /// For each operation that is wholly posted, the ring's count just after that.
    ends: HashMap<Request, (Kind, u64)>,
    progress_calls: u8,
    /// The first error. Nothing is posted or served after it.
    error: Option<Error>,
}

impl Channel {
    pub fn new(
        sockets: Arc<PeerSockets>,
        outbound: Outbound,
        inbound: Inbound,
        chaos: Chaos,
    ) -> Self {
        Self {
            sockets,
            outbound,
            inbound,
            chaos,
            queue: VecDeque::new(),
            reads: VecDeque::new(),
            ends: HashMap::new(),
            progress_calls: 0,
            error: None,
        }
    }

    pub fn issue(&mut self, operation: Operation, memory: &Memory) -> Result<(), Error> {
        self.check_open()?;
        let held = operation.transfer.more_follows;
        if operation.is_posted() {
            self.ends.insert(operation.request, (operation.kind, 0));
        } else {
            self.queue.push_back(operation);
        }
        if !held {
            self.progress(memory);
        }
        Ok(())
    }

    /// Whether `request` is done, in which case it is forgotten.
    pub fn test(&mut self, request: Request, memory: &Memory) -> Result<bool, Error> {
        self.progress(memory);
        let done = self.ends.get(&request).is_some_and(|&(kind, end)| {
            end <= match (self.chaos.perturbs(), kind) {
                (false, _) => self.outbound.reaped(),
                // Its source is free, though the peer has yet to see it (R12).
                (true, Kind::Put) => self.outbound.posted(),
                // The bytes of a get may then be in the ring until a flush (R20).
                (true, _) => self.outbound.served(),
            }
        });
        if done {
            self.ends.remove(&request);
        } else {
            self.check_open()?;
        }
        Ok(done)
    }

    /// Forgets `request`. None of it touches our memory from now on.
    pub fn cancel(&mut self, request: Request) {
        self.queue.retain(|operation| operation.request != request);
        self.ends.remove(&request);
        for (_, target) in self.reads.iter_mut().filter(|(of, _)| *of == request) {
            *target = None;
        }
    }

    /// Posts, serves and reaps. Checking that the peer is alive takes a system call, so only
    /// one call in 256 does that.
    pub fn progress(&mut self, memory: &Memory) {
        self.progress_calls = self.progress_calls.wrapping_add(1);
        if self.progress_calls == 0 {
            self.drain(memory);
        } else {
            self.advance(memory);
        }
    }

    /// Serves all that has arrived, without chaos, and checks that the peer is alive.
    pub fn drain(&mut self, memory: &Memory) {
        // This comes first, so that all that the peer did before it closed is in the rings.
        let gone = self.sockets.has_hung_up();
        let chaos = mem::take(&mut self.chaos);
        self.advance(memory);
        self.chaos = chaos;
        if gone {
            let error = if self.inbound.was_closed_gracefully() {
                Error::Closed
            } else {
                Error::Died
            };
            self.error.get_or_insert(error(self.sockets.peer));
        }
    }

    /// What went wrong. A peer's graceful close fails its requests, but is not a failure.
    pub fn failure(&self) -> Option<&Error> {
        self.error
            .as_ref()
            .filter(|error| !matches!(error, Error::Closed(_)))
    }

    pub fn close_gracefully(&self) {
        if self.failure().is_none() {
            self.outbound.close_gracefully();
        }
    }

    fn check_open(&self) -> Result<(), Error> {
        self.error.clone().map_or(Ok(()), Err)
    }

    fn advance(&mut self, memory: &Memory) {
        if self.error.is_some() {
            return;
        }
        // Each stage stops after one lap of its ring, so that no call takes long (R11).
        for stage in [Self::post_one, Self::serve_one, Self::reap_one] {
            for _ in 0..SLOTS {
                if self.chaos.perturbs() {
                    break;
                }
                match stage(self, memory) {
                    Ok(true) => {}
                    Ok(false) => break,
                    // Going on could show a signal without its put. The peer sees
                    // the hang-up, and fails its requests too.
                    Err(error) => {
                        self.error = Some(error);
                        return self.sockets.hang_up();
                    }
                }
            }
        }
    }

    fn post_one(&mut self, memory: &Memory) -> Result<bool, Error> {
        let Some((at, slot)) = self.next_operation().zip(self.outbound.vacant()) else {
            return Ok(false);
        };
        let operation = &mut self.queue[at];
        let target = operation.fill(slot, memory, &mut self.chaos)?;
        self.reads.push_back((operation.request, target));
        self.outbound.post();
        if operation.is_posted() {
            self.ends
                .insert(operation.request, (operation.kind, self.outbound.posted()));
            self.queue.remove(at);
        }
        Ok(true)
    }

    /// The oldest, or under chaos any that may overtake (R13).
    fn next_operation(&mut self) -> Option<usize> {
        self.queue.front()?;
        let at = self.chaos.pick(self.queue.len());
        let waits = self
            .queue
            .range(..at)
            .any(|earlier| self.queue[at].waits_for(earlier));
        Some(if waits { 0 } else { at })
    }

    fn serve_one(&mut self, memory: &Memory) -> Result<bool, Error> {
        let protocol_error = |ProtocolError| Error::Corrupted(self.sockets.peer);
        let Some(mut slot) = self.inbound.waiting().map_err(protocol_error)? else {
            return Ok(false);
        };
        let Step {
            opcode,
            place,
            amount,
        } = slot.step().map_err(protocol_error)?;
        match opcode {
            Opcode::Write => memory.write(place, slot.bytes(amount))?,
            Opcode::Read => memory.read(place, slot.bytes(amount))?,
            Opcode::Add => memory.signal(place, amount)?,
        }
        self.inbound.serve();
        Ok(true)
    }

    fn reap_one(&mut self, memory: &Memory) -> Result<bool, Error> {
        let Some(mut slot) = self.outbound.answered() else {
            return Ok(false);
        };
        if let Some((_, Some((place, size)))) = self.reads.pop_front() {
            memory.write(place, slot.bytes(size))?;
        }
        self.outbound.reap();
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use ginproof_seams::Status;
    use ginproof_seams::rma::{Abort, ContextSet, Lane, Place, Transfer};

    use super::super::rendezvous::Listener;
    use super::super::ring::PIECE;
    use super::*;

    const REQUEST: Request = Request(std::num::NonZeroU64::MIN);

    fn channel_to_ourselves() -> Channel {
        let listener = Listener::open().unwrap();
        let ends = listener.connect(&[listener.address], 0, Some(&Abort::raised()));
        let (sockets, outbound, inbound) = ends.unwrap().remove(0);
        Channel::new(sockets.into(), outbound, inbound, Chaos::default())
    }

    /// A channel on which `REQUEST`, a put of no bytes, has finished.
    fn channel_with_a_finished_request() -> Channel {
        let (set, context, peer) = (ContextSet(1), 0, 0);
        let lane = Lane { set, context, peer };
        let put = Operation::new(REQUEST, lane, Kind::Put, Transfer::default());
        let mut channel = channel_to_ourselves();
        channel.issue(put, &Memory::default()).unwrap();
        channel
    }

    #[test]
    fn a_request_is_forgotten_once_it_is_reported_done() {
        let mut channel = channel_with_a_finished_request();
        let answers = [(); 2].map(|()| channel.test(REQUEST, &Memory::default()).unwrap());
        assert_eq!(answers, [true, false]);
    }

    #[test]
    fn a_cancelled_request_is_forgotten() {
        let mut channel = channel_with_a_finished_request();
        channel.cancel(REQUEST);
        assert!(!channel.test(REQUEST, &Memory::default()).unwrap());
    }

    #[test]
    fn each_stage_of_an_idle_channel_stops_at_once() {
        let mut channel = channel_to_ourselves();
        let stages = [Channel::post_one, Channel::serve_one, Channel::reap_one];
        let goes_on = stages.map(|stage| stage(&mut channel, &Memory::default()).unwrap());
        assert_eq!(goes_on, [false; 3]);
    }

    #[test]
    fn only_the_256th_progress_call_looks_at_the_socket() {
        let mut channel = channel_to_ourselves();
        channel.sockets.hang_up();
        let notices = |_: &u32| {
            channel.progress(&Memory::default());
            channel.failure().is_some()
        };
        assert_eq!((1..=256).find(notices), Some(256));
    }

    #[test]
    fn a_step_that_makes_no_sense_fails_the_channel() {
        let mut channel = channel_to_ourselves();
        let slot = channel.outbound.vacant().unwrap();
        slot.describe(Opcode::Write, Place::default(), PIECE + 1);
        channel.outbound.post();
        channel.progress(&Memory::default());
        let error = channel.failure().unwrap().clone();
        assert_eq!(
            error.to_string(),
            "rank 0 has corrupted the memory that it shares with us"
        );
        assert_eq!(Status::from(error), Status::Remote);
    }
}
