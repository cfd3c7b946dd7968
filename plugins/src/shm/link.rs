//! All traffic between this rank and one peer.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;

use ginproof_seams::rma::Request;

use super::chaos::Chaos;
use super::error::Error;
use super::memory::Memory;
use super::mesh::Wire;
use super::operation::{Kind, Landing, Operation};
use super::ring::{Garbled, Inbound, Outbound, SLOTS, Step, Verb};

pub struct Link {
    wire: Arc<Wire>,
    outbound: Outbound,
    inbound: Inbound,
    chaos: Chaos,
    /// Operations with steps to post, oldest first. There is no limit, so no "busy" (R22).
    queue: VecDeque<Operation>,
    /// For each step that is posted and not reaped, where its answer lands.
    landings: VecDeque<(Request, Option<Landing>)>,
    /// For each operation that is wholly posted, the ring's count just after that.
    ends: HashMap<Request, (Kind, u64)>,
    pumps: u8,
    /// Once there is one, nothing moves again.
    fault: Option<Error>,
}

impl Link {
    pub fn over(wire: Arc<Wire>, outbound: Outbound, inbound: Inbound, chaos: Chaos) -> Self {
        Self {
            wire,
            outbound,
            inbound,
            chaos,
            queue: VecDeque::new(),
            landings: VecDeque::new(),
            ends: HashMap::new(),
            pumps: 0,
            fault: None,
        }
    }

    pub fn issue(&mut self, operation: Operation, memory: &Memory) -> Result<(), Error> {
        self.working()?;
        let held = operation.transfer.more_follows;
        if operation.is_posted() {
            self.ends.insert(operation.request, (operation.kind, 0));
        } else {
            self.queue.push_back(operation);
        }
        if !held {
            self.pump(memory);
        }
        Ok(())
    }

    /// Whether `request` is done, in which case it is forgotten.
    pub fn test(&mut self, request: Request, memory: &Memory) -> Result<bool, Error> {
        self.pump(memory);
        let done = self.ends.get(&request).is_some_and(|&(kind, end)| {
            end <= match (self.chaos.strikes(), kind) {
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
            self.working()?;
        }
        Ok(done)
    }

    /// Forgets `request`. None of it touches our memory from now on.
    pub fn cancel(&mut self, request: Request) {
        self.queue.retain(|operation| operation.request != request);
        self.ends.remove(&request);
        for (_, landing) in self.landings.iter_mut().filter(|(of, _)| *of == request) {
            *landing = None;
        }
    }

    /// Moves things along. Asking after the peer takes a system call, so only one
    /// pump in 256 does.
    pub fn pump(&mut self, memory: &Memory) {
        self.pumps = self.pumps.wrapping_add(1);
        if self.pumps == 0 {
            self.settle(memory);
        } else {
            self.advance(memory);
        }
    }

    /// Takes in all that has arrived, whatever chaos says, and sees if the peer is there.
    pub fn settle(&mut self, memory: &Memory) {
        // Looked at first: what the peer did before it went is then in the rings.
        let gone = self.wire.has_hung_up();
        let chaos = mem::take(&mut self.chaos);
        self.advance(memory);
        self.chaos = chaos;
        if gone {
            let fault = if self.inbound.heard_farewell() {
                Error::Left
            } else {
                Error::Lost
            };
            self.fault.get_or_insert(fault(self.wire.peer));
        }
    }

    /// What went wrong. That the peer has left in good order matters only to requests.
    pub fn failure(&self) -> Option<&Error> {
        self.fault
            .as_ref()
            .filter(|fault| !matches!(fault, Error::Left(_)))
    }

    pub fn say_farewell(&self) {
        if self.failure().is_none() {
            self.outbound.say_farewell();
        }
    }

    fn working(&self) -> Result<(), Error> {
        self.fault.clone().map_or(Ok(()), Err)
    }

    fn advance(&mut self, memory: &Memory) {
        if self.fault.is_some() {
            return;
        }
        // Each stage stops after one lap of its ring, so that no call takes long (R11).
        for stage in [Self::post_one, Self::serve_one, Self::reap_one] {
            for _ in 0..SLOTS {
                if self.chaos.strikes() {
                    break;
                }
                match stage(self, memory) {
                    Ok(true) => {}
                    Ok(false) => break,
                    // To go on could show a signal without its put. The peer hears
                    // the hang-up, and fails its requests too.
                    Err(error) => {
                        self.fault = Some(error);
                        return self.wire.hang_up();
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
        let landing = operation.fill(slot, memory, &mut self.chaos)?;
        self.landings.push_back((operation.request, landing));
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
        let garbled = |Garbled| Error::Garbled(self.wire.peer);
        let Some(mut slot) = self.inbound.waiting().map_err(garbled)? else {
            return Ok(false);
        };
        let Step {
            verb,
            place,
            amount,
        } = slot.step().map_err(garbled)?;
        match verb {
            Verb::Write => memory.write(place, slot.bytes(amount))?,
            Verb::Read => memory.read(place, slot.bytes(amount))?,
            Verb::Add => memory.signal(place, amount)?,
        }
        self.inbound.serve();
        Ok(true)
    }

    fn reap_one(&mut self, memory: &Memory) -> Result<bool, Error> {
        let Some(mut slot) = self.outbound.answered() else {
            return Ok(false);
        };
        if let Some((_, Some((place, size)))) = self.landings.pop_front() {
            memory.write(place, slot.bytes(size))?;
        }
        self.outbound.reap();
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use ginproof_seams::Status;
    use ginproof_seams::rma::{Abort, Place};

    use super::super::mesh::Door;
    use super::super::ring::PIECE;
    use super::*;

    #[test]
    fn a_step_that_makes_no_sense_fails_the_link() {
        let door = Door::open().unwrap();
        let ends = door.connect(&[door.address], 0, Some(&Abort::raised()));
        let (wire, mut outbound, inbound) = ends.unwrap().remove(0);
        outbound
            .vacant()
            .unwrap()
            .describe(Verb::Write, Place::default(), PIECE + 1);
        outbound.post();
        let mut link = Link::over(wire.into(), outbound, inbound, Chaos::default());
        link.pump(&Memory::default());
        let error = link.failure().unwrap().clone();
        assert_eq!(
            error.to_string(),
            "rank 0 has garbled the memory that it shares with us"
        );
        assert_eq!(Status::from(error), Status::Remote);
    }
}
