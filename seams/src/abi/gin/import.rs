//! A C table as a [`Gin`].

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;
use std::{mem, ptr};

use super::table::{ConfigV14, ConfigV15, Counts, PropertiesV15, TableV14, TableV15};
use crate::abi::{Opaque, to_handle, to_pointer};
use crate::gin::{
    Comm, Config, Context, DeviceHandle, ErrorWatch, Gin, Listener, Properties, Window,
};
use crate::rma::{Abort, AbortFlag, Address, Mr, MrFlags, Peers};
use crate::{DevicePtr, Failed, Region, Status};

/// Calls a slot. A null one is invalid usage.
macro_rules! call {
    ($slot:expr, $($argument:expr),*) => {
        match $slot {
            // SAFETY: whoever imported the table vouched for its code. Outputs are the
            // caller's locals, and a handle is live for as long as its `Handle` is.
            Some(function) => Status::check(unsafe { function($($argument),*) }),
            None => Err(Status::InvalidUsage),
        }
    };
}

/// A GIN table of version 14 or 15, behind [`Gin`].
///
/// Each method is one call of the table. What a version can't express is invalid usage: a
/// list of peers before version 15, and a first index other than 0.
#[derive(Clone)]
pub struct Imported(Arc<Slots>);

struct Slots {
    /// For the slots that both versions share, and for the rest unless `v15` is there.
    table: TableV14,
    v15: Option<TableV15>,
    _backing: Box<dyn Any + Send + Sync>,
}

impl Imported {
    /// Copies the table at `address`, if `version` is 14 or 15. `backing` is kept until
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
        // SAFETY: the table is there, and both versions are 17 pointers.
        let slots = || unsafe {
            Slots {
                table: address.cast::<TableV14>().read(),
                v15: (version == 15).then(|| address.cast::<TableV15>().read()),
                _backing: Box::new(backing),
            }
        };
        matches!(version, 14 | 15).then(|| Self(Arc::new(slots())))
    }

    /// Destroys a null context, which no [`Context`] stands for.
    pub fn destroy_null_context(&self) -> Result<(), Status> {
        call!(self.0.table.destroy_context, ptr::null_mut())
    }
}

/// A handle of the table's, which is released once.
struct Handle {
    slots: Arc<Slots>,
    raw: u64,
    /// Outlasts this handle, since the table's objects point to their connection.
    coll: Option<Arc<Handle>>,
    release: Option<Release>,
    /// A connection's, which the table's code points to until it is released.
    abort: AbortFlag,
}

/// What releasing a handle is called, and the call.
type Release = (&'static str, fn(&Handle) -> Result<(), Status>);

impl Handle {
    fn new(slots: &Arc<Slots>, raw: Opaque, coll: Option<&Arc<Self>>, release: Release) -> Self {
        Self {
            slots: Arc::clone(slots),
            raw: to_handle(raw),
            coll: coll.cloned(),
            release: Some(release),
            abort: None,
        }
    }

    fn pointer(&self) -> Opaque {
        to_pointer(self.raw)
    }

    fn release(&mut self) -> Result<(), Failed> {
        let Some((action, call)) = self.release.take() else {
            return Ok(());
        };
        // What could not be closed may go on reading its flag.
        let released = call(self).inspect_err(|_| mem::forget(self.abort.take()));
        released.map_err(Failed::to(action))
    }

    fn close(mut self) -> Result<(), Status> {
        self.release().map_err(|failed| failed.status)
    }

    /// A handle that is still in use is released after its last user.
    fn close_shared(self: Arc<Self>) -> Result<(), Status> {
        Arc::into_inner(self).map_or(Err(Status::InvalidUsage), Self::close)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Err(failed) = self.release() {
            tracing::warn!("{failed}");
        }
    }
}

const LISTENER: Release = ("close a listener", |it| {
    call!(it.slots.table.close_listen, it.pointer())
});
const COLL: Release = ("close a connection", |it| {
    call!(it.slots.table.close_coll, it.pointer())
});
const CONTEXT: Release = ("destroy a context", |it| {
    call!(it.slots.table.destroy_context, it.pointer())
});
const WINDOW: Release = ("deregister a window", |it| {
    let coll = it.coll.as_deref().map_or(ptr::null_mut(), Handle::pointer);
    call!(it.slots.table.dereg_mr_sym, coll, it.pointer())
});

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
            handle: Handle::new(&self.0, raw, None, LISTENER),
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
        let mut handle = Handle::new(slots, raw, None, COLL);
        handle.abort = abort;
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
        Ok(Box::new(ImportedWindow {
            handle: Handle::new(slots, raw, Some(&self.handle), WINDOW),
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
        let (mut raw, mut described) = (ptr::null_mut(), ptr::null_mut());
        match (&slots.v15, &config.peers) {
            _ if config.first_index != 0 => Err(Status::InvalidUsage),
            (Some(v15), peers) => {
                let peers = peers.listed(self.rank, self.ranks);
                let peers = peers.ok_or(Status::InvalidArgument)?;
                let mut config = ConfigV15 {
                    counts,
                    peer_array: peers.as_ptr(),
                    peer_array_count: peers.len() as i32,
                };
                call!(
                    v15.create_context,
                    coll,
                    &mut config,
                    &mut raw,
                    &mut described
                )
            }
            (None, &Peers::Stride(rank_stride)) => {
                let mut config = ConfigV14 {
                    counts,
                    rank_stride,
                };
                let v14 = &slots.table;
                call!(
                    v14.create_context,
                    coll,
                    &mut config,
                    &mut raw,
                    &mut described
                )
            }
            (None, Peers::List(_)) => Err(Status::InvalidUsage),
        }?;
        let handle = Arc::new(Handle::new(slots, raw, Some(&self.handle), CONTEXT));
        // SAFETY: it is null, or points to a record that lasts as long as the context.
        let described = unsafe { described.as_ref() }.ok_or(Status::Internal)?;
        Ok(Box::new(ImportedContext {
            handle,
            device_handle: DeviceHandle {
                device_type: described.net_device_type,
                version: described.net_device_version,
                contexts: DevicePtr(described.handle),
                size: described.size,
                needs_progress: described.needs_proxy_progress != 0,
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
