//! A C table as a [`Gin`].

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;
use std::{mem, ptr};

use super::table::{ConfigV14, ConfigV15, Counts, PropertiesV15, TableV14, TableV15};
use crate::abi::records::ConfigV13;
use crate::abi::tables::{Table, V13, call};
use crate::abi::{Opaque, to_handle, to_pointer};
use crate::gin::{
    Comm, Config, Context, DeviceHandle, ErrorWatch, Gin, Listener, Properties, Window,
};
use crate::rma::{Abort, AbortFlag, Address, Mr, MrFlags, Peers};
use crate::{DevicePtr, Failed, Owner, Region, Status};

/// A GIN table of version 13 to 15, behind [`Gin`].
///
/// Each method is one call of the table. What a version can't express is invalid usage: a
/// list of peers before version 15, properties, a stride or a layout other than 1 before version
/// 14, and a first index other than 0.
#[derive(Clone)]
pub struct Imported(Arc<Slots>);

struct Slots {
    /// For the slots that all versions share, and for the rest unless `v13` or `v15` is there.
    table: TableV14,
    v13: Option<Table<V13>>,
    v15: Option<TableV15>,
    _backing: Box<dyn Any + Send + Sync>,
}

impl Imported {
    /// Copies the table at `address`, if `version` is 13 to 15. `backing` is kept until
    /// this and all that was made through it have gone.
    ///
    /// # Safety
    ///
    /// There must be a table of that version at `address`, whose functions keep NCCL's
    /// side of the interface, need no `init`, and work for as long as `backing` lives.
    pub unsafe fn at(
        address: *const c_void,
        version: u32,
        backing: impl Any + Send + Sync,
    ) -> Option<Self> {
        // SAFETY: the table is there. Versions 14 and 15 are both 17 pointers.
        let slots = || unsafe {
            let v13 = (version == 13).then(|| address.cast::<Table<V13>>().read());
            Slots {
                table: v13.map_or_else(|| address.cast::<TableV14>().read(), shared_slots),
                v13,
                v15: (version == 15).then(|| address.cast::<TableV15>().read()),
                _backing: Box::new(backing),
            }
        };
        matches!(version, 13..=15).then(|| Self(Arc::new(slots())))
    }

    /// Destroys a null context, which no [`Context`] stands for.
    pub fn destroy_null_context(&self) -> Result<(), Status> {
        call!(self.0.table.destroy_context, ptr::null_mut())
    }
}

/// The slots that version 14 kept as they were.
fn shared_slots(v13: Table<V13>) -> TableV14 {
    TableV14 {
        name: v13.name,
        init: v13.init,
        devices: v13.devices,
        get_gin_properties: None,
        get_properties: v13.get_properties,
        listen: v13.listen,
        connect: v13.connect,
        create_context: None,
        reg_mr_sym: v13.reg_mr_sym,
        reg_mr_sym_dma_buf: v13.reg_mr_sym_dma_buf,
        dereg_mr_sym: v13.dereg_mr_sym,
        destroy_context: v13.destroy_context,
        close_coll: v13.close_coll,
        close_listen: v13.close_listen,
        gin_progress: v13.rma_progress,
        query_last_error: v13.query_last_error,
        finalize: v13.finalize,
    }
}

/// A handle that the table's code gave out, and the table.
struct Handle {
    owner: Owner<u64>,
    slots: Arc<Slots>,
}

impl Handle {
    fn new(
        slots: &Arc<Slots>,
        raw: Opaque,
        action: &'static str,
        release: impl FnOnce(&TableV14, Opaque) -> Result<(), Status> + Send + Sync + 'static,
    ) -> Self {
        let (slots, shared) = (Arc::clone(slots), Arc::clone(slots));
        let owner = Owner::of(to_handle(raw), move |raw| {
            release(&shared.table, to_pointer(raw)).map_err(Failed::to(action))
        });
        Self { owner, slots }
    }

    fn pointer(&self) -> Opaque {
        to_pointer(self.owner.get())
    }

