//! One rank's connection to all the others, and the collective calls on it.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;
use std::sync::Arc;

use ginproof_seams::rma::{ContextConfig, MrFlags, Peers};
use ginproof_seams::verbs::{
    Access, Cq, Ibv, LinkLayer, MemoryRegion, Path, Qp, Route, Transition,
};
use ginproof_seams::{Owner, Region};
use parking_lot::Mutex;

use super::error::Error;
use super::mesh::{Mesh, Step, Words, padded};
use super::nic::{DmaBuf, Nic};
use super::ports::Port;
use super::queue::Queue;
use super::set::Set;
use super::settings::{MAX_SERVICE_LEVEL, Settings};
use super::window::{Span, Window};

/// Room for the 256 requests of a lane (R24), each a write and an addition.
const DEPTH: u32 = 512;

pub struct Connection<I> {
    nic: Nic<I>,
    port: Port,
    settings: Arc<Settings>,
    rank: u32,
    /// Each rank's port.
    endpoints: Vec<Endpoint>,
    mesh: Mutex<Mesh>,
}

/// What a rank has to know of another's port.
struct Endpoint {
    ethernet: bool,
    lid: u16,
    needs_route: bool,
    gid: Ipv6Addr,
    mtu: u32,
    reads_served: u8,
}

impl Endpoint {
    fn words(port: &Port) -> Words {
        [
            (port.info.link_layer == LinkLayer::Ethernet).into(),
            port.info.lid.into(),
            port.info.needs_route.into(),
            port.gid.address.into(),
            port.info.mtu.into(),
            port.card.max_reads_served.into(),
        ]
    }

    fn from_words([ethernet, lid, needs_route, gid, mtu, reads_served]: Words) -> Self {
        Self {
            ethernet: ethernet != 0,
            lid: lid as u16,
            needs_route: needs_route != 0,
            gid: gid.into(),
            mtu: mtu as u32,
            reads_served: reads_served as u8,
        }
    }
}

/// The queue pairs of one context by their peers, before they are connected.
type Pairs = BTreeMap<u32, (Qp, Cq, Owner)>;

