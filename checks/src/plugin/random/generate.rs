//! Making a random run from a seed. It depends on nothing else but the number of ranks.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use ginproof_seams::rma::SignalOp;

use super::deck::{self, Card, Kind};
use super::program::{
    AREAS, Action, FIRST_CONTEXTS, LARGE, Placement, Program, SMALL, Step, windows_of,
};
use super::space::{Space, any_offset};
use crate::plugin::plan::{Op, SIGNALS, Spot, bare_signal, flush, get, put};

const SMALL_ROUNDS: usize = 48;
const OPS_PER_ROUND: usize = 100;

/// More than 8 bits can count. The number of windows rises to this, and falls again.
const MOST_WINDOWS: usize = 280;

/// Some plugins have room for only a few dozen.
const MOST_SIGNAL_WINDOWS: usize = 8;

const MOST_SETS: usize = 4;

/// The windows that stay for the whole run: one for signals, and two that have room for any card.
const LASTING: usize = 3;

pub fn generate(seed: u64, ranks: u32) -> Program {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        ranks,
        sets: BTreeMap::from([(0, FIRST_CONTEXTS)]),
        ..Generator::default()
    };
    generator.mix_small_operations();
    generator.fill_every_lane();
    generator.mix_large_operations();
    Program::new(seed, generator.steps)
}

#[derive(Default)]
struct Generator {
    rng: Rng,
    ranks: u32,
    steps: Vec<Step>,
    windows: BTreeMap<usize, Placement>,
    /// The windows that no operation has used yet.
    unused: Vec<usize>,
    /// How many contexts each set has.
    sets: BTreeMap<usize, u32>,
    made: (usize, usize),
    round: Round,
}

#[derive(Default)]
struct Round {
    number: usize,
    space: Space,
    /// The signal words so far: each one's rank, place and first value.
    words: Vec<(u32, Spot, u64)>,
    /// What its operations use, and so has to stay.
    windows: BTreeSet<usize>,
    sets: BTreeSet<usize>,
    last: Option<Op>,
    ops: usize,
}

impl Generator {
    fn mix_small_operations(&mut self) {
        for area in 0..LASTING {
            self.register_whole(area, area == SIGNALS);
        }
        let mut deck = deck::small(&mut self.rng);
        while self.round.number < SMALL_ROUNDS || !deck.is_empty() {
            let from_an_end = self
                .round
                .number
                .min(SMALL_ROUNDS.saturating_sub(self.round.number));
            let wanted =
                (10 + 5 * from_an_end * MOST_WINDOWS / (2 * SMALL_ROUNDS)).min(MOST_WINDOWS);
            while self.windows.len() < wanted {
                self.register_any();
            }
            while self.windows.len() > wanted && self.deregister_any().is_some() {}
            self.change_a_few();
            self.deal(&mut deck);
            if self.rng.bool() {
                self.change_a_few();
            }
            self.end_round();
        }
    }

    fn fill_every_lane(&mut self) {
        // Past 8 and 16, where a table of contexts may end.
        self.create(17);
        self.push(Action::Fill);
        self.end_round();
    }

    /// Each round takes as many of the large cards as fit, among small ones.
    fn mix_large_operations(&mut self) {
        for area in (0..AREAS.len()).filter(|area| AREAS[*area] == LARGE) {
            self.register_whole(area, false);
        }
        let mut deck = deck::large(&mut self.rng);
        while !deck.is_empty() {
            for at in (0..deck.len()).rev() {
                let lane = self.any_lane();
                if self.add(deck[at], lane) {
                    deck.remove(at);
                    // It would win a race with what came before, and so must wait for it.
                    let signal = bare_signal((lane.from, lane.to)).strong();
                    let signal = self.with_own_word(signal.in_set(lane.set).on(lane.context));
                    signal.into_iter().for_each(|op| self.issue(op));
                    let small = Card::any(&mut self.rng);
                    self.add(small, lane);
                }
            }
            self.end_round();
        }
    }

    fn deal(&mut self, deck: &mut Vec<Card>) {
        let mut unplaced = Vec::new();
        while self.round.ops < OPS_PER_ROUND {
            let is_from_deck = self.rng.u8(..4) > 0 && !deck.is_empty();
            let card = deck
                .pop_if(|_| is_from_deck)
                .unwrap_or_else(|| Card::any(&mut self.rng));
            if !self.add_burst(card, deck) && is_from_deck {
                unplaced.push(card);
            }
        }
        deck.append(&mut unplaced);
    }

    /// An empty operation on any lane.
    fn any_lane(&mut self) -> Op {
        let (set, contexts) = self.any_set();
        let pair = (self.rng.u32(..self.ranks), self.rng.u32(..self.ranks));
        put(pair, 0).in_set(set).on(self.rng.u32(..contexts))
    }