    fn close(self) -> Result<(), Status> {
        self.owner.close().map_err(|failed| failed.status)
    }

    /// A handle that is still in use is released after its last user.
    fn close_shared(self: Arc<Self>) -> Result<(), Status> {
        Arc::into_inner(self).map_or(Err(Status::InvalidUsage), Self::close)
    }
}

impl Gin for Imported {
    fn properties(&self) -> Result<Properties, Status> {
        let mut raw = PropertiesV15::default();
        match &self.0.v15 {
            Some(v15) => call!(v15.get_gin_properties, &mut raw),
            None => call!(self.0.table.get_gin_properties, &mut raw.v14),
        }?;
        Ok(Properties {
            strong_signals: raw.v14.supports_strong_signals != 0,
            va_signals: raw.v14.supports_va_signals != 0,
        })
    }

    fn listen(&self, device: u32) -> Result<Box<dyn Listener>, Status> {
        let (mut address, mut raw) = ([0; 128], ptr::null_mut());
        let (ctx, bytes) = (ptr::null_mut(), address.as_mut_ptr().cast());
        call!(self.0.table.listen, ctx, device as i32, bytes, &mut raw)?;
        Ok(Box::new(ImportedListener {
            handle: Handle::new(&self.0, raw, "close a listener", |table, raw| {
                call!(table.close_listen, raw)
            }),
            address: Address(address),
        }))
    }
}

struct ImportedListener {
    handle: Handle,
    address: Address,
}

impl Listener for ImportedListener {
    fn address(&self) -> Address {
        self.address
    }

    fn connect(
        &self,
        addresses: &[Address],
        rank: u32,
        abort: AbortFlag,
    ) -> Result<Box<dyn Comm>, Status> {
        // A plugin may keep its progress in the bytes, so it gets a copy.
        let mut copies = addresses.to_vec();
        let pointers = copies.iter_mut().map(|copy| copy.0.as_mut_ptr().cast());
        let pointers: Vec<Opaque> = pointers.collect();
        let (all, ranks, rank) = (pointers.as_ptr(), pointers.len() as i32, rank as i32);
        let flag = abort.as_ref().map_or(Ok(ptr::null_mut()), Abort::for_c)?;
        let (slots, own) = (&self.handle.slots, self.handle.pointer());
        let (ctx, mut raw) = (ptr::null_mut(), ptr::null_mut());
        match &slots.v15 {
            Some(v15) => call!(v15.connect, ctx, all, ranks, rank, own, &mut raw, flag),
            None => call!(slots.table.connect, ctx, all, ranks, rank, own, &mut raw),
        }?;
        // The table's code reads the flag until the connection is closed, which may fail.
        let handle = Handle::new(slots, raw, "close a connection", |table, raw| {
            call!(table.close_coll, raw).inspect_err(|_| mem::forget(abort))
        });
        Ok(Box::new(ImportedComm {
            handle: Arc::new(handle),
            rank,
            ranks,
        }))
    }

    fn close(self: Box<Self>) -> Result<(), Status> {
        self.handle.close()
    }
}

struct ImportedComm {
    handle: Arc<Handle>,
    rank: i32,
    ranks: i32,
}

impl Comm for ImportedComm {
    fn register(&self, region: Region, flags: MrFlags) -> Result<Box<dyn Window>, Status> {
        let slots = &self.handle.slots;
        let (mut raw, mut gin_handle) = (ptr::null_mut(), ptr::null_mut());
        call!(
            slots.table.reg_mr_sym,
            self.handle.pointer(),
            to_pointer(region.address()),
            region.size(),
            region.pointer_type().0,
            flags.bits(),
            &mut raw,
            &mut gin_handle
        )?;
        let coll = Arc::clone(&self.handle);
        Ok(Box::new(ImportedWindow {
            handle: Handle::new(slots, raw, "deregister a window", move |table, raw| {
                call!(table.dereg_mr_sym, coll.pointer(), raw)
            }),
            mr: Mr(to_handle(gin_handle)),
        }))
    }

