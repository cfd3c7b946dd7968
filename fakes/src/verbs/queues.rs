//! The calls that connect a queue pair, post to it and poll for completions.

use ginproof_seams::verbs::{Completion, Errno, Transition};

use super::fabric::State;
use super::{FakeIbv, ModifyQp, PollCq, PostSend};
use crate::{Finding, Show};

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
            pair.free_slots = pair.free_slots.checked_sub(1).ok_or(Errno::NO_MEMORY)?;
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
            while state.execute_next(number, &self.memory).is_some() {}
        }
        let queue = state.queues.get_mut(&cq).ok_or(Errno::INVALID)?;
        if queue.done.len() > queue.entries {
            let ledger = self.world.ledger();
            ledger.report(Finding::misuse(format!("{} overflowed", cq.show(ledger))));
        }
        let oldest = queue.done.pop_front();
        Ok(oldest.map(|(completion, number, slots)| {
            (state.pairs.entry(number)).and_modify(|pair| pair.free_slots += slots);
            completion
        }))
    }
}
