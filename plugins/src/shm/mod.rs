//! The plugin for ranks on one machine.
//!
//! A rank's memory is its own, wherever the application put it, so only that rank
//! can write it. A sender therefore posts steps to a ring that the two share, and
//! the target carries them out when it is given time.

mod channel;
mod chaos;
mod connection;
mod copier;
mod error;
mod memory;
mod operation;
mod rendezvous;
mod ring;

use std::collections::HashMap;
use std::ffi::CStr;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use ginproof_seams::abi::export::Plugin;
use ginproof_seams::hip::Hip;
use ginproof_seams::os::Fd;
use ginproof_seams::params::{Env, Param, Params};
use ginproof_seams::rma::{
    self, AbortFlag, Address, Coll, CollProperties, ContextConfig, ContextSet, Lane, Mr, MrFlags,
    NetProperties, OptionalCalls, Request, Rma, Signal, Transfer,
};
use ginproof_seams::{PointerType, Region, Status};
use parking_lot::RwLock;

use self::connection::Connection;
use self::error::Error;
use self::operation::{Kind, Operation};
use self::rendezvous::Listener;
use crate::handles::Handles;

const CHAOS: Param = Param {
    name: "GINPROOF_SHM_CHAOS",
    default: 0,
};

/// Any number would do, since requests are not pooled. This is InfiniBand's.
const MAX_RECVS: i32 = 8;

/// Moves data between the ranks of one user on one machine, through shared memory.
///
/// Ranks may be threads, with one `Shm` or one each, or processes. `connect` and
/// `register` wait for every rank. Data arrives when its target calls `progress`.
///
/// ```
/// use ginproof_plugins::Shm;
/// use ginproof_seams::rma::Rma;
///
/// let shm = Shm::default().with_chaos(7);
/// let (listener, address) = shm.listen(0)?;
/// let coll = shm.connect(listener, &[address], 0, None)?;
/// shm.close_listener(listener)?;
/// assert_eq!(shm.close_coll(coll), Ok(()));
/// # Ok::<(), ginproof_seams::Status>(())
/// ```
#[derive(Default)]
pub struct Shm {
    gpu: Option<Arc<dyn Hip>>,
    seed: Option<u64>,
    handles: Handles,
    listeners: RwLock<HashMap<rma::Listener, Arc<Listener>>>,
    connections: RwLock<HashMap<Coll, Arc<Connection>>>,
    /// Each set's connection, and how many contexts it has.
    sets: RwLock<HashMap<ContextSet, (Coll, u32)>>,
}

impl Shm {
    /// With chaos if `GINPROOF_SHM_CHAOS` is a seed other than 0.
    pub fn from_params(params: &dyn Params) -> Self {
        match CHAOS.read(params) {
            0 => Self::default(),
            seed => Self::default().with_chaos(seed as u64),
        }
    }

    /// Also registers GPU memory, which it reaches through `gpu`.
    #[must_use]
    pub fn with_gpu(mut self, gpu: Arc<dyn Hip>) -> Self {
        self.gpu = Some(gpu);
        self
    }

    /// Reorders and delays whatever the contract allows, to show up callers that
    /// count on more. The same seed and the same calls give the same run.
    #[must_use]
    pub fn with_chaos(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    fn connection(&self, coll: Coll) -> Result<Arc<Connection>, Error> {
        let found = self.connections.read().get(&coll).cloned();
        found.ok_or(Error::Unknown("connection"))
    }

    fn set(&self, set: ContextSet) -> Result<(Arc<Connection>, u32), Error> {
        let found = self.sets.read().get(&set).copied();
        let (coll, contexts) = found.ok_or(Error::Unknown("context"))?;
        Ok((self.connection(coll)?, contexts))
    }

    fn connection_of(&self, lane: Lane) -> Result<Arc<Connection>, Error> {
        let (connection, contexts) = self.set(lane.set)?;
        (lane.context < contexts)
            .then_some(connection)
            .ok_or(Error::Unknown("context"))
    }

    fn issue(&self, lane: Lane, kind: Kind, transfer: Transfer) -> Result<Request, Status> {
        let operation = Operation::new(Request(self.handles.next()), lane, kind, transfer);
        Ok(self.connection_of(lane)?.issue(operation)?)
    }
}

impl Plugin for Shm {
    const NAME: &'static CStr = c"Shm";

    fn rma() -> Result<impl Deref<Target: Rma>, Status> {
        static EXPORTED: LazyLock<Shm> = LazyLock::new(|| Shm {
            gpu: real_gpu(),
            ..Shm::from_params(&Env)
        });
        Ok(&*EXPORTED)
    }
}

#[cfg(feature = "hw")]
fn real_gpu() -> Option<Arc<dyn Hip>> {
    // SAFETY: the plugin passes back only handles that it holds.
    let found = unsafe { ginproof_seams::hip::RealHip::find() };
    let found = found.inspect_err(|why| tracing::info!("shm moves only host memory: {why}"));
    Some(Arc::new(found.ok()?))
}

#[cfg(not(feature = "hw"))]
fn real_gpu() -> Option<Arc<dyn Hip>> {
    tracing::info!("shm moves only host memory: it was built without the hw feature");
    None
}

impl Rma for Shm {
    fn optional_calls(&self) -> OptionalCalls {
        OptionalCalls::ALL
    }

