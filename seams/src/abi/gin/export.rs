//! Any [`Gin`] as a C table.
//!
//! Each entry point is sound if its caller keeps NCCL's side of the interface: a handle
//! is null or live, an output is null or writable, an array is as long as its count says,
//! and one thread at a time makes progress on a context.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::{Arc, PoisonError, RwLock};

use super::import::Imported;
use super::table::{
    ConfigV14, ConfigV15, Counts, DeviceHandle, PropertiesV14, PropertiesV15, Table, TableV14,
    TableV15,
};
use crate::abi::boundary::{array, guarded, listener_addresses, non_negative, with_output};
use crate::abi::tables::Out;
use crate::abi::{Code, Opaque, to_handle, to_pointer};
use crate::gin::{Comm, Config, Context, ErrorWatch, Gin, Listener, Window};
use crate::rma::{BorrowedAbort, MrFlags, Peers};
use crate::{PointerType, Region, Status};

static EXPORTED: RwLock<Option<Arc<dyn Gin>>> = RwLock::new(None);

/// Exports a borrowed [`Gin`] to the C code of this process, until it is dropped.
///
/// As in NCCL's own proxy, the slots for init, devices, getProperties, regMrSymDmaBuf and
/// finalize are null. A panic becomes an internal error, and a null handle or output an
/// invalid argument, except that destroying a null context succeeds. Progress takes no
/// lock, and another thread may query the last error meanwhile.
#[must_use = "the tables stop listening when this is dropped"]
pub struct ExportedGin(());

impl ExportedGin {
    /// Exports `gin`. Fails with invalid usage while another is exported, since two of the
    /// calls take no handle to tell them apart by.
    pub fn new(gin: Arc<dyn Gin>) -> Result<Self, Status> {
        match &mut *EXPORTED.write().unwrap_or_else(PoisonError::into_inner) {
            Some(_) => return Err(Status::InvalidUsage),
            vacant => *vacant = Some(gin),
        }
        Ok(Self(()))
    }

    /// The address of the table of `version`, if that is 14 or 15.
    pub fn table(&self, version: u32) -> Option<*const c_void> {
        match version {
            14 => Some(ptr::from_ref(&V14).cast()),
            15 => Some(ptr::from_ref(&V15).cast()),
            _ => None,
        }
    }

    /// Imports the table of `version` again, as a library's would be. It stays exported until
    /// the result, and all that was made through it, have been dropped.
    pub fn imported(self, version: u32) -> Option<Imported> {
        // SAFETY: the table is ours, and works for as long as `self` lives.
        unsafe { Imported::at(self.table(version)?, version, self) }
    }
}