    fn create_context(&self, config: &Config) -> Result<Box<dyn Context>, Status> {
        let counts = Counts {
            n_signals: config.signals,
            n_counters: config.counters,
            n_contexts: config.contexts,
            queue_depth: 0,
            traffic_class: config.traffic_class,
            backend_version: config.layout,
        };
        let (slots, coll) = (&self.handle.slots, self.handle.pointer());
        let (mut raw, mut record) = (ptr::null_mut(), ptr::null_mut());
        match (&slots.v13, &slots.v15, &config.peers) {
            _ if config.first_index != 0 => Err(Status::InvalidUsage),
            (Some(v13), _, Peers::Stride(1)) if config.layout == 1 => {
                let mut config = ConfigV13 {
                    n_signals: counts.n_signals,
                    n_counters: counts.n_counters,
                    n_contexts: counts.n_contexts,
                    queue_depth: counts.queue_depth,
                    traffic_class: counts.traffic_class,
                };
                let record = ptr::from_mut::<*mut super::table::DeviceHandle>(&mut record).cast();
                call!(v13.create_context, coll, &mut config, &mut raw, record)
            }
            (None, Some(v15), peers) => {
                let peers = peers.listed(self.rank, self.ranks);
                let peers = peers.ok_or(Status::InvalidArgument)?;
                let mut config = ConfigV15 {
                    counts,
                    peer_array: peers.as_ptr(),
                    peer_array_count: peers.len() as i32,
                };
                call!(v15.create_context, coll, &mut config, &mut raw, &mut record)
            }
            (None, None, &Peers::Stride(rank_stride)) => {
                let mut config = ConfigV14 {
                    counts,
                    rank_stride,
                };
                let v14 = &slots.table;
                call!(v14.create_context, coll, &mut config, &mut raw, &mut record)
            }
            (Some(_), ..) | (None, None, Peers::List(_)) => Err(Status::InvalidUsage),
        }?;
        // A context points to its connection, which must stay open for as long.
        let coll = Arc::clone(&self.handle);
        let handle = Arc::new(Handle::new(
            slots,
            raw,
            "destroy a context",
            |table, raw| {
                let _keep_open = coll;
                call!(table.destroy_context, raw)
            },
        ));
        // SAFETY: it is null, or points to a record that lasts as long as the context.
        let record = unsafe { record.as_ref() }.ok_or(Status::Internal)?;
        Ok(Box::new(ImportedContext {
            handle,
            device_handle: DeviceHandle {
                device_type: record.net_device_type,
                version: record.net_device_version,
                contexts: DevicePtr(record.handle),
                size: record.size,
                needs_progress: record.needs_proxy_progress != 0,
            },
        }))
    }

    fn close(self: Box<Self>) -> Result<(), Status> {
        self.handle.close_shared()
    }
}

struct ImportedWindow {
    handle: Handle,
    mr: Mr,
}

impl Window for ImportedWindow {
    fn handle(&self) -> Mr {
        self.mr
    }

    fn close(self: Box<Self>) -> Result<(), Status> {
        self.handle.close()
    }
}

struct ImportedContext {
    handle: Arc<Handle>,
    device_handle: DeviceHandle,
}

fn last_error(context: &Handle) -> Result<bool, Status> {
    let (query, mut has_error) = (context.slots.table.query_last_error, 0);
    call!(query, context.pointer(), &mut has_error).map(|()| has_error != 0)
}

impl Context for ImportedContext {
    fn device_handle(&self) -> DeviceHandle {
        self.device_handle
    }

    fn progress(&mut self) -> Result<(), Status> {
        call!(self.handle.slots.table.gin_progress, self.handle.pointer())
    }

    fn last_error(&self) -> Result<bool, Status> {
        last_error(&self.handle)
    }

    fn error_watch(&self) -> ErrorWatch {
        let context = Arc::downgrade(&self.handle);
        Box::new(move || last_error(&*context.upgrade().ok_or(Status::InvalidUsage)?))
    }

    fn close(self: Box<Self>) -> Result<(), Status> {
        self.handle.close_shared()
    }
}
