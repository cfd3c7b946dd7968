//! The fake's objects, and how the work requests of its queue pairs are executed.

use std::collections::{HashMap, VecDeque};

use ginproof_seams::verbs::{Access, Completion, Cq, Opcode, Path, Pd, WorkError, WorkRequest};

use super::machine::{Machine, Port};
use super::names::Chain;
use crate::memory::{DmaTarget, Memory};

#[derive(Default)]
pub(super) struct State {
    pub machine: Machine,
    pub handles: u64,
    /// The card of each context and each protection domain.
    pub cards: HashMap<u64, usize>,
    /// By handle, from which the keys are made.
    pub regions: HashMap<u64, RegisteredRegion>,
    pub queues: HashMap<Cq, CompletionQueue>,
    /// By number.
    pub pairs: HashMap<u32, QueuePair>,
    pub chains: Vec<Chain>,
}

/// Added to a region's handle to give its keys, so that one can't pass for the other.
pub(super) const LOCAL_KEYS: u32 = 0x1000_0000;
pub(super) const REMOTE_KEYS: u32 = 0x2000_0000;

pub(super) struct RegisteredRegion {
    pub pd: Pd,
    pub target: DmaTarget,
    pub access: Access,
}

pub(super) struct CompletionQueue {
    pub entries: usize,
    /// Each with its queue pair's number, and how many slots of its send queue it frees.
    pub done: VecDeque<(Completion, u32, usize)>,
}

impl CompletionQueue {
    pub fn new(entries: u32) -> Self {
        Self {
            entries: entries as usize,
            done: VecDeque::new(),
        }
    }
}

pub(super) struct QueuePair {
    pub card: usize,
    pd: Pd,
    pub cq: Cq,
    /// Set by the first transition.
    pub port: Option<u8>,
    /// Set by the second: the peer, the path to it, and how many reads are served at once.
    pub peer: Option<(u32, Path, u8)>,
    /// Set by the third.
    pub reads_sent: Option<u8>,
    failed: bool,
    pub free_slots: usize,
    pub posted: VecDeque<WorkRequest>,
    /// Requests executed since the last completion.
    unreported: usize,
}

impl QueuePair {
    pub fn new(card: usize, pd: Pd, cq: Cq, depth: u32) -> Self {
        Self {
            card,
            pd,
            cq,
            port: None,
            peer: None,
            reads_sent: None,
            failed: false,
            free_slots: depth as usize,
            posted: VecDeque::new(),
            unreported: 0,
        }
    }
}

impl State {
    /// `None` once the queue pair has no work, or the budget of requests is spent.
    pub fn execute_next(&mut self, number: u32, memory: &Memory) -> Option<()> {
        let request = *self.pairs[&number].posted.front()?;
        if let Some(request_budget) = &mut self.machine.request_budget {
            *request_budget = request_budget.checked_sub(1)?;
        }
        let (id, outcome) = (request.id, self.execute(number, request, memory));
        let pair = self.pairs.get_mut(&number)?;
        pair.posted.pop_front();
        pair.failed |= outcome.is_err();
        pair.unreported += 1;
        if request.signaled || pair.failed {
            let slots = std::mem::take(&mut pair.unreported);
            let done = &mut self.queues.get_mut(&pair.cq)?.done;
            done.push_back((Completion { id, outcome }, number, slots));
        }
        Some(())
    }

    fn execute(&self, number: u32, request: WorkRequest, memory: &Memory) -> Result<(), WorkError> {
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
        let local_mr = self.find(ours.pd, local.key, LOCAL_KEYS, local.address);
        let (local_mr, local_at, local_bytes) = local_mr
            .and_then(reach)
            .ok_or(WorkError::LOCAL_PROTECTION)?;
        let remote_mr = self.find(theirs.pd, remote.key, REMOTE_KEYS, remote.address);
        let (remote_mr, remote_at, remote_bytes) =
            remote_mr.and_then(reach).ok_or(WorkError::REMOTE_ACCESS)?;
        match request.opcode {
            Opcode::Write => memory.dma_write(remote_mr, remote_at, &local_bytes),
            Opcode::Read => memory.dma_write(local_mr, local_at, &remote_bytes),
            Opcode::FetchAdd(addend) => remote_bytes.first_chunk().and_then(|old| {
                let sum = u64::from_ne_bytes(*old).wrapping_add(addend);
                memory.dma_write(remote_mr, remote_at, &sum.to_ne_bytes())?;
                memory.dma_write(local_mr, local_at, old)
            }),
        }
        .ok_or(WorkError::REMOTE_ACCESS)
    }

    fn port(&self, pair: &QueuePair) -> Option<&Port> {
        self.machine.cards[pair.card].port(pair.port?)
    }

    /// The queue pair that answers this one, and how many reads it serves at once.
    fn other_end(&self, number: u32) -> Option<(&QueuePair, u8)> {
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

    /// The region that `key` names, and where `address` is in it.
    fn find(&self, pd: Pd, key: u32, keys: u32, address: u64) -> Option<(&DmaTarget, u64)> {
        let found = self.regions.get(&key.checked_sub(keys)?.into())?;
        let offset = address.checked_sub(found.target.region.address())?;
        let allowed = found.pd == pd && (keys == LOCAL_KEYS || found.access.remote);
        allowed.then_some((&found.target, offset))
    }
}
