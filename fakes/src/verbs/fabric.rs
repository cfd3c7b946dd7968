//! The fake's queue pairs, and how their work is carried out.

use std::collections::VecDeque;

use ginproof_seams::verbs::{
    Completion, Cq, Errno, Opcode, Path, Pd, Transition, WorkError, WorkRequest,
};

use super::objects::{LOCAL_KEYS, REMOTE_KEYS};
use super::{FakeIbv, ModifyQp, PollCq, Port, PostSend, State};
use crate::memory::{DmaTarget, Memory};
use crate::{Finding, Show};

pub(super) struct CompletionQueue {
    entries: usize,
    /// Each with its queue pair's number, and how many places there it frees.
    done: VecDeque<(Completion, u32, usize)>,
}

impl CompletionQueue {
    pub fn of(entries: u32) -> Self {
        Self {
            entries: entries as usize,
            done: VecDeque::new(),
        }
    }
}

pub(super) struct Pair {
    card: usize,
    pd: Pd,
    cq: Cq,
    /// Set by the first transition.
    port: Option<u8>,
    /// Set by the second: the other end, the way there, and the reads that are served.
    peer: Option<(u32, Path, u8)>,
    /// Set by the third.
    reads_sent: Option<u8>,
    failed: bool,
    free_places: usize,
    posted: VecDeque<WorkRequest>,
    /// Carried out since the last completion.
    unreported: usize,
}

impl Pair {
    pub fn of(card: usize, pd: Pd, cq: Cq, depth: u32) -> Self {
        Self {
            card,
            pd,
            cq,
            port: None,
            peer: None,
            reads_sent: None,
            failed: false,
            free_places: depth as usize,
            posted: VecDeque::new(),
            unreported: 0,
        }
    }
}

impl FakeIbv {
    pub(super) fn on_modify_qp(&self, ModifyQp { qp, transition }: ModifyQp) -> Result<(), Errno> {
        self.require_live(qp)?;
        let State { machine, pairs, .. } = &mut *self.state.lock();
        let pair = pairs.get_mut(&qp.number).ok_or(Errno::INVALID)?;
        let card = &machine.cards[pair.card];
        match (transition, pair.port, pair.peer, pair.reads_sent) {
            (Transition::Init { port, .. }, _, None, _) if card.port(port).is_some() => {
                pair.port = Some(port);
            }
            (Transition::ReadyToReceive { peer, path, reads }, Some(port), None, _)
                if path.port == port
                    && card.port(port).is_some_and(|port| port.can_take(path))
                    && reads <= card.info.max_reads_served =>
            {
                pair.peer = Some((peer, path, reads));
            }
            (Transition::ReadyToSend { reads, .. }, _, Some(_), None)
                if reads <= card.info.max_reads_sent =>
            {
                pair.reads_sent = Some(reads);
            }
            _ => return Err(Errno::INVALID),
        }
        Ok(())
    }

    pub(super) fn on_post_send(&self, PostSend { qp, chain }: PostSend) -> Result<(), Errno> {
        self.require_live(qp)?;
        let State { pairs, chains, .. } = &mut *self.state.lock();
        let ready = pairs.get_mut(&qp.number);
        let ready = ready.filter(|pair| pair.reads_sent.is_some());
        let pair = ready.ok_or(Errno::INVALID)?;
        for request in chain.iter() {
            pair.free_places = pair.free_places.checked_sub(1).ok_or(Errno::NO_MEMORY)?;
            pair.posted.push_back(*request);
        }
        chains.push(chain);
        Ok(())
    }

    pub(super) fn on_poll_cq(&self, PollCq { cq }: PollCq) -> Result<Option<Completion>, Errno> {
        self.require_live(cq)?;
        let mut state = self.state.lock();
        let users = state.pairs.iter().filter(|(_, pair)| pair.cq == cq);
        let mut users: Vec<u32> = users.map(|(number, _)| *number).collect();
        users.sort_unstable();
        for number in users {
            while state.carry_next(number, &self.memory).is_some() {}
        }
        let queue = state.queues.get_mut(&cq).ok_or(Errno::INVALID)?;
        if queue.done.len() > queue.entries {
            let ledger = self.world.ledger();
            ledger.report(Finding::misuse(format!("{} overflowed", cq.show(ledger))));
        }
        let oldest = queue.done.pop_front();
        Ok(oldest.map(|(completion, number, places)| {
            (state.pairs.entry(number)).and_modify(|pair| pair.free_places += places);
            completion
        }))
    }
}

