//! An initialised plugin, behind the `Rma` seam.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::num::NonZeroU64;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::data::DataCalls;
use super::table::{Slots, by_version, text};
use super::{AnyTable, ContractViolation, LoadError, RawSignal};
use crate::abi::log::host_logger;
use crate::abi::records::NetPropertiesV12;
use crate::abi::tables::call;
use crate::abi::{Opaque, to_handle, to_pointer};
use crate::os::Fd;
use crate::rma::{
    Abort, AbortFlag, Address, Coll, CollProperties, ContextConfig, ContextSet,
    DEVICE_TYPE_GIN_PROXY, Lane, Listener, Mr, MrFlags, NetProperties, OptionalCalls, Request, Rma,
    Signal, Transfer,
};
use crate::{PointerType, Region, Status};

/// Fills the room behind a listen handle, so that a write there shows and harms nothing.
const CANARY: u8 = 0xa5;

/// A plugin that has been initialised for one communicator. Dropping it finalizes it.
pub struct Loaded {
    table: AnyTable,
    data: DataCalls,
    /// What `init` gave, until `finalize` takes it.
    ctx: Option<u64>,
    connections: Mutex<HashMap<Coll, Connection>>,
    violation: Mutex<Option<ContractViolation>>,
}

struct Connection {
    /// Our rank and the number of ranks, to turn a stride into version 17's list.
    place: (i32, i32),
    /// The plugin points to it, so it is freed only by a `closeColl` that succeeds.
    abort: ManuallyDrop<AbortFlag>,
}

impl AnyTable {
    /// Initialises the plugin for one communicator, and checks that it is usable.
    pub fn init(&self, comm_id: u64) -> Result<Loaded, LoadError> {
        let table = *self;
        if let Some(slot) = table.missing_slot() {
            return Err(LoadError::NullSlot(slot));
        }
        let failed = |call| move |status| LoadError::Call(call, status);
        let (mut ctx, logger) = (ptr::null_mut(), Some(host_logger(table.levels)));
        by_version!(table, table => call!(table.init, &mut ctx, comm_id, logger))
            .map_err(failed("init"))?;
        let plugin = Loaded {
            data: DataCalls::new(&table),
            table,
            ctx: Some(to_handle(ctx)),
            connections: Mutex::default(),
            violation: Mutex::default(),
        };
        if plugin.devices().map_err(failed("devices"))? == 0 {
            return Err(LoadError::NoDevice);
        }
        if table.version() == 13 {
            let first = plugin.raw_properties(0).map_err(failed("getProperties"))?;
            if first.net_device_type != DEVICE_TYPE_GIN_PROXY {
                return Err(LoadError::NotForTheProxy(first.net_device_type));
            }
        }
        Ok(plugin)
    }
}

impl Loaded {
    /// The table that it was initialised through.
    pub fn table(&self) -> &AnyTable {
        &self.table
    }

    /// Calls `finalize`, and reports its result.
    pub fn finalize(mut self) -> Result<(), Status> {
        self.release()
    }

    /// Why a call failed with an internal error, if the plugin's answer broke the contract.
    pub fn take_violation(&self) -> Option<ContractViolation> {
        lock(&self.violation).take()
    }

    /// A device's properties as the plugin wrote them.
    pub fn raw_properties(&self, device: u32) -> Result<NetPropertiesV12, Status> {
        let mut raw = NetPropertiesV12::default();
        by_version!(self.table, table => call!(table.get_properties, device as i32, &mut raw))?;
        Ok(raw)
    }

    /// [`Rma::connect`] with a `ctx` that need not be this plugin's, as in some
    /// releases of NCCL (R31).
    ///
    /// # Safety
    ///
    /// A plugin that breaks the rule dereferences `ctx` as if it were its own.
    pub unsafe fn connect_with(
        &self,
        ctx: Opaque,
        listener: Listener,
        addresses: &[Address],
        rank: u32,
        abort: AbortFlag,
    ) -> Result<Coll, Status> {
        // Plugins keep the state of a half-made connection in the handle, and read it
        // as a struct: each gets an aligned copy that it may write.
        #[repr(align(16))]
        struct Aligned([u8; 128]);
        let mut copies: Vec<Aligned> = addresses.iter().map(|address| Aligned(address.0)).collect();
        let pointers: Vec<Opaque> = copies
            .iter_mut()
            .map(|copy| copy.0.as_mut_ptr().cast())
            .collect();
        let flag = abort.as_ref().map_or(Ok(ptr::null_mut()), Abort::for_c)?;
        let coll = self
            .table
            .connect(ctx, &pointers, rank as i32, to_pointer(listener.0), flag)?;
        let (place, abort) = (
            (rank as i32, addresses.len() as i32),
            ManuallyDrop::new(abort),
        );
        let coll = Coll(self.non_null(coll, ContractViolation::NullColl)?.get());
        let mut connections = lock(&self.connections);
        // If two connections have one handle, a close can't say whose flag to free.
        let is_shared = connections.contains_key(&coll);
        let abort = if is_shared {
            ManuallyDrop::new(None)
        } else {
            abort
        };
        connections.insert(coll, Connection { place, abort });
        Ok(coll)
    }

