//! One rank's channels to all the others, and the memory that they serve.

use std::collections::HashMap;
use std::sync::Arc;

use ginproof_seams::Region;
use ginproof_seams::hip::Hip;
use ginproof_seams::rma::{AbortFlag, Address, ContextSet, Lane, Mr, Peers, Request};
use parking_lot::Mutex;

use super::channel::Channel;
use super::chaos::Chaos;
use super::error::Error;
use super::memory::Memory;
use super::operation::Operation;
use super::rendezvous::{Listener, PeerSockets};

/// What a rank sends in place of a size if its registration failed.
const REFUSED: u64 = u64::MAX;

pub struct Connection {
    rank: u32,
    abort: AbortFlag,
    sockets: Vec<Arc<PeerSockets>>,
    /// Ranks register in the same order (R7), so this count names a window on them all.
    /// Its lock is held while we wait for them, and so progress never takes it (R29).
    registrations: Mutex<u64>,
    traffic: Mutex<Traffic>,
}

struct Traffic {
    memory: Memory,
    channels: Vec<Channel>,
    requests: HashMap<Request, Lane>,
}

impl Traffic {
    fn each_channel(&mut self, action: fn(&mut Channel, &Memory)) {
        self.channels
            .iter_mut()
            .for_each(|channel| action(channel, &self.memory));
    }
}

impl Connection {
    pub fn open(
        listener: &Listener,
        addresses: &[Address],
        rank: u32,
        abort: AbortFlag,
        seed: Option<u64>,
    ) -> Result<Self, Error> {
        let (mut sockets, mut channels) = (Vec::new(), Vec::new());
        for (pair, outbound, inbound) in listener.connect(addresses, rank, abort.as_ref())? {
            let (chaos, pair) = (Chaos::seeded(seed, pair.peer), Arc::new(pair));
            channels.push(Channel::new(Arc::clone(&pair), outbound, inbound, chaos));
            sockets.push(pair);
        }
        let (memory, requests) = Default::default();
        Ok(Self {
            rank,
            abort,
            sockets,
            registrations: Mutex::new(0),
            traffic: Mutex::new(Traffic {
                memory,
                channels,
                requests,
            }),
        })
    }

    /// Every rank is reachable anyway, so this only refuses invalid peers (R9).
    pub fn check_peers(&self, peers: &Peers) -> Result<(), Error> {
        let ranks = self.sockets.len() as u32;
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
        let sizes = self.all_gather(added.as_ref().map_or(REFUSED, |()| region.size() as u64));
        let memory = &mut self.traffic.lock().memory;
        added?;
        match sizes {
            Ok(sizes) => memory.set_sizes(mr, sizes),
            Err(error) => return memory.remove(mr).and(Err(error)),
        }
        Ok(mr)
    }

    /// Sends our `size` to every rank, and receives theirs.
    fn all_gather(&self, size: u64) -> Result<Vec<u64>, Error> {
        self.sockets.iter().for_each(|peer| peer.send(size));
        let abort = self.abort.as_ref();
        let sizes = self.sockets.iter().map(|peer| peer.receive(abort));
        let sizes: Vec<u64> = sizes.collect::<Result<_, _>>()?;
        match sizes.iter().position(|size| *size == REFUSED) {
            Some(peer) => Err(Error::Refused(peer as u32)),
            None => Ok(sizes),
        }
    }

    pub fn deregister(&self, mr: Mr) -> Result<(), Error> {
        let mut traffic = self.traffic.lock();
        // Under chaos, what a sender has seen done may still be in a ring.
        traffic.each_channel(Channel::drain);
        traffic.memory.remove(mr)
    }

    pub fn issue(&self, operation: Operation) -> Result<Request, Error> {
        let traffic = &mut *self.traffic.lock();
        let Operation { request, lane, .. } = operation;
        let channel = traffic.channels.get_mut(lane.peer as usize);
        let channel = channel.ok_or(Error::Unknown("rank"))?;
        operation.check(&traffic.memory, self.rank)?;
        channel.issue(operation, &traffic.memory)?;
        traffic.requests.insert(request, lane);
        Ok(request)
    }

    pub fn test(&self, request: Request) -> Result<bool, Error> {
        let traffic = &mut *self.traffic.lock();
        let lane = traffic.requests.get(&request);
        let peer = lane.ok_or(Error::Unknown("request"))?.peer as usize;
        let done = traffic.channels[peer].test(request, &traffic.memory)?;
        if done {
            traffic.requests.remove(&request);
        }
        Ok(done)
    }

    pub fn progress(&self) {
        self.traffic.lock().each_channel(Channel::progress);
    }

    /// Posts hinted operations, serves what has arrived, and reports any failure.
    pub fn drain(&self) -> Result<(), Error> {
        let mut traffic = self.traffic.lock();
        traffic.each_channel(Channel::drain);
        let failure = traffic.channels.iter().find_map(Channel::failure);
        failure.cloned().map_or(Ok(()), Err)
    }

    pub fn cancel(&self, set: ContextSet) {
        let traffic = &mut *self.traffic.lock();
        for (request, lane) in traffic.requests.extract_if(|_, lane| lane.set == set) {
            traffic.channels[lane.peer as usize].cancel(request);
        }
    }

    /// Lets the peers tell this close from a crash. It waits for none of them (R30).
    pub fn close_gracefully(&self) {
        let traffic = self.traffic.lock();
        traffic.channels.iter().for_each(Channel::close_gracefully);
    }
}