impl State {
    /// `None` once the queue pair has no work, or the request_budget is spent.
    fn carry_next(&mut self, number: u32, memory: &Memory) -> Option<()> {
        let request = *self.pairs[&number].posted.front()?;
        if let Some(request_budget) = &mut self.machine.request_budget {
            *request_budget = request_budget.checked_sub(1)?;
        }
        let (id, outcome) = (request.id, self.carry(number, request, memory));
        let pair = self.pairs.get_mut(&number)?;
        pair.posted.pop_front();
        pair.failed |= outcome.is_err();
        pair.unreported += 1;
        if request.signaled || pair.failed {
            let places = std::mem::take(&mut pair.unreported);
            let done = &mut self.queues.get_mut(&pair.cq)?.done;
            done.push_back((Completion { id, outcome }, number, places));
        }
        Some(())
    }

    fn carry(&self, number: u32, request: WorkRequest, memory: &Memory) -> Result<(), WorkError> {
        let (ours, size) = (&self.pairs[&number], request.length as usize);
        if ours.failed {
            return Err(WorkError::FLUSHED);
        }
        if self
            .port(ours)
            .is_none_or(|port| request.length > port.info.max_message)
        {
            return Err(WorkError::LOCAL_LENGTH);
        }
        let (theirs, reads_served) = self.other_end(number).ok_or(WorkError::RETRIES_EXCEEDED)?;
        let reads_fit = (1..=reads_served).contains(&ours.reads_sent.unwrap_or(0));
        let aligned = request.remote.address.is_multiple_of(8);
        match request.opcode {
            Opcode::Write if size == 0 => return Ok(()),
            Opcode::Write => {}
            Opcode::Read if reads_fit => {}
            Opcode::FetchAdd(_) if reads_fit && size == 8 && aligned => {}
            _ => return Err(WorkError::REMOTE_INVALID_REQUEST),
        }

        let (local, remote) = (request.local, request.remote);
        let reach =
            |(target, offset)| Some((target, offset, memory.dma_read(target, offset, size)?));
        let near = self.find(ours.pd, local.key, LOCAL_KEYS, local.address);
        let (near, near_at, near_bytes) =
            near.and_then(reach).ok_or(WorkError::LOCAL_PROTECTION)?;
        let far = self.find(theirs.pd, remote.key, REMOTE_KEYS, remote.address);
        let (far, far_at, far_bytes) = far.and_then(reach).ok_or(WorkError::REMOTE_ACCESS)?;
        match request.opcode {
            Opcode::Write => memory.dma_write(far, far_at, &near_bytes),
            Opcode::Read => memory.dma_write(near, near_at, &far_bytes),
            Opcode::FetchAdd(addend) => far_bytes.first_chunk().and_then(|old| {
                let sum = u64::from_ne_bytes(*old).wrapping_add(addend);
                memory.dma_write(far, far_at, &sum.to_ne_bytes())?;
                memory.dma_write(near, near_at, old)
            }),
        }
        .ok_or(WorkError::REMOTE_ACCESS)
    }

    fn port(&self, pair: &Pair) -> Option<&Port> {
        self.machine.cards[pair.card].port(pair.port?)
    }

    /// The queue pair that answers this one, and how many reads it serves at once.
    fn other_end(&self, number: u32) -> Option<(&Pair, u8)> {
        let ours = &self.pairs[&number];
        let (peer, there, _) = ours.peer?;
        let theirs = self.pairs.get(&peer)?;
        let (answers, back, reads) = theirs.peer?;
        let connected = answers == number
            && there.mtu == back.mtu
            && self.port(theirs)?.is_end_of(there)
            && self.port(ours)?.is_end_of(back);
        (connected && !theirs.failed).then_some((theirs, reads))
    }

    /// The region that `key` opens, and where `address` is in it.
    fn find(&self, pd: Pd, key: u32, keys: u32, address: u64) -> Option<(&DmaTarget, u64)> {
        let found = self.regions.get(&key.checked_sub(keys)?.into())?;
        let offset = address.checked_sub(found.target.region.address())?;
        let allowed = found.pd == pd && (keys == LOCAL_KEYS || found.access.remote);
        allowed.then_some((&found.target, offset))
    }
}
