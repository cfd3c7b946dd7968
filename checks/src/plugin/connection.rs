//! One rank's connection to the others.

use ginproof_seams::rma::{
    Coll, ContextConfig, ContextSet, Lane, Listener, Mr, MrFlags, Peers, Rma, UNSET_TRAFFIC_CLASS,
};

use super::buffer::Buffer;
use super::error::Result;
use crate::rma::TrackedPlugin;

/// A connection, with one set of contexts.
#[derive(Clone, Copy)]
pub struct Connection<'a> {
    pub plugin: &'a TrackedPlugin,
    pub listener: Option<Listener>,
    pub coll: Coll,
    pub set: ContextSet,
}

impl<'a> Connection<'a> {
    pub fn new(
        plugin: &'a TrackedPlugin,
        listener: Option<Listener>,
        coll: Coll,
        contexts: u32,
        peers: Peers,
    ) -> Result<Self> {
        let config = ContextConfig::new(contexts, UNSET_TRAFFIC_CLASS, peers);
        let set = plugin.create_context(coll, config)?;
        Ok(Self {
            plugin,
            listener,
            coll,
            set,
        })
    }

    /// The same connection, with a new set in place of this one's.
    pub fn with_another_set(self, contexts: u32) -> Result<Self> {
        Self::new(self.plugin, None, self.coll, contexts, Peers::Stride(1))
    }

    pub fn lane(self, peer: u32) -> Lane {
        Lane {
            set: self.set,
            context: 0,
            peer,
        }
    }

    pub fn progress(self) {
        if self.plugin.optional_calls().progress {
            // As in NCCL's proxy, the result counts for nothing (R28).
            let _ = self.plugin.progress(self.set);
        }
    }

    pub fn has_failed(self) -> Result<bool> {
        Ok(self.plugin.optional_calls().last_error && self.plugin.last_error(self.set)?)
    }

    pub fn register(self, buffer: &Buffer) -> Result<Mr> {
        Ok((self.plugin).register(self.coll, buffer.region(), MrFlags::NONE)?)
    }

    pub fn deregister(self, mr: Mr) -> Result {
        Ok(self.plugin.deregister(self.coll, mr)?)
    }

    pub fn close(self) -> Result {
        self.plugin.destroy_context(self.set)?;
        self.close_coll()
    }

    pub fn close_coll(self) -> Result {
        self.plugin.close_coll(self.coll)?;
        let closed = self.listener.map(|it| self.plugin.close_listener(it));
        Ok(closed.unwrap_or(Ok(()))?)
    }
}
