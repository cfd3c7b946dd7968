//! What the plugin's handles stand for.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;

use ginproof_seams::rma::{Coll, ContextSet, Mr, Request};
use ginproof_seams::{Owner, Status};
use parking_lot::Mutex;

use super::connection::Connection;
use super::error::Error;
use super::queue::{Queue, Ticket};
use super::rendezvous::Listener;
use super::set::Set;
use super::window::Window;

/// A set, and the owners of its queue pairs and memory.
type OwnedSet = (Set, Vec<Owner>);

pub struct Tables<I> {
    /// Each with the number of its port.
    pub listeners: BTreeMap<u64, (Arc<Listener>, u32)>,
    pub connections: BTreeMap<u64, ConnectionEntry<I>>,
    /// The connection of each set.
    pub set_connections: BTreeMap<u64, Coll>,
}

/// The fields are in the order in which they have to be dropped.
pub struct ConnectionEntry<I> {
    sets: BTreeMap<u64, OwnedSet>,
    pub windows: BTreeMap<u64, (Window, Option<Owner>)>,
    /// Those of every set, by the number of their queue pair.
    queues: BTreeMap<u32, Arc<Mutex<Queue>>>,
    pub shared: Arc<Connection<I>>,
    owner: Owner,
}

impl<I> Tables<I> {
    pub const EMPTY: Self = Self {
        listeners: BTreeMap::new(),
        connections: BTreeMap::new(),
        set_connections: BTreeMap::new(),
    };

    pub fn connection(&self, coll: Coll) -> Result<&ConnectionEntry<I>, Error> {
        (self.connections.get(&coll.0)).ok_or(Error::Unknown("connection"))
    }

    pub fn connection_mut(&mut self, coll: Coll) -> Result<&mut ConnectionEntry<I>, Error> {
        (self.connections.get_mut(&coll.0)).ok_or(Error::Unknown("connection"))
    }

    pub fn set(&self, set: ContextSet) -> Result<(&ConnectionEntry<I>, &Set), Error> {
        let coll = self.set_connections.get(&set.0);
        let coll = coll.ok_or(Error::Unknown("context"))?;
        let connection = self.connection(*coll)?;
        Ok((connection, &connection.sets[&set.0].0))
    }

    pub fn add_set(&mut self, coll: Coll, handle: u64, set: OwnedSet) -> Result<(), Error> {
        let connection = self.connection_mut(coll)?;
        let numbered = |queue: &Arc<Mutex<Queue>>| (queue.lock().qp.number, Arc::clone(queue));
        let queues = set.0.queues.values().map(numbered);
        connection.queues.extend(queues);
        connection.sets.insert(handle, set);
        self.set_connections.insert(handle, coll);
        Ok(())
    }

    /// Returns the owners, so that the slow part happens outside the lock.
    pub fn remove_set(&mut self, set: ContextSet) -> Result<Vec<Owner>, Error> {
        let coll = self.set_connections.remove(&set.0);
        let coll = coll.ok_or(Error::Unknown("context"))?;
        let connection = self.connection_mut(coll)?;
        let (set, owners) = connection.sets.remove(&set.0).unzip();
        for queue in set.iter().flat_map(|set| set.queues.values()) {
            connection.queues.remove(&queue.lock().qp.number);
        }
        Ok(owners.unwrap_or_default())
    }

    /// The same for a connection, with whatever is left on it (R30).
    pub fn remove_connection(&mut self, coll: Coll) -> Result<Vec<Owner>, Error> {
        let connection = self.connections.remove(&coll.0);
        let connection = connection.ok_or(Error::Unknown("connection"))?;
        self.set_connections.retain(|_, of| *of != coll);
        let sets = connection.sets.into_values().flat_map(|(_, owners)| owners);
        let windows = connection.windows.into_values();
        let windows = windows.flat_map(|(_, owner)| owner);
        Ok(sets.chain(windows).chain([connection.owner]).collect())
    }
}

impl<I> ConnectionEntry<I> {
    pub fn new(connection: Connection<I>, owner: Owner) -> Self {
        Self {
            sets: BTreeMap::new(),
            windows: BTreeMap::new(),
            queues: BTreeMap::new(),
            shared: Arc::new(connection),
            owner,
        }
    }

    pub fn window(&self, mr: Mr) -> Result<&Window, Error> {
        let found = self.windows.get(&mr.0).map(|(window, _)| window);
        found.ok_or(Error::Unknown("registration"))
    }

    /// The queue that `request` is on, and where in it the request ends.
    pub fn find(&self, request: Request) -> Result<(&Mutex<Queue>, u32), Error> {
        let packed = request.0.get() - 1;
        let queue = self.queues.get(&((packed >> 32) as u32));
        Ok((queue.ok_or(Error::Unknown("request"))?, packed as u32))
    }
}

/// A request is its ticket, so it takes no memory. A queue pair's number has 24 bits.
impl From<Ticket> for Request {
    fn from(Ticket { queue, end }: Ticket) -> Self {
        let (high, low) = (u64::from(queue) << 32, u64::from(end));
        let packed = high | low; // ginproof: skip the bits are disjoint
        Self(NonZeroU64::MIN.saturating_add(packed))
    }
}

/// Releases all that it can, and reports the first failure.
pub fn release(owners: impl IntoIterator<Item = Owner>) -> Result<(), Status> {
    let outcome = owners
        .into_iter()
        .map(Owner::close)
        .fold(Ok(()), Result::and);
    outcome.map_err(|failed| failed.status)
}
