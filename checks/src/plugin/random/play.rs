//! One rank's part in a random run.

use std::collections::BTreeMap;

use fastrand::Rng;
use ginproof_seams::rma::{MrFlags, Rma, SignalOp};

use super::program::{AREAS, Action, FIRST_CONTEXTS, Placement, Program, Step};
use crate::plugin::buffer::Buffer;
use crate::plugin::connection::Connection;
use crate::plugin::error::Result;
use crate::plugin::exchange::{Exchange, Resources, Testing};
use crate::plugin::plan::{Op, get, put};
use crate::plugin::rank::Rank;

/// The most requests, of all ranks together, that fill the lanes.
const MOST_REQUESTS: usize = 1 << 17;

/// Reports the number of each round as it starts.
pub fn play(rank: &Rank, program: &Program) -> Result {
    let conn = rank.connect(FIRST_CONTEXTS)?;
    let mut player = Player {
        rank,
        conn,
        resources: Resources::default(),
        contexts: BTreeMap::from([(0, FIRST_CONTEXTS)]),
        areas: BTreeMap::new(),
    };
    player.resources.sets.insert(0, conn.set);
    for round in program.steps.chunk_by(|a, b| a.round == b.round) {
        rank.worker.report(&round[0].round);
        player.play_round(round)?;
    }
    let Resources { sets, windows, .. } = player.resources;
    windows
        .values()
        .try_for_each(|window| conn.deregister(window.mr))?;
    sets.values()
        .try_for_each(|set| conn.plugin.destroy_context(*set))?;
    conn.close_coll()
}

struct Player<'a> {
    rank: &'a Rank<'a>,
    conn: Connection<'a>,
    resources: Resources,
    /// How many contexts each set has.
    contexts: BTreeMap<usize, u32>,
    areas: BTreeMap<usize, Buffer>,
}

impl Player<'_> {
    fn play_round(&mut self, steps: &[Step]) -> Result {
        let op_of = |step: &Step| match step.action {
            Action::Issue(op) => Some(op),
            _ => None,
        };
        let first_op = steps.iter().position(|step| op_of(step).is_some());
        let (before, rest) = steps.split_at(first_op.unwrap_or(steps.len()));
        before.iter().try_for_each(|step| self.take(step.action))?;
        let Some(&Step { round, .. }) = rest.first() else {
            return Ok(());
        };

        let can_flush = self.conn.plugin.optional_calls().flush;
        let ops = rest
            .iter()
            .filter_map(op_of)
            .filter(|op| can_flush || !op.is_flush());
        let mut plan = self.rank.plan([]).with_placed(ops);
        plan.depth = self.rank.full_depth()?;
        let mut exchange = Exchange::new(self.rank, self.conn, self.resources.clone(), plan)?;
        exchange.must_accept = true;
        if round % 2 == 1 {
            exchange.testing = Testing::AllNewestFirst;
        }
        exchange.issue()?;
        rest.iter().try_for_each(|step| self.take(step.action))?;
        exchange.resources.sets = self.resources.sets.clone();
        self.rank.finish(&mut exchange)
    }

    fn take(&mut self, action: Action) -> Result {
        let (conn, Resources { sets, windows, .. }) = (self.conn, &mut self.resources);
        match action {
            Action::Register(id, placement) => self.register(id, placement)?,
            Action::Deregister(id) => {
                conn.deregister(windows.remove(&id).expect("it was made").mr)?
            }
            Action::Create(id, contexts) => {
                sets.insert(id, conn.with_another_set(contexts)?.set);
                self.contexts.insert(id, contexts);
            }
            Action::Destroy(id) => {
                conn.plugin
                    .destroy_context(sets.remove(&id).expect("it was made"))?;
                self.contexts.remove(&id);
            }
            Action::Fill => self.fill_every_lane()?,
            Action::Issue(_) => {}
        }
        Ok(())
    }

    fn register(&mut self, id: usize, placement: Placement) -> Result {
        let Placement {
            area,
            start,
            size,
            has_signals,
        } = placement;
        if !self.areas.contains_key(&area) {
            // So ranks differ in how a window lies to a page or a cache line (R6).
            let shift = 24 * (self.rank.me as usize % 3);
            let buffer = self.rank.buffer(shift + AREAS[area])?.numbered(area);
            let buffer = buffer.moved_by(shift);
            self.resources.areas.push(buffer.with_guards());
            self.areas.insert(area, buffer);
        }
        let (buffer, name) = (self.areas[&area].part(start, size), format!("window {id}"));
        let flags = MrFlags::NONE.force_strong_order(has_signals);
        let window = self.rank.register(self.conn, &name, buffer, flags)?;
        self.resources.windows.insert(id, window);
        Ok(())
    }

    fn fill_every_lane(&self) -> Result {
        let (rank, ranks) = (self.rank, self.rank.ranks);
        let contexts = self.contexts.iter();
        let contexts =
            Vec::from_iter(contexts.flat_map(|(&set, &count)| (0..count).map(move |it| (set, it))));
        let pairs =
            Vec::from_iter((0..ranks).flat_map(|from| (0..ranks).map(move |to| (from, to))));
        let fair_share = (MOST_REQUESTS / (contexts.len() * pairs.len())).max(1);
        let depth = rank.full_depth()?.min(fair_share);

        let mut rng = Rng::with_seed(0);
        let mut plan = rank.plan([]);
        for (word, &(set, context)) in contexts
            .iter()
            .enumerate()
            .cycle()
            .take(depth * contexts.len())
        {
            let op = |&pair| any_small_op(&mut rng, pair, word).in_set(set).on(context);
            plan = plan.with(pairs.iter().map(op));
        }
        plan.depth = depth;
        // As the proxy registers its own signals.
        plan.signal_flags.signal_never_reset = true;
        let mut resources = Resources::register(rank, self.conn, &plan, &plan.allocate(rank)?)?;
        resources.sets = self.resources.sets.clone();
        let mut exchange = Exchange::new(rank, self.conn, resources, plan)?;
        exchange.issue()?;
        rank.worker.barrier();
        rank.finish(&mut exchange)?;
        exchange.deregister()
    }
}

fn any_small_op(rng: &mut Rng, pair: (u32, u32), word: usize) -> Op {
    let size = rng.usize(1..=40);
    match rng.u8(..8) {
        0 => get(pair, size),
        1 => put(pair, size)
            .by(SignalOp::Add, rng.u64(..1000))
            .at_word(word),
        _ => put(pair, size),
    }
}
