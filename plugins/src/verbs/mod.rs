//! The plugin for InfiniBand and RoCE.
//!
//! Every decision is made here, above the [`Ibv`] seam, and so builds without `hw`.

mod connection;
mod error;
mod mesh;
mod nic;
mod operations;
mod ports;
mod queue;
mod rendezvous;
mod set;
mod settings;
mod tables;
mod window;

use std::net::IpAddr;
use std::sync::Arc;

use ginproof_seams::os::Fd;
use ginproof_seams::params::Params;
use ginproof_seams::rma::{
    self, AbortFlag, Address, Coll, CollProperties, ContextConfig, ContextSet, Lane, Mr, MrFlags,
    NetProperties, OptionalCalls, Request, Rma, Signal, Transfer,
};
use ginproof_seams::verbs::{Ibv, Opcode};
use ginproof_seams::{Region, Status};
use parking_lot::RwLock;

use self::connection::Connection;
use self::error::Error;
use self::mesh::Mesh;
use self::nic::DmaBuf;
use self::operations::Operations;
use self::ports::Port;
pub use self::ports::VerbsPort;
use self::rendezvous::Listener;
use self::settings::Settings;
use self::tables::{ConnectionEntry, Tables, release};
use crate::handles::Handles;

/// As in NCCL's own back end. More requests than this allows only wait longer.
const MAX_RECVS: i32 = 8;

/// Moves data with RDMA writes and reads, and signals with fetch-and-add.
///
/// Each usable port is a device. `connect`, `create_context` and the registrations wait
/// for every rank, and fail on all of them or on none.
pub struct Verbs<I> {
    ibv: Arc<I>,
    settings: Arc<Settings>,
    ports: Vec<Port>,
    interface: IpAddr,
    handles: Handles,
    /// Never held while waiting for a peer.
    tables: RwLock<Tables<I>>,
}

impl<I: Ibv + 'static> Verbs<I> {
    /// Reads the variables and chooses the ports. Fails if none is usable (R1).
    /// Like every call, it logs the cause of a failure.
    pub fn start(ibv: Arc<I>, params: &dyn Params) -> Result<Self, Status> {
        let (settings, mut ports) = (Settings::read(params)?, Vec::new());
        // As in NCCL, a refusal is no failure: the host may have registered memory already.
        let _ = ibv.fork_init();
        for examined in ports::examine_all(&ibv, &settings)? {
            let VerbsPort { name, detail, .. } = examined.report();
            tracing::info!("RMA/Verbs: {name}: {detail}");
            ports.extend(examined.port);
        }
        if ports.is_empty() {
            return Err(Error::NoPort.into());
        }
        let interface = ports::interface(&*ibv, &settings)?;
        let (name, interface) = (interface.name, interface.address);
        tracing::info!("RMA/Verbs: ranks meet on {name} ({interface})");
        Ok(Self {
            ibv,
            settings: Arc::new(settings),
            ports,
            interface,
            handles: Handles::default(),
            tables: RwLock::new(Tables::EMPTY),
        })
    }

    /// Every port of the machine, as [`Verbs::start`] would judge it. The error is a sentence.
    pub fn list_ports(ibv: &Arc<I>, params: &dyn Params) -> Result<Vec<VerbsPort>, String> {
        let ports = Settings::read(params).and_then(|settings| ports::examine_all(ibv, &settings));
        let ports = ports.map_err(|error| error.to_string())?;
        Ok(ports.iter().map(ports::ExaminedPort::report).collect())
    }

    fn port(&self, device: u32) -> Result<&Port, Error> {
        (self.ports.get(device as usize)).ok_or(Error::Unknown("device"))
    }

    fn connection(&self, coll: Coll) -> Result<Arc<Connection<I>>, Error> {
        Ok(Arc::clone(&self.tables.read().connection(coll)?.shared))
    }

    fn add_window(
        &self,
        coll: Coll,
        region: Region,
        dmabuf: Option<DmaBuf>,
        flags: MrFlags,
    ) -> Result<Mr, Status> {
        let window = self.connection(coll)?.register(region, dmabuf, flags)?;
        let (handle, mut tables) = (self.handles.next().get(), self.tables.write());
        tables.connection_mut(coll)?.windows.insert(handle, window);
        Ok(Mr(handle))
    }

    fn issue(
        &self,
        lane: Lane,
        opcode: Opcode,
        transfer: Transfer,
        signal: Option<Signal>,
    ) -> Result<Request, Status> {
        let tables = self.tables.read();
        let operations = Operations::new(&*self.ibv, tables.set(lane.set)?);
        Ok(operations.transfer(lane, opcode, transfer, signal)?.into())
    }
}

