//! One queue pair, and the work that waits for it.
//!
//! A reliable connection finishes work in the order that it was posted. So work
//! requests are numbered, and a count says which have finished: there is no pool of
//! requests to run out of.

use std::collections::VecDeque;

use ginproof_seams::Status;
use ginproof_seams::verbs::{Cq, Ibv, Qp, WorkRequest};

use super::error::Error;

/// Numbers wrap. Starting just short of that makes every test cross it.
const FIRST: u32 = 0xffff_fffe; // ginproof: skip any first number works

/// The most work requests that a small operation takes: a write and an addition.
const PER_OPERATION: usize = 2;

/// Stands for an operation in flight.
#[derive(Clone, Copy)]
pub struct Ticket {
    /// The queue pair's number.
    pub queue: u32,
    /// The number that follows that of its last work request.
    pub end: u32,
}

pub struct Queue {
    pub qp: Qp,
    cq: Cq,
    peer: u32,
    depth: u32,
    batch: usize,
    /// Held back by the hint, or for want of room in the queue pair.
    waiting: VecDeque<WorkRequest>,
    /// The numbers of the first work request that is not yet issued, posted and finished.
    issued: u32,
    posted: u32,
    finished: u32,
    /// Nothing is posted after a failure, or a signal would announce data that never came.
    failure: Option<Status>,
}

impl Queue {
    pub fn new(qp: Qp, cq: Cq, peer: u32, depth: u32, batch: usize) -> Self {
        Self {
            qp,
            cq,
            peer,
            depth,
            batch,
            waiting: VecDeque::new(),
            issued: FIRST,
            posted: FIRST,
            finished: FIRST,
            failure: None,
        }
    }

    /// Takes the work of one operation. If `more_follows`, it waits for as long as
    /// the chain has room for another.
    pub fn issue(
        &mut self,
        ibv: &impl Ibv,
        work: impl IntoIterator<Item = WorkRequest>,
        more_follows: bool,
    ) -> Result<Ticket, Status> {
        self.health()?;
        for mut request in work {
            request.id = self.issued.into();
            self.waiting.push_back(request);
            self.issued = self.issued.wrapping_add(1);
        }
        if !more_follows || self.waiting.len() + PER_OPERATION > self.batch {
            self.attempt(|queue| queue.post(ibv))?;
        }
        Ok(Ticket {
            queue: self.qp.number,
            end: self.issued,
        })
    }

    /// Takes in what has finished, and posts all that waits and has room.
    pub fn advance(&mut self, ibv: &impl Ibv) -> Result<(), Status> {
        self.attempt(|queue| queue.reap(ibv).and_then(|()| queue.post(ibv)))
    }

    /// What finished before a failure is still done.
    pub fn test(&mut self, ibv: &impl Ibv, end: u32) -> Result<bool, Status> {
        let outcome = self.advance(ibv);
        let unfinished = 1..=self.issued.wrapping_sub(self.finished);
        if unfinished.contains(&end.wrapping_sub(self.finished)) {
            outcome.map(|()| false)
        } else {
            Ok(true)
        }
    }

    pub fn health(&self) -> Result<(), Status> {
        self.failure.map_or(Ok(()), Err)
    }

    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<(), Status> {
        self.health()?;
        self.failure = step(self).err().map(Status::from);
        self.health()
    }

    fn in_flight(&self) -> u32 {
        self.posted.wrapping_sub(self.finished)
    }

    /// Only a chain's last request asks for a completion, which implies the others'.
    fn post(&mut self, ibv: &impl Ibv) -> Result<(), Error> {
        let room = (self.depth - self.in_flight()) as usize;
        let count = self.waiting.len().min(room);
        for chain in self.waiting.make_contiguous()[..count].chunks_mut(self.batch) {
            chain[chain.len() - 1].signaled = true;
            (ibv.post_send(self.qp, chain)).map_err(Error::to("post work requests"))?;
        }
        self.waiting.drain(..count);
        self.posted = self.posted.wrapping_add(count as u32);
        Ok(())
    }

    fn reap(&mut self, ibv: &impl Ibv) -> Result<(), Error> {
        while self.in_flight() != 0
            && let Some(done) = ibv
                .poll_cq(self.cq)
                .map_err(Error::to("poll for completions"))?
        {
            self.finished = (done.id as u32).wrapping_add(done.outcome.is_ok().into());
            (done.outcome).map_err(|error| Error::Work(self.peer, error))?;
        }
        Ok(())
    }
}
