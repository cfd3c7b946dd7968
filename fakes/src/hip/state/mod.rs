//! What the fake runtime knows, behind its one lock. Queued work is kept apart, in `order`.

mod captures;
mod devices;
mod handles;
mod mappings;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use ginproof_seams::hip::{Pool, Stream};

pub(super) use captures::Capture;
pub(super) use devices::Charge;
pub use devices::Device;
pub(super) use mappings::{Mapping, access_key};

use super::events::EventState;
use super::graphs::Nodes;
use super::names::IPC;
use super::stand_ins::Reached;
use super::user_objects::Counted;
use super::{Event, Executable, Graph, GraphExec, Place, PoolState, StreamInfo, UserObject};
use crate::Kind;
use crate::storage::{Arena, Physical};

#[derive(Default)]
pub(super) struct State {
    pub devices: devices::Devices,
    /// Each device that has enabled access to a peer, with that peer.
    pub peers: BTreeSet<(i32, i32)>,
    pub streams: HashMap<Stream, StreamInfo>,
    pub events: BTreeMap<Event, EventState>,
    pub captures: captures::Captures,
    pub graphs: BTreeMap<Graph, Nodes>,
    pub executables: BTreeMap<GraphExec, Executable>,
    pub user_objects: BTreeMap<UserObject, Counted>,
    pub blocks: BTreeMap<u64, Block>,
    pub pools: HashMap<Pool, PoolState>,
    pub default_pools: BTreeMap<i32, Pool>,
    pub current_pools: BTreeMap<i32, Pool>,
    pub handles: handles::Handles,
    pub mappings: mappings::Mappings,
    pub arena: Arena,
    pub empty_launches: usize,
    pub reached: Reached,
    /// By their starts.
    pub graph_blocks: BTreeMap<u64, super::graph_memory::GraphUse>,
}

pub(super) struct Block {
    pub kind: Kind,
    pub place: Place,
    pub device: i32,
    pub bytes: usize,
    pub flags: u32,
    /// `None` for pinned memory, and for the program's own.
    pub physical: Option<Arc<Physical>>,
    pub pool: Option<Pool>,
    pub charges: Vec<Charge>,
}

impl Block {
    pub fn new(kind: Kind, place: Place, device: i32, bytes: usize) -> Self {
        Self {
            kind,
            place,
            device,
            bytes,
            flags: 0,
            physical: None,
            pool: None,
            charges: Vec::new(),
        }
    }
}

impl State {
    pub fn block_holding(&self, address: u64) -> Option<(u64, &Block)> {
        let (&start, block) = self.blocks.range(..=address).next_back()?;
        (address - start < block.bytes as u64).then_some((start, block))
    }

    /// Where these bytes lie in memory that may have other addresses too: its identity in the
    /// upper half, and the offset in the lower.
    pub fn physical_places(&self, start: u64, bytes: usize) -> impl Iterator<Item = Range<u128>> {
        let mapped = self.mappings.overlapping(start, bytes);
        let mapped = mapped.map(|(at, it)| (at, it.bytes, self.handles.physical(it.handle)));
        let opened = self.block_holding(start).filter(|(_, it)| it.kind == IPC);
        let opened = opened.and_then(|(at, it)| Some((at, it.bytes, it.physical.clone()?)));
        mapped.chain(opened).map(move |(at, size, physical)| {
            let base = u128::from(physical.identity()) << 64;
            let end = (start + bytes as u64 - at).min(size as u64);
            base + u128::from(start.saturating_sub(at))..base + u128::from(end)
        })
    }
}
