//! Blocks that a graph allocates or frees. Each keeps its address from one launch to the next.

use std::sync::{Arc, Weak};

use super::FakeHip;
use super::names::DEVICE;
use super::order::{Touch, Verb, Work};
use super::state::State;
use crate::{Finding, FindingKind};

/// The start of a graph's block. The memory lasts while a node has this, or it is allocated.
#[derive(Clone)]
pub struct GraphBlock(Arc<u64>);

/// What a block knows of the graphs that it belongs to.
pub(super) struct GraphUse {
    nodes: Weak<u64>,
    is_allocated: bool,
}

impl State {
    /// Makes the block at `start` a graph's, if it is not one yet.
    pub(super) fn graph_block(&mut self, start: u64, is_allocated: bool) -> GraphBlock {
        let before = self.graph_blocks.get(&start);
        let is_allocated = before.map_or(is_allocated, |it| it.is_allocated);
        let shared = before.and_then(|it| it.nodes.upgrade());
        let shared = shared.unwrap_or_else(|| Arc::new(start));
        let nodes = Arc::downgrade(&shared);
        let new = GraphUse {
            nodes,
            is_allocated,
        };
        self.graph_blocks.insert(start, new);
        GraphBlock(shared)
    }
}

impl GraphBlock {
    pub(super) fn start(&self) -> u64 {
        *self.0
    }
}

impl FakeHip {
    /// The work that allocates or frees the pool's block at `start`.
    pub(super) fn pool_work(&self, state: &State, start: u64, verb: Verb) -> Work {
        let block = state.blocks.get(&start);
        let touch = block.map(|it| Touch::of(start, it.bytes, verb));
        Work::inline(|| ()).touching(Vec::from_iter(touch))
    }

    /// Notes that the block at `start` is allocated or freed, and says whether it is a graph's.
    pub(super) fn set_allocated(&self, state: &mut State, start: u64, is_allocated: bool) -> bool {
        let Some(block) = state.graph_blocks.get_mut(&start) else {
            return false;
        };
        let (id, ledger) = (DEVICE.id(start), self.ledger());
        if !std::mem::replace(&mut block.is_allocated, is_allocated) && !is_allocated {
            ledger.report(Finding::new(FindingKind::DoubleFree, ledger.name(id)));
        }
        ledger.set_excused(id, !is_allocated);
        true
    }

    /// Reports each use of a graph's block while it is not allocated.
    pub(super) fn require_allocated(&self, state: &State, touches: &[Touch]) {
        for &Touch { address, .. } in touches {
            let nearest = state.graph_blocks.range(..=address).next_back();
            if let Some((&start, block)) = nearest
                && !block.is_allocated
                && (state.blocks.get(&start)).is_some_and(|it| address - start < it.bytes as u64)
            {
                let name = self.ledger().name(DEVICE.id(start));
                (self.ledger()).report(Finding::new(FindingKind::UseAfterFree, name));
            }
        }
    }

    /// Gives back the blocks that are free, and that no graph can allocate again.
    pub(super) fn collect_graph_blocks(&self, state: &mut State) {
        let is_over = |_: &u64, it: &mut GraphUse| !it.is_allocated && it.nodes.strong_count() == 0;
        for (start, _) in Vec::from_iter(state.graph_blocks.extract_if(.., is_over)) {
            _ = self.take_block(state, DEVICE, start);
        }
    }
}