    /// Adds `card` and some more on one lane, and says whether there was room for it.
    fn add_burst(&mut self, card: Card, deck: &mut Vec<Card>) -> bool {
        let lane = self.any_lane();
        if !self.add(card, lane) {
            return false;
        }
        // Now and then more than the 64 that a plugin may batch.
        let is_long = self.rng.u8(..40) == 0;
        // A hinted card owes a follower.
        let least = usize::from(card.hinted);
        for left in (0..self.rng.usize(least..=if is_long { 140 } else { 6 })).rev() {
            let mut card = Card::any(&mut self.rng);
            card.hinted = left > 0 && (is_long || card.hinted);
            if is_long {
                card.size = card.size.min(card.size % 200 + 1);
            }
            let fits =
                |top: &mut Card| !is_long && top.hinted == card.hinted && self.add(*top, lane);
            if deck.pop_if(fits).is_none() {
                self.add(card, lane);
            }
        }
        true
    }

    fn add(&mut self, card: Card, lane: Op) -> bool {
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

    fn issue(&mut self, op: Op) {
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
            // The two large windows are the last to be made.
            newest - self.rng.usize(..2)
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
    fn with_own_word(&mut self, op: Op) -> Option<Op> {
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

    fn change_a_few(&mut self) {
        for _ in 0..self.rng.usize(1..6) {
            let Some(mut window) = self.deregister_any() else {
                continue;
            };
            // At the same address, as an allocator would have it, and most often with a new size.
            if self.rng.u8(..4) > 0 {
                window.size = self.any_size(window.start);
            }
            self.register(window);
        }
        if self.rng.u8(..4) == 0 {
            let (set, _) = self.any_set();
            if set != 0 && !self.round.sets.contains(&set) {
                self.sets.remove(&set);
                self.push(Action::Destroy(set));
            }
            if self.sets.len() < MOST_SETS {
                let contexts = self.rng.u32(1..=5);
                self.create(contexts);
            }
        }
    }

    fn create(&mut self, contexts: u32) {
        self.made.1 += 1;
        self.sets.insert(self.made.1, contexts);
        self.push(Action::Create(self.made.1, contexts));
    }

    fn any_set(&mut self) -> (usize, u32) {
        let chosen = self.rng.choice(&self.sets).expect("set 0 stays");
        (*chosen.0, *chosen.1)
    }

    /// Any but the first `skipped`.
    fn any_window(&mut self, skipped: usize) -> Option<usize> {
        self.rng.choice(self.windows.keys().skip(skipped)).copied()
    }

    fn any_size(&mut self, start: usize) -> usize {
        let power = 1 << self.rng.u32(3..=17);
        let size = if self.rng.u8(..4) == 0 {
            power
        } else {
            self.rng.usize(8..=power)
        };
        size.min(SMALL - start)
    }

    fn register_any(&mut self) {
        let with_signals = self.windows.values().filter(|it| it.has_signals).count();
        let has_signals = with_signals < MOST_SIGNAL_WINDOWS && self.rng.u8(..8) == 0;
        let unit = [1, 1, 8, 4096][self.rng.usize(..4)].max(8 * usize::from(has_signals));
        let start = self.rng.usize(..SMALL - 4096) / unit * unit;
        let area = self
            .rng
            .usize(..AREAS.iter().filter(|size| **size == SMALL).count());
        let size = self.any_size(start);
        self.register(Placement {
            area,
            start,
            size,
            has_signals,
        });
    }

    fn register_whole(&mut self, area: usize, has_signals: bool) {
        let start = self.rng.usize(1..500) * if has_signals { 8 } else { 1 };
        let size = AREAS[area] - start - self.rng.usize(..500);
        self.register(Placement {
            area,
            start,
            size,
            has_signals,
        });
    }

    fn register(&mut self, window: Placement) {
        let id = self.made.0;
        self.made.0 += 1;
        self.windows.insert(id, window);
        self.unused.push(id);
        self.push(Action::Register(id, window));
    }

    fn deregister_any(&mut self) -> Option<Placement> {
        let id = self
            .any_window(LASTING)
            .filter(|id| !self.round.windows.contains(id))?;
        self.unused.retain(|other| *other != id);
        self.push(Action::Deregister(id));
        self.windows.remove(&id)
    }

    fn push(&mut self, action: Action) {
        let (number, round) = (self.steps.len(), self.round.number);
        self.steps.push(Step {
            number,
            round,
            action,
        });
    }

    fn end_round(&mut self) {
        let number = self.round.number + 1;
        self.round = Round {
            number,
            ..Round::default()
        };
    }
}
