//! Making a random run from a seed. It depends on nothing else but the number of ranks.

mod changes;
mod deck;
mod operations;
mod space;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use self::deck::Card;
use self::space::Space;
use super::program::{AREAS, Action, FIRST_CONTEXTS, LARGE, Placement, Program, Step};
use crate::plugin::plan::{Op, SIGNALS, Spot, bare_signal, put};

const SMALL_ROUNDS: usize = 48;
const OPS_PER_ROUND: usize = 100;

/// More than 8 bits can count. The number of windows rises to this, and falls again.
const MOST_WINDOWS: usize = 280;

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
    /// The windows for large cards.
    large: Vec<usize>,
    /// How many contexts each set has.
    sets: BTreeMap<usize, u32>,
    /// How many windows there have been, and how many sets after the first.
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

    /// Each round takes as many of the large cards as fit. They are long in flight, so this is
    /// where windows and sets best come and go meanwhile.
    fn mix_large_operations(&mut self) {
        for area in (0..AREAS.len()).filter(|area| AREAS[*area] == LARGE) {
            let window = self.register_whole(area, false);
            self.large.push(window);
        }
        let mut deck = deck::large(&mut self.rng);
        while !deck.is_empty() {
            for at in (0..deck.len()).rev() {
                let lane = self.any_lane_to_a_peer();
                if self.add_large(deck[at], lane) {
                    deck.remove(at);
                }
            }
            for _ in 0..3 {
                let (card, lane) = (Card::any_large(&mut self.rng), self.any_lane());
                self.add_large(
                    card,
                    Op {
                        to: lane.from,
                        ..lane
                    },
                );
            }
            let spare = self.create(1);
            self.change_a_few();
            self.destroy(spare);
            self.end_round();
        }
    }

    fn add_large(&mut self, card: Card, lane: Op) -> bool {
        if !self.add(card, lane) {
            return false;
        }
        // It would win a race with what came before, and so must wait for it.
        let signal = bare_signal((lane.from, lane.to)).strong();
        let signal = self.with_own_word(signal.in_set(lane.set).on(lane.context));
        signal.into_iter().for_each(|op| self.issue(op));
        let small = Card::any(&mut self.rng);
        self.add(small, lane);
        true
    }

    fn deal(&mut self, deck: &mut Vec<Card>) {
        let mut unplaced = Vec::new();
        while self.round.ops < OPS_PER_ROUND {
            let lane = self.any_lane();
            let mut none = Vec::new();
            let deck = if self.is_to_a_peer(lane) {
                &mut *deck
            } else {
                &mut none
            };
            match deck.pop() {
                Some(card) if !self.add_burst(card, lane, deck) => unplaced.push(card),
                Some(_) => {}
                None => {
                    let card = Card::any(&mut self.rng);
                    self.add_burst(card, lane, deck);
                }
            }
        }
        deck.append(&mut unplaced);
    }

    /// The deck is for such lanes, since a plugin may have a short cut from a rank to itself.
    fn is_to_a_peer(&self, lane: Op) -> bool {
        lane.from != lane.to || self.ranks == 1
    }

    fn any_lane_to_a_peer(&mut self) -> Op {
        loop {
            let lane = self.any_lane();
            if self.is_to_a_peer(lane) {
                return lane;
            }
        }
    }

    /// An empty operation on any lane.
    fn any_lane(&mut self) -> Op {
        let (set, contexts) = self.any_set();
        let pair = (self.rng.u32(..self.ranks), self.rng.u32(..self.ranks));
        put(pair, 0).in_set(set).on(self.rng.u32(..contexts))
    }

    /// Adds `card` and some more on one lane, and says whether there was room for it.
    fn add_burst(&mut self, card: Card, lane: Op, deck: &mut Vec<Card>) -> bool {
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