impl Drop for ExportedGin {
    fn drop(&mut self) {
        *EXPORTED.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

macro_rules! table {
    ($($slot:ident: $function:ident),*) => {
        Table {
            name: c"ginproof".as_ptr(),
            init: None,
            devices: None,
            get_properties: None,
            listen: Some(listen),
            reg_mr_sym: Some(register),
            reg_mr_sym_dma_buf: None,
            dereg_mr_sym: Some(deregister),
            destroy_context: Some(destroy_context),
            close_coll: Some(close_coll),
            close_listen: Some(close_listener),
            gin_progress: Some(progress),
            query_last_error: Some(last_error),
            finalize: None,
            $($slot: Some($function)),*
        }
    };
}

static V14: TableV14 =
    table!(get_gin_properties: properties_v14, connect: connect_v14, create_context: create_v14);
static V15: TableV15 =
    table!(get_gin_properties: properties_v15, connect: connect_v15, create_context: create_v15);

/// What a connection's handle points to.
struct Connection {
    comm: Box<dyn Comm>,
    abort: BorrowedAbort,
}

/// What a context's handle points to.
struct Contexts {
    /// Only `progress` looks inside, so its `&mut` is the only reference.
    context: UnsafeCell<Box<dyn Context>>,
    watch: ErrorWatch,
    device_handle: UnsafeCell<DeviceHandle>,
}

fn exported() -> Result<Arc<dyn Gin>, Status> {
    let exported = EXPORTED.read().unwrap_or_else(PoisonError::into_inner);
    exported.clone().ok_or(Status::InvalidUsage)
}

fn into_handle<T>(value: T) -> Opaque {
    Box::into_raw(Box::new(value)).cast()
}

/// # Safety
///
/// `handle` must be null, or come from `into_handle::<T>` and not be taken back during `'a`.
unsafe fn borrow<'a, T>(handle: Opaque) -> Result<&'a T, Status> {
    // SAFETY: this function's contract.
    unsafe { handle.cast::<T>().as_ref() }.ok_or(Status::InvalidArgument)
}

/// # Safety
///
/// `handle` must be null, or come from `into_handle::<T>` and never be used again.
unsafe fn from_handle<T>(handle: Opaque) -> Result<T, Status> {
    let handle = NonNull::new(handle.cast::<T>()).ok_or(Status::InvalidArgument)?;
    // SAFETY: this function's contract.
    Ok(*unsafe { Box::from_raw(handle.as_ptr()) })
}

fn properties() -> Result<PropertiesV14, Status> {
    let known = exported()?.properties()?;
    Ok(PropertiesV14 {
        supports_strong_signals: known.strong_signals.into(),
        supports_va_signals: known.va_signals.into(),
    })
}

unsafe extern "C" fn properties_v14(out: *mut PropertiesV14) -> Code {
    // SAFETY: see the module's comment.
    unsafe { with_output(out, properties) }
}

unsafe extern "C" fn properties_v15(out: *mut PropertiesV15) -> Code {
    let widen = |v14| PropertiesV15 {
        v14,
        barrier_options: 0,
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(out, || properties().map(widen)) }
}

unsafe extern "C" fn listen(_ctx: Opaque, device: i32, address: Opaque, out: Out) -> Code {
    let start = || {
        // SAFETY: the host has room for 128 bytes there.
        let address = unsafe { address.cast::<[u8; 128]>().as_mut() };
        let address = address.ok_or(Status::InvalidArgument)?;
        let listener = exported()?.listen(non_negative(device)?)?;
        *address = listener.address().0;
        Ok(into_handle(listener))
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(out, start) }
}

unsafe extern "C" fn connect_v15(
    _ctx: Opaque,
    addresses: *const Opaque,
    ranks: i32,
    rank: i32,
    listener: Opaque,
    out: Out,
    abort: *mut u32,
) -> Code {
    let join = || {
        // SAFETY: see the module's comment. The flag is the communicator's, which
        // outlives its connections, and the borrow ends with ours.
        let (listener, addresses, abort) = unsafe {
            (
                borrow::<Box<dyn Listener>>(listener)?,
                listener_addresses(addresses, ranks)?,
                BorrowedAbort::new(abort),
            )
        };
        let comm = listener.connect(&addresses, non_negative(rank)?, abort.flag())?;
        Ok(into_handle(Connection { comm, abort }))
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(out, join) }
}

unsafe extern "C" fn connect_v14(
    ctx: Opaque,
    addresses: *const Opaque,
    ranks: i32,
    rank: i32,
    listener: Opaque,
    out: Out,
) -> Code {
    // SAFETY: the same contract, and the flag may be null.
    unsafe { connect_v15(ctx, addresses, ranks, rank, listener, out, ptr::null_mut()) }
}

unsafe extern "C" fn create_v14(
    coll: Opaque,
    config: *mut ConfigV14,
    out: Out,
    device_handle: *mut *mut DeviceHandle,
) -> Code {
    // SAFETY: see the module's comment.
    unsafe {
        with_output(out, || {
            let config = config.as_ref().ok_or(Status::InvalidArgument)?;
            let peers = Peers::Stride(config.rank_stride);
            create(coll, config.counts, peers, device_handle)
        })
    }
}

unsafe extern "C" fn create_v15(
    coll: Opaque,
    config: *mut ConfigV15,
    out: Out,
    device_handle: *mut *mut DeviceHandle,
) -> Code {
    // SAFETY: see the module's comment.
    unsafe {
        with_output(out, || {
            let config = config.as_ref().ok_or(Status::InvalidArgument)?;
            let peers = Peers::List(array(config.peer_array, config.peer_array_count)?.to_vec());
            create(coll, config.counts, peers, device_handle)
        })
    }
}

unsafe fn create(
    coll: Opaque,
    counts: Counts,
    peers: Peers,
    device_handle: *mut *mut DeviceHandle,
) -> Result<Opaque, Status> {
    let device_handle = NonNull::new(device_handle).ok_or(Status::InvalidArgument)?;
    let config = Config::default()
        .contexts(counts.n_contexts)
        .signals(counts.n_signals)
        .counters(counts.n_counters)
        .layout(counts.backend_version)
        .traffic_class(counts.traffic_class)
        .peers(peers);
    // SAFETY: see the module's comment.
    let context = unsafe { borrow::<Connection>(coll) }?
        .comm
        .create_context(&config)?;
    let described = context.device_handle();
    let handle = into_handle(Contexts {
        watch: context.error_watch(),
        context: UnsafeCell::new(context),
        device_handle: UnsafeCell::new(DeviceHandle {
            net_device_type: described.device_type,
            net_device_version: described.version,
            handle: described.contexts.0,
            size: described.size,
            needs_proxy_progress: described.needs_progress.into(),
        }),
    });
    // SAFETY: the handle was just made, and the output is not null.
    unsafe { device_handle.write(borrow::<Contexts>(handle)?.device_handle.get()) };
    Ok(handle)
}

unsafe extern "C" fn register(
    coll: Opaque,
    data: Opaque,
    size: usize,
    pointer_type: i32,
    flags: u64,
    out: Out,
    gin_handle: Out,
) -> Code {
    // SAFETY: see the module's comment. The host keeps the memory until it has
    // deregistered it.
    unsafe {
        with_output(out, || {
            let gin_handle = NonNull::new(gin_handle).ok_or(Status::InvalidArgument)?;
            let region = Region::new(to_handle(data), size, PointerType(pointer_type));
            let comm = &borrow::<Connection>(coll)?.comm;
            let window = comm.register(region, MrFlags::from_bits(flags))?;
            gin_handle.write(to_pointer(window.handle().0));
            Ok(into_handle(window))
        })
    }
}

unsafe extern "C" fn progress(handle: Opaque) -> Code {
    // SAFETY: see the module's comment, and that of the field.
    guarded(|| unsafe { (*borrow::<Contexts>(handle)?.context.get()).progress() })
}

unsafe extern "C" fn last_error(handle: Opaque, out: *mut u8) -> Code {
    // SAFETY: see the module's comment.
    unsafe { with_output(out, || (borrow::<Contexts>(handle)?.watch)().map(u8::from)) }
}

unsafe extern "C" fn destroy_context(handle: Opaque) -> Code {
    guarded(|| {
        // SAFETY: see the module's comment.
        let Ok(Contexts { context, .. }) = (unsafe { from_handle(handle) }) else {
            return Ok(());
        };
        context.into_inner().close()
    })
}

unsafe extern "C" fn deregister(_coll: Opaque, window: Opaque) -> Code {
    // SAFETY: see the module's comment.
    guarded(|| unsafe { from_handle::<Box<dyn Window>>(window) }?.close())
}

unsafe extern "C" fn close_coll(coll: Opaque) -> Code {
    guarded(|| {
        // SAFETY: see the module's comment.
        let Connection { comm, abort } = unsafe { from_handle(coll) }?;
        let closed = comm.close();
        drop(abort);
        closed
    })
}

unsafe extern "C" fn close_listener(listener: Opaque) -> Code {
    // SAFETY: see the module's comment.
    guarded(|| unsafe { from_handle::<Box<dyn Listener>>(listener) }?.close())
}
