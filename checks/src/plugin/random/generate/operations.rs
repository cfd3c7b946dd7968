//! Giving each operation its ranges and its signal.

use ginproof_seams::rma::SignalOp;

use super::deck::{Card, Kind};
use super::space::any_offset;
use super::{Generator, LASTING};
use crate::plugin::plan::{Op, Spot, bare_signal, flush, get, put};
use crate::plugin::random::program::{Action, SMALL, windows_of};

impl Generator {
    /// Says whether there was room for it in this round.
    pub(super) fn add(&mut self, card: Card, lane: Op) -> bool {
        let pair = (lane.from, lane.to);
        let mut op = match card.kind {
            Kind::Put => put(pair, card.size),
            Kind::SignalledPut => put(pair, card.size).weak(),
            Kind::Get => get(pair, card.size),
            Kind::BareSignal => bare_signal(pair),
            Kind::Flush => flush(lane.from, self.rng.u8(..4) > 0),
        };
        (op.set, op.context, op.hinted) = (lane.set, lane.context, card.hinted);
        let placed = self.with_ranges(op).and_then(|op| self.with_signal(op));
        placed.map(|op| self.issue(op)).is_some()
    }

    pub(super) fn issue(&mut self, op: Op) {
        self.round.windows.extend(windows_of(&op));
        self.round.sets.insert(op.set);
        (self.round.last, self.round.ops) = (Some(op), self.round.ops + 1);
        self.push(Action::Issue(op));
    }

    fn with_ranges(&mut self, op: Op) -> Option<Op> {
        if !op.has_ranges() {
            return Some(op);
        }
        // A plugin may join operations that lie end to end, and get it wrong where only one side does.
        let last = self
            .round
            .last
            .filter(|it| it.lane() == op.lane() && it.has_ranges());
        let after = |spot: Spot, size| Spot::new(spot.window, spot.offset + size);
        let (reader, writer) = op.ends();
        let source = self.find_room(reader, op.size, last.map(|it| after(it.source, it.size)))?;
        let next = last.map(|it| after(it.destination, it.size));
        let destination = self.find_room(writer, op.size, next);
        if destination.is_none() {
            let window = self.windows[&source.window];
            self.round
                .space
                .give_back(reader, window, source.offset, op.size);
        }
        Some(op.between(source, destination?))
    }

    fn find_room(&mut self, rank: u32, size: usize, next: Option<Spot>) -> Option<Spot> {
        let mut next = next.filter(|_| self.rng.bool());
        (0..12).find_map(|attempt| {
            let spot = next
                .take()
                .unwrap_or_else(|| self.any_spot(rank, size, attempt));
            let window = self.windows[&spot.window];
            (self.round.space.take(rank, window, spot.offset, size)).then_some(spot)
        })
    }

    fn any_spot(&mut self, rank: u32, size: usize, attempt: usize) -> Spot {
        let newest = self.made.0 - 1;
        let has_room = |id: &usize| self.windows.get(id).is_some_and(|it| it.size >= size);
        let id = if size > SMALL / 2 {
            self.large[self.rng.usize(..self.large.len())]
        } else if let Some(at) = self.unused.iter().rposition(has_room) {
            self.unused.remove(at)
        } else {
            let recent = newest.saturating_sub(self.rng.usize(..8));
            let any = self
                .any_window(0)
                .filter(|_| self.rng.bool())
                .unwrap_or(recent);
            let has_room = self.windows.get(&any).is_some_and(|it| it.size >= size);
            if has_room {
                any
            } else {
                self.rng.usize(..LASTING)
            }
        };
        let window = self.windows[&id];
        let offset = match size > SMALL / 2 && attempt > 2 {
            true => self.round.space.after_any(&mut self.rng, rank, window),
            false => any_offset(&mut self.rng, window, size),
        };
        Spot::new(id, offset)
    }

    fn with_signal(&mut self, op: Op) -> Option<Op> {
        if op.signal.is_none() {
            return Some(op);
        }
        let op = if self.rng.bool() { op.strong() } else { op };
        if op.size > SMALL / 2 {
            return self.with_own_word(op);
        }
        let is_here = |(rank, ..): &&(u32, Spot, u64)| *rank == op.to;
        let words = Vec::from_iter(self.round.words.iter().filter(is_here).copied());
        let shared = self.rng.choice(words).filter(|_| self.rng.u8(..3) == 0);
        let (_, word, start) = shared.or_else(|| self.new_shared_word(op.to))?;
        let signal_op = if self.rng.bool() {
            SignalOp::Inc
        } else {
            SignalOp::Add
        };
        Some(op.by(signal_op, self.any_number()).at_spot(word, start))
    }

    /// With a word that no other signal has, so that the moment at which it shows is known.
    pub(super) fn with_own_word(&mut self, op: Op) -> Option<Op> {
        Some(op.at_spot(self.free_word(op.to)?, 0))
    }

    fn new_shared_word(&mut self, rank: u32) -> Option<(u32, Spot, u64)> {
        let start = self.rng.bool().then(|| self.any_number());
        let word = (rank, self.free_word(rank)?, start.unwrap_or(0));
        Some(*self.round.words.push_mut(word))
    }

    fn free_word(&mut self, rank: u32) -> Option<Spot> {
        let windows = self.windows.iter().filter(|(_, it)| it.has_signals);
        let windows = Vec::from_iter(windows.map(|(id, window)| (*id, *window)));
        (0..20).find_map(|_| {
            let (id, window) = windows[self.rng.usize(..windows.len())];
            let offset = any_offset(&mut self.rng, window, 8) / 8 * 8;
            (self.round.space.take(rank, window, offset, 8)).then_some(Spot::new(id, offset))
        })
    }

    /// Most often small, or next to where a narrower number would end.
    fn any_number(&mut self) -> u64 {
        let edge = u64::MAX >> [0, 1, 16, 32, 33, 48, 56][self.rng.usize(..7)];
        match self.rng.u8(..4) {
            0 => self.rng.u64(..3),
            1 => self.rng.u64(..1000),
            2 => edge.wrapping_add(self.rng.u64(..3)).wrapping_sub(1),
            _ => self.rng.u64(..=edge),
        }
    }
}
