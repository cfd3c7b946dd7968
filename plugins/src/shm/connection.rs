//! One rank's links to all the others, and the memory that they serve.

use std::collections::HashMap;
use std::sync::Arc;

use ginproof_seams::Region;
use ginproof_seams::hip::Hip;
use ginproof_seams::rma::{AbortFlag, Address, ContextSet, Lane, Mr, Peers, Request};
use parking_lot::Mutex;

use super::chaos::Chaos;
use super::error::Error;
use super::link::Link;
use super::memory::Memory;
use super::mesh::{Door, Wire};
use super::operation::Operation;

/// What a rank tells the others in place of a size.
const REFUSED: u64 = u64::MAX;

pub struct Connection {
    rank: u32,
    abort: AbortFlag,
    wires: Vec<Arc<Wire>>,
    /// Ranks register in the same order (R7), so this count names a window on them all.
    /// Its lock is held while we wait for them, and so progress never takes it (R29).
    registrations: Mutex<u64>,
    traffic: Mutex<Traffic>,
}

struct Traffic {
    memory: Memory,
    links: Vec<Link>,
    requests: HashMap<Request, Lane>,
}

impl Traffic {
    fn each_link(&mut self, action: fn(&mut Link, &Memory)) {
        self.links
            .iter_mut()
            .for_each(|link| action(link, &self.memory));
    }
}

impl Connection {
    pub fn open(
        door: &Door,
        addresses: &[Address],
        rank: u32,
        abort: AbortFlag,
        seed: Option<u64>,
    ) -> Result<Self, Error> {
        let (mut wires, mut links) = (Vec::new(), Vec::new());
        for (wire, outbound, inbound) in door.connect(addresses, rank, abort.as_ref())? {
            let (chaos, wire) = (Chaos::seeded(seed, wire.peer), Arc::new(wire));
            links.push(Link::over(Arc::clone(&wire), outbound, inbound, chaos));
            wires.push(wire);
        }
        let (memory, requests) = Default::default();
        Ok(Self {
            rank,
            abort,
            wires,
            registrations: Mutex::new(0),
            traffic: Mutex::new(Traffic {
                memory,
                links,
                requests,
            }),
        })
    }

    /// Every rank is reachable anyway, so all there is to do is to refuse nonsense (R9).
    pub fn check_peers(&self, peers: &Peers) -> Result<(), Error> {
        let ranks = self.wires.len() as u32;
        match *peers {
            Peers::Stride(stride @ 1..) if ranks.is_multiple_of(stride as u32) => Ok(()),
            Peers::Stride(stride) => Err(Error::Stride { stride, ranks }),
            Peers::List(ref list) if list.iter().all(|peer| (0..ranks as i32).contains(peer)) => {
                Ok(())
            }
            Peers::List(_) => Err(Error::Unknown("rank")),
        }
    }

    /// Succeeds on every rank or on none.
    pub fn register(&self, region: Region, gpu: Option<&Arc<dyn Hip>>) -> Result<Mr, Error> {
        let mut registrations = self.registrations.lock();
        *registrations += 1;
        let mr = Mr(*registrations);
        let added = self.traffic.lock().memory.add(mr, region, gpu);
        let sizes = self.share(added.as_ref().map_or(REFUSED, |()| region.size() as u64));
        let memory = &mut self.traffic.lock().memory;
        added?;
        match sizes {
            Ok(sizes) => memory.set_sizes(mr, sizes),
            Err(error) => return memory.remove(mr).and(Err(error)),
        }
        Ok(mr)
    }

    /// Tells every rank our `size`, and hears theirs.
    fn share(&self, size: u64) -> Result<Vec<u64>, Error> {
        self.wires.iter().for_each(|wire| wire.tell(size));
        let sizes = self.wires.iter().map(|wire| wire.hear(self.abort.as_ref()));
        let sizes: Vec<u64> = sizes.collect::<Result<_, _>>()?;
        match sizes.iter().position(|size| *size == REFUSED) {
            Some(peer) => Err(Error::Refused(peer as u32)),
            None => Ok(sizes),
        }
    }

    pub fn deregister(&self, mr: Mr) -> Result<(), Error> {
        let mut traffic = self.traffic.lock();
        // Under chaos, what a sender has seen done may still be in a ring.
        traffic.each_link(Link::settle);
        traffic.memory.remove(mr)
    }

    pub fn issue(&self, operation: Operation) -> Result<Request, Error> {
        let Traffic {
            memory,
            links,
            requests,
        } = &mut *self.traffic.lock();
        let Operation { request, lane, .. } = operation;
        let link = links
            .get_mut(lane.peer as usize)
            .ok_or(Error::Unknown("rank"))?;
        operation.check(memory, self.rank)?;
        link.issue(operation, memory)?;
        requests.insert(request, lane);
        Ok(request)
    }

    pub fn test(&self, request: Request) -> Result<bool, Error> {
        let Traffic {
            memory,
            links,
            requests,
        } = &mut *self.traffic.lock();
        let lane = requests.get(&request).ok_or(Error::Unknown("request"))?;
        let done = links[lane.peer as usize].test(request, memory)?;
        if done {
            requests.remove(&request);
        }
        Ok(done)
    }

    pub fn progress(&self) {
        self.traffic.lock().each_link(Link::pump);
    }

    /// Releases what is held, takes in what has arrived, and reports any failure.
    pub fn settle(&self) -> Result<(), Error> {
        let mut traffic = self.traffic.lock();
        traffic.each_link(Link::settle);
        traffic
            .links
            .iter()
            .find_map(Link::failure)
            .cloned()
            .map_or(Ok(()), Err)
    }

    pub fn cancel(&self, set: ContextSet) {
        let Traffic {
            links, requests, ..
        } = &mut *self.traffic.lock();
        for (request, lane) in requests.extract_if(|_, lane| lane.set == set) {
            links[lane.peer as usize].cancel(request);
        }
    }

    /// Lets the peers tell our leaving from a crash. It waits for none of them (R30).
    pub fn say_farewell(&self) {
        self.traffic
            .lock()
            .links
            .iter()
            .for_each(Link::say_farewell);
    }
}