impl<I: Ibv + 'static> Rma for Verbs<I> {
    fn optional_calls(&self) -> OptionalCalls {
        OptionalCalls::ALL
    }

    fn devices(&self) -> Result<u32, Status> {
        Ok(self.ports.len() as u32)
    }

    fn properties(&self, device: u32) -> Result<NetProperties, Status> {
        let port = self.port(device)?;
        let mut properties = NetProperties::new(&port.device, port.pointer_support, MAX_RECVS);
        properties.pci_path = port.card.pci_path.clone();
        properties.guid = port.card.guid;
        properties.speed = port.info.speed;
        properties.port = port.number.into();
        Ok(properties)
    }

    fn listen(&self, device: u32) -> Result<(rma::Listener, Address), Status> {
        self.port(device)?;
        let listener = Listener::open(self.interface).map_err(Error::Socket)?;
        let (handle, address) = (self.handles.next().get(), listener.address);
        (self.tables.write().listeners).insert(handle, (Arc::new(listener), device));
        Ok((rma::Listener(handle), address))
    }

    fn connect(
        &self,
        listener: rma::Listener,
        addresses: &[Address],
        rank: u32,
        abort: AbortFlag,
    ) -> Result<Coll, Status> {
        let listener = self.tables.read().listeners.get(&listener.0).cloned();
        let (listener, device) = listener.ok_or(Error::Unknown("listener"))?;
        let mesh = Mesh {
            rank,
            sockets: listener.connect(addresses, rank, abort.as_ref())?,
            abort,
        };
        let (connection, owner) =
            Connection::open(&self.ibv, self.port(device)?, &self.settings, mesh)?;
        let handle = self.handles.next().get();
        (self.tables.write().connections).insert(handle, ConnectionEntry::new(connection, owner));
        Ok(Coll(handle))
    }

    fn coll_properties(&self, coll: Coll) -> Result<CollProperties, Status> {
        // Verbs promise no order between queue pairs (R21).
        self.connection(coll)?;
        Ok(CollProperties::default())
    }

    fn create_context(&self, coll: Coll, config: ContextConfig) -> Result<ContextSet, Status> {
        let set = self.connection(coll)?.create_set(&config)?;
        let handle = self.handles.next().get();
        self.tables.write().add_set(coll, handle, set)?;
        Ok(ContextSet(handle))
    }

    fn register(&self, coll: Coll, region: Region, flags: MrFlags) -> Result<Mr, Status> {
        self.add_window(coll, region, None, flags)
    }

    fn register_dmabuf(
        &self,
        coll: Coll,
        region: Region,
        fd: Fd,
        offset: u64,
        flags: MrFlags,
    ) -> Result<Mr, Status> {
        self.add_window(coll, region, Some((fd, offset)), flags)
    }

    fn deregister(&self, coll: Coll, mr: Mr) -> Result<(), Status> {
        let window = self
            .tables
            .write()
            .connection_mut(coll)?
            .windows
            .remove(&mr.0);
        let (_, owner) = window.ok_or(Error::Unknown("registration"))?;
        release(owner)
    }

    fn destroy_context(&self, set: ContextSet) -> Result<(), Status> {
        let owners = self.tables.write().remove_set(set)?;
        release(owners)
    }

    fn close_coll(&self, coll: Coll) -> Result<(), Status> {
        let owners = self.tables.write().remove_connection(coll)?;
        release(owners)
    }

    fn close_listener(&self, listener: rma::Listener) -> Result<(), Status> {
        let listener = self.tables.write().listeners.remove(&listener.0);
        Ok(listener.map(drop).ok_or(Error::Unknown("listener"))?)
    }

    fn put(&self, lane: Lane, transfer: Transfer) -> Result<Request, Status> {
        self.issue(lane, Opcode::Write, transfer, None)
    }

    fn put_signal(
        &self,
        lane: Lane,
        transfer: Transfer,
        signal: Signal,
    ) -> Result<Request, Status> {
        self.issue(lane, Opcode::Write, transfer, Some(signal))
    }

    fn get(&self, lane: Lane, transfer: Transfer) -> Result<Request, Status> {
        self.issue(lane, Opcode::Read, transfer, None)
    }

    fn flush(&self, lane: Lane, mr: Mr) -> Result<Option<Request>, Status> {
        let tables = self.tables.read();
        let operations = Operations::new(&*self.ibv, tables.set(lane.set)?);
        Ok(operations.flush(lane, mr)?.map(Request::from))
    }

    fn test(&self, coll: Coll, request: Request) -> Result<bool, Status> {
        let tables = self.tables.read();
        let (queue, end) = tables.connection(coll)?.find(request)?;
        queue.lock().test(&*self.ibv, end)
    }

    /// A failure stays with its queue, for `test` and `last_error` to report (R28).
    fn progress(&self, set: ContextSet) -> Result<(), Status> {
        for queue in self.tables.read().set(set)?.1.queues.values() {
            let _ = queue.lock().advance(&*self.ibv);
        }
        Ok(())
    }

    fn last_error(&self, set: ContextSet) -> Result<bool, Status> {
        let tables = self.tables.read();
        let mut queues = tables.set(set)?.1.queues.values();
        Ok(queues.any(|queue| queue.lock().health().is_err()))
    }
}