    /// [`Rma::put_signal`] with an operation that need not exist.
    #[inline(always)]
    pub fn put_raw_signal(
        &self,
        lane: Lane,
        transfer: Transfer,
        signal: RawSignal,
    ) -> Result<Request, Status> {
        self.request("iputSignal", self.data.put_signal(lane, transfer, signal))
    }

    fn ctx(&self) -> Opaque {
        to_pointer(self.ctx.unwrap_or(0))
    }

    fn release(&mut self) -> Result<(), Status> {
        match self.ctx.take().map(to_pointer) {
            Some(ctx) => by_version!(self.table, table => call!(table.finalize, ctx)),
            None => Ok(()),
        }
    }

    #[cold]
    fn record(&self, violation: ContractViolation) -> Status {
        tracing::warn!("RMA plugin {}: {violation}", self.table.name());
        *lock(&self.violation) = Some(violation);
        Status::Internal
    }

    fn non_null(&self, handle: Opaque, violation: ContractViolation) -> Result<NonZeroU64, Status> {
        NonZeroU64::new(to_handle(handle)).ok_or_else(|| self.record(violation))
    }

    #[inline(always)]
    fn request(
        &self,
        call: &'static str,
        answer: Result<Opaque, Status>,
    ) -> Result<Request, Status> {
        match answer.map(|request| NonZeroU64::new(to_handle(request))) {
            Ok(Some(request)) => Ok(Request(request)),
            Ok(None) => Err(self.record(ContractViolation::NullRequest(call))),
            Err(Status::InProgress) => Err(self.record(ContractViolation::Busy(call))),
            Err(status) => Err(status),
        }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if let Err(status) = self.release() {
            tracing::warn!("could not finalize the RMA plugin: {status}");
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Rma for Loaded {
    fn optional_calls(&self) -> OptionalCalls {
        self.table.optional_calls()
    }

    fn devices(&self) -> Result<u32, Status> {
        let mut count = 0;
        by_version!(self.table, table => call!(table.devices, &mut count))?;
        Ok(count.try_into().unwrap_or(0))
    }

    fn properties(&self, device: u32) -> Result<NetProperties, Status> {
        let raw = self.raw_properties(device)?;
        // SAFETY: whoever made the `AnyTable` vouched for the plugin's strings.
        let (name, pci_path) = unsafe { (text(raw.name), text(raw.pci_path)) };
        Ok(NetProperties {
            name: name.ok_or_else(|| self.record(ContractViolation::NullName))?,
            pointer_support: PointerType(raw.ptr_support),
            max_recvs: raw.max_recvs,
            device_type: raw.net_device_type,
            pci_path,
            guid: raw.guid,
            speed: raw.speed,
            port: raw.port,
        })
    }

    fn listen(&self, device: u32) -> Result<(Listener, Address), Status> {
        #[repr(C, align(16))]
        struct Room([u8; 128], [u8; 3968]);
        let (mut room, mut listener) = (Room([0; 128], [CANARY; 3968]), ptr::null_mut());
        let (ctx, address) = (self.ctx(), (&raw mut room).cast());
        by_version!(self.table, table => call!(table.listen, ctx, device as i32, address, &mut listener))?;
        let listener = Listener(to_handle(listener));
        match room.1.iter().rposition(|byte| *byte != CANARY) {
            None => Ok((listener, Address(room.0))),
            Some(last) => {
                let _ = self.close_listener(listener);
                Err(self.record(ContractViolation::LongAddress(129 + last)))
            }
        }
    }

    fn connect(
        &self,
        listener: Listener,
        addresses: &[Address],
        rank: u32,
        abort: AbortFlag,
    ) -> Result<Coll, Status> {
        // SAFETY: the context is the plugin's own.
        unsafe { self.connect_with(self.ctx(), listener, addresses, rank, abort) }
    }

    fn coll_properties(&self, coll: Coll) -> Result<CollProperties, Status> {
        let raw = self.table.rma_properties(to_pointer(coll.0))?;
        Ok(CollProperties {
            flushes_all_puts_on_any_signal: raw.flushes_all_puts_on_any_signal != 0,
        })
    }

    fn create_context(&self, coll: Coll, config: ContextConfig) -> Result<ContextSet, Status> {
        let (rank, ranks) = lock(&self.connections)
            .get(&coll)
            .ok_or(Status::InvalidArgument)?
            .place;
        let listed = match config.peers.listed(rank, ranks) {
            Some(listed) => listed,
            // No list says this, so the answer is the one that NCCL's own plugins give.
            None if self.table.version() >= 17 => return Err(Status::Internal),
            None => Vec::new(),
        };
        let set = self
            .table
            .create_context(to_pointer(coll.0), &config, &listed)?;
        Ok(ContextSet(to_handle(set)))
    }

    fn register(&self, coll: Coll, region: Region, flags: MrFlags) -> Result<Mr, Status> {
        let mr = self
            .table
            .register(to_pointer(coll.0), region, None, flags)?;
        Ok(Mr(self.non_null(mr, ContractViolation::NullMr)?.get()))
    }

    fn register_dmabuf(
        &self,
        coll: Coll,
        region: Region,
        fd: Fd,
        offset: u64,
        flags: MrFlags,
    ) -> Result<Mr, Status> {
        let mr = self
            .table
            .register(to_pointer(coll.0), region, Some((fd, offset)), flags)?;
        Ok(Mr(self.non_null(mr, ContractViolation::NullMr)?.get()))
    }

    fn deregister(&self, coll: Coll, mr: Mr) -> Result<(), Status> {
        let (coll, mr) = (to_pointer(coll.0), to_pointer(mr.0));
        by_version!(self.table, table => call!(table.dereg_mr_sym, coll, mr))
    }

    fn destroy_context(&self, set: ContextSet) -> Result<(), Status> {
        by_version!(self.table, table => call!(table.destroy_context, to_pointer(set.0)))
    }

    fn close_coll(&self, coll: Coll) -> Result<(), Status> {
        let connection = lock(&self.connections).remove(&coll);
        by_version!(self.table, table => call!(table.close_coll, to_pointer(coll.0)))?;
        drop(connection.map(|closed| ManuallyDrop::into_inner(closed.abort)));
        Ok(())
    }

    fn close_listener(&self, listener: Listener) -> Result<(), Status> {
        by_version!(self.table, table => call!(table.close_listen, to_pointer(listener.0)))
    }

    #[inline(always)]
    fn put(&self, lane: Lane, transfer: Transfer) -> Result<Request, Status> {
        self.request("iput", self.data.transfer(false, lane, transfer))
    }

    #[inline(always)]
    fn put_signal(
        &self,
        lane: Lane,
        transfer: Transfer,
        signal: Signal,
    ) -> Result<Request, Status> {
        let op = signal.op as u32;
        self.put_raw_signal(lane, transfer, RawSignal { signal, op })
    }

    #[inline(always)]
    fn get(&self, lane: Lane, transfer: Transfer) -> Result<Request, Status> {
        self.request("iget", self.data.transfer(true, lane, transfer))
    }

    #[inline]
    fn flush(&self, lane: Lane, mr: Mr) -> Result<Option<Request>, Status> {
        Ok(NonZeroU64::new(to_handle(self.data.flush(lane, mr)?)).map(Request))
    }

    #[inline]
    fn test(&self, coll: Coll, request: Request) -> Result<bool, Status> {
        match self.data.test(coll, request) {
            Ok(0) => Ok(false),
            Ok(1) => Ok(true),
            Ok(_) => Err(self.record(ContractViolation::NeitherDoneNorPending)),
            Err(Status::InProgress) => Err(self.record(ContractViolation::TestInProgress)),
            Err(status) => Err(status),
        }
    }

    #[inline]
    fn progress(&self, set: ContextSet) -> Result<(), Status> {
        self.data.progress(set)
    }

    fn last_error(&self, set: ContextSet) -> Result<bool, Status> {
        let (set, mut has_error) = (to_pointer(set.0), 0);
        by_version!(self.table, table => call!(table.query_last_error, set, &mut has_error))?;
        Ok(has_error != 0)
    }
}
