//! A set of contexts: a queue for each context and peer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use ginproof_seams::verbs::Target;
use parking_lot::{Mutex, MutexGuard};

use super::error::Error;
use super::queue::Queue;

pub struct Set {
    pub rank: u32,
    /// By context and peer.
    pub queues: BTreeMap<(u32, u32), Arc<Mutex<Queue>>>,
    pub sink: Target,
    pub max_message: u32,
    /// The handle of the window that a get last wrote to.
    pub last_written: AtomicU64,
}

impl Set {
    pub fn queue(&self, context: u32, peer: u32) -> Result<MutexGuard<'_, Queue>, Error> {
        let queue = self.queues.get(&(context, peer));
        Ok(queue.ok_or(Error::NoLane { context, peer })?.lock())
    }
}