    fn devices(&self) -> Result<u32, Status> {
        Ok(1)
    }

    fn properties(&self, device: u32) -> Result<NetProperties, Status> {
        if device != 0 {
            return Err(Error::Unknown("device").into());
        }
        let (host, device) = (PointerType::HOST, PointerType::DEVICE);
        let support = match self.gpu {
            Some(_) => PointerType(host.0 | device.0), // ginproof: skip the bits are disjoint
            None => host,
        };
        Ok(NetProperties::new("shm", support, MAX_RECVS))
    }

    fn listen(&self, device: u32) -> Result<(rma::Listener, Address), Status> {
        self.properties(device)?;
        let (handle, listener) = (rma::Listener(self.handles.next().get()), Listener::open()?);
        let address = listener.address;
        self.listeners.write().insert(handle, Arc::new(listener));
        Ok((handle, address))
    }

    fn connect(
        &self,
        listener: rma::Listener,
        addresses: &[Address],
        rank: u32,
        abort: AbortFlag,
    ) -> Result<Coll, Status> {
        let listener = self.listeners.read().get(&listener).cloned();
        let listener = listener.ok_or(Error::Unknown("listener"))?;
        let connection = Connection::open(&listener, addresses, rank, abort, self.seed)?;
        let coll = Coll(self.handles.next().get());
        self.connections.write().insert(coll, Arc::new(connection));
        Ok(coll)
    }

    fn coll_properties(&self, coll: Coll) -> Result<CollProperties, Status> {
        // Each peer has its own ring, so its signal says nothing of another's puts (R21).
        self.connection(coll)?;
        Ok(CollProperties::default())
    }

    fn create_context(&self, coll: Coll, config: ContextConfig) -> Result<ContextSet, Status> {
        self.connection(coll)?.check_peers(&config.peers)?;
        let set = ContextSet(self.handles.next().get());
        self.sets.write().insert(set, (coll, config.contexts));
        Ok(set)
    }

    /// The flags change nothing: steps are never relaxed, and signals never cached.
    fn register(&self, coll: Coll, region: Region, _: MrFlags) -> Result<Mr, Status> {
        Ok(self.connection(coll)?.register(region, self.gpu.as_ref())?)
    }

    fn register_dmabuf(&self, _: Coll, _: Region, _: Fd, _: u64, _: MrFlags) -> Result<Mr, Status> {
        Err(Error::PointerType(PointerType::DMABUF.0).into())
    }

    fn deregister(&self, coll: Coll, mr: Mr) -> Result<(), Status> {
        Ok(self.connection(coll)?.deregister(mr)?)
    }

    fn destroy_context(&self, set: ContextSet) -> Result<(), Status> {
        let removed = self.sets.write().remove(&set);
        let (coll, _) = removed.ok_or(Error::Unknown("context"))?;
        self.connection(coll)?.cancel(set);
        Ok(())
    }

    fn close_coll(&self, coll: Coll) -> Result<(), Status> {
        let connection = self.connections.write().remove(&coll);
        connection
            .ok_or(Error::Unknown("connection"))?
            .close_gracefully();
        self.sets.write().retain(|_, (of, _)| *of != coll);
        Ok(())
    }

    fn close_listener(&self, listener: rma::Listener) -> Result<(), Status> {
        let removed = self.listeners.write().remove(&listener);
        Ok(removed.map(drop).ok_or(Error::Unknown("listener"))?)
    }

    fn put(&self, lane: Lane, transfer: Transfer) -> Result<Request, Status> {
        self.issue(lane, Kind::Put, transfer)
    }

    fn put_signal(
        &self,
        lane: Lane,
        transfer: Transfer,
        signal: Signal,
    ) -> Result<Request, Status> {
        self.issue(lane, Kind::PutSignal(signal), transfer)
    }

    fn get(&self, lane: Lane, transfer: Transfer) -> Result<Request, Status> {
        self.issue(lane, Kind::Get, transfer)
    }

    fn flush(&self, lane: Lane, _: Mr) -> Result<Option<Request>, Status> {
        self.connection_of(lane)?.drain()?;
        Ok(None)
    }

    fn test(&self, coll: Coll, request: Request) -> Result<bool, Status> {
        Ok(self.connection(coll)?.test(request)?)
    }

    fn progress(&self, set: ContextSet) -> Result<(), Status> {
        self.set(set)?.0.progress();
        Ok(())
    }

    fn last_error(&self, set: ContextSet) -> Result<bool, Status> {
        Ok(self.set(set)?.0.drain().map_err(Status::from).is_err())
    }
}
