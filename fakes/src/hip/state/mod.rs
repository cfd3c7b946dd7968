//! What the fake runtime knows, behind its one lock.

mod devices;
mod handles;
mod mappings;
mod streams;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use ginproof_seams::hip::{Pool, PoolProperties};

pub(super) use devices::Charge;
pub use devices::Device;
pub(super) use mappings::{Mapping, access_key};
pub(super) use streams::Queue;

use crate::Kind;
use crate::storage::Arena;

#[derive(Default)]
pub(super) struct State {
    pub devices: devices::Devices,
    pub streams: streams::Streams,
    pub blocks: BTreeMap<u64, Block>,
    /// With the bytes that each has handed out.
    pub pools: HashMap<Pool, (PoolProperties, Arc<AtomicUsize>)>,
    pub handles: handles::Handles,
    pub mappings: mappings::Mappings,
    pub arena: Arena,
}

pub(super) struct Block {
    pub kind: Kind,
    pub bytes: usize,
    pub device: i32,
    pub charges: Vec<Charge>,
}