impl<I: Ibv + 'static> Connection<I> {
    pub fn open(
        ibv: &Arc<I>,
        port: &Port,
        settings: &Arc<Settings>,
        mut mesh: Mesh,
    ) -> Result<(Self, Owner), Error> {
        let opened = Nic::open(ibv, &port.device);
        let ((nic, owner), endpoints) =
            mesh.agree(Step::Ports, opened, |_, _| Endpoint::words(port))?;
        let endpoints: Vec<Endpoint> = endpoints.into_iter().map(Endpoint::from_words).collect();
        let ethernet = endpoints[mesh.rank as usize].ethernet;
        if let Some(peer) = endpoints.iter().position(|end| end.ethernet != ethernet) {
            return Err(Error::OtherNetwork(peer as u32));
        }
        let connection = Self {
            nic,
            port: port.clone(),
            settings: Arc::clone(settings),
            rank: mesh.rank,
            endpoints,
            mesh: Mutex::new(mesh),
        };
        Ok((connection, owner))
    }

    pub fn register(
        &self,
        region: Region,
        dmabuf: Option<DmaBuf>,
        flags: MrFlags,
    ) -> Result<(Window, Option<Owner>), Error> {
        let access = Access {
            remote: true,
            relaxed_ordering: self.settings.relaxed_ordering && !flags.force_strong_order,
        };
        // A rank's share of a window may be empty, and devices refuse an empty region.
        let registered = (region.size() != 0).then(|| self.nic.register(region, dmabuf, access));
        let message = |registered: &Option<(MemoryRegion, Owner)>, _| {
            // ginproof: skip the key of an empty share is never used
            let key = registered.as_ref().map_or(0, |(mr, _)| mr.remote_key);
            let (address, size) = (region.address(), region.size());
            padded([address.into(), size as u128, key.into()])
        };
        let (registered, spans) =
            (self.mesh.lock()).agree(Step::Region, registered.transpose(), message)?;
        let (mr, owner) = registered.unzip();
        let span = |[address, size, key, ..]: Words| Span {
            address: address as u64,
            size: size as u64,
            key: key as u32,
        };
        let remote: Vec<Span> = spans.into_iter().map(span).collect();
        let mut local = remote[self.rank as usize];
        if let Some(mr) = mr {
            local.key = mr.local_key;
        }
        Ok((Window { local, remote }, owner))
    }

    /// Gives each context a queue pair to each peer, and one to itself for flushes.
    pub fn create_set(&self, config: &ContextConfig) -> Result<(Set, Vec<Owner>), Error> {
        let mut mesh = self.mesh.lock();
        let peers = self.agree_on_peers(&mut mesh, config)?;
        let (mut queues, mut owners) = (BTreeMap::new(), Vec::new());
        let mut connected = Ok(());
        for context in 0..config.contexts {
            let made = connected.and_then(|()| self.make_pairs(&peers));
            let message = |pairs: &Pairs, peer| {
                // ginproof: skip a rank that gets no queue pair doesn't read the number
                let number = pairs.get(&peer).map_or(0, |(qp, ..)| qp.number);
                padded([number.into()])
            };
            let (pairs, numbers) = mesh.agree(Step::QpNumbers, made, message)?;
            connected = pairs.into_iter().try_for_each(|(peer, (qp, cq, owner))| {
                owners.push(owner);
                let queue = Queue::new(qp, cq, peer, self.depth(), self.settings.batch);
                queues.insert((context, peer), Arc::new(Mutex::new(queue)));
                let [number, ..] = numbers[peer as usize];
                self.connect(qp, peer, number as u32, config.traffic_class)
            });
        }
        // Nobody may send before everybody can receive.
        let ready = connected.and_then(|()| self.nic.sink());
        let ((sink, owner), _) = mesh.agree(Step::Ready, ready, |_, _| Words::default())?;
        owners.push(owner);
        let set = Set {
            rank: self.rank,
            queues,
            sink,
            max_message: self.port.info.max_message,
            last_written: Default::default(),
        };
        Ok((set, owners))
    }

    /// A queue pair has two endpoints, so two ranks get one if either asks for it.
    fn agree_on_peers(&self, mesh: &mut Mesh, config: &ContextConfig) -> Result<Vec<u32>, Error> {
        let contexts = config.contexts.into();
        let message =
            |wanted: &Vec<bool>, peer: u32| padded([contexts, wanted[peer as usize].into()]);
        let (wanted, requests) = mesh.agree(Step::Peers, self.wanted(&config.peers), message)?;
        let mut peers = Vec::new();
        for (peer, [its_contexts, wants_us, ..]) in (0..).zip(requests) {
            if its_contexts != contexts {
                return Err(Error::OutOfStep(peer));
            }
            if wanted[peer as usize] || wants_us != 0 {
                peers.push(peer);
            }
        }
        Ok(peers)
    }

    /// For each rank, whether we need to reach it.
    fn wanted(&self, peers: &Peers) -> Result<Vec<bool>, Error> {
        let (rank, ranks) = (self.rank as i32, self.endpoints.len() as i32);
        let bad = || Error::Peers(ranks as u32);
        let mut wanted = vec![false; self.endpoints.len()];
        let listed = peers.listed(rank, ranks).ok_or_else(bad)?;
        for peer in listed.into_iter().chain([rank]) {
            *wanted.get_mut(peer as usize).ok_or_else(bad)? = true;
        }
        Ok(wanted)
    }

    fn depth(&self) -> u32 {
        let card = &self.port.card;
        DEPTH.min(card.max_work_requests).min(card.max_completions)
    }

    fn make_pairs(&self, peers: &[u32]) -> Result<Pairs, Error> {
        let make = |peer: &u32| Ok((*peer, self.nic.queue_pair(self.depth())?));
        peers.iter().map(make).collect()
    }

    fn connect(&self, qp: Qp, peer: u32, number: u32, class: i32) -> Result<(), Error> {
        let (settings, card) = (&self.settings, &self.port.card);
        let theirs = &self.endpoints[peer as usize];
        let transitions = [
            Transition::Init {
                port: self.port.number,
                pkey_index: settings.pkey_index.into(),
            },
            Transition::ReadyToReceive {
                peer: number,
                path: self.path(theirs, class)?,
                reads: card.max_reads_served,
            },
            Transition::ReadyToSend {
                timeout: settings.timeout,
                retries: settings.retries,
                reads: card.max_reads_sent.min(theirs.reads_served),
            },
        ];
        let modify = |transition| self.nic.ibv.modify_qp(qp, transition);
        (transitions.into_iter().try_for_each(modify)).map_err(Error::to("connect a queue pair"))
    }

    /// The host's traffic class is a type of service on Ethernet, and a service level on
    /// InfiniBand. A negative one is unset, and the variables override it.
    fn path(&self, theirs: &Endpoint, class: i32) -> Result<Path, Error> {
        let ours = &self.endpoints[self.rank as usize];
        let highest = if ours.ethernet {
            u8::MAX
        } else {
            MAX_SERVICE_LEVEL
        };
        let asked = u8::try_from(class.max(0))
            .ok()
            .filter(|asked| *asked <= highest);
        let asked = asked.ok_or(Error::TrafficClass(class))?;
        let (service_level, traffic_class) = if ours.ethernet {
            (0, asked)
        } else {
            (asked, 0)
        };
        let route = Route {
            source: self.port.gid.index,
            destination: theirs.gid,
            traffic_class: self.settings.traffic_class.unwrap_or(traffic_class),
        };
        Ok(Path {
            port: self.port.number,
            lid: theirs.lid,
            mtu: ours.mtu.min(theirs.mtu),
            service_level: self.settings.service_level.unwrap_or(service_level),
            route: (ours.ethernet || ours.needs_route || theirs.needs_route).then_some(route),
        })
    }
}
