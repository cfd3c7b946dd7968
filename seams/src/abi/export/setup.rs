//! The entry points for set-up and teardown.
//!
//! Each is sound if its caller keeps NCCL's side of the interface: an output is null
//! or writable, and an array is as long as its count says.

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::plugin::Plugin;
use crate::abi::boundary::{array, guarded, listener_addresses, non_negative, with_output};
use crate::abi::log::{self, LogFn};
use crate::abi::records::{ConfigV14, ConfigV17, NetPropertiesV12, RmaProperties};
use crate::abi::tables::Out;
use crate::abi::{Code, Opaque, to_handle, to_pointer};
use crate::os::Fd;
use crate::rma::{
    Address, BorrowedAbort, Coll, ContextConfig, ContextSet, Listener, Mr, MrFlags, Peers, Rma,
};
use crate::{PointerType, Region, Status};

/// The largest transfer that NCCL lets a network advertise.
const MAX_NET_BYTES: usize = 1 << 40;

pub unsafe extern "C" fn init<P: Plugin>(ctx: Out, _comm_id: u64, logger: Option<LogFn>) -> Code {
    let start = || {
        if let Some(logger) = logger {
            // SAFETY: the host's logger takes a printf format, and is never unloaded.
            unsafe { log::forward_to(logger) };
        }
        // No call reads the context: hosts don't always pass back the right one (R31).
        P::rma().map(|_| ptr::null_mut())
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(ctx, start) }
}

pub extern "C" fn finalize<P: Plugin>(_ctx: Opaque) -> Code {
    guarded(|| {
        P::finalize();
        Ok(())
    })
}

pub unsafe extern "C" fn devices<P: Plugin>(count: *mut i32) -> Code {
    // SAFETY: see the module's comment.
    unsafe { with_output(count, || Ok(P::rma()?.devices()? as i32)) }
}

pub unsafe extern "C" fn get_properties<P: Plugin>(
    device: i32,
    properties: *mut NetPropertiesV12,
) -> Code {
    let describe = || {
        let known = P::rma()?.properties(non_negative(device)?)?;
        Ok(NetPropertiesV12 {
            name: interned(&known.name)?,
            pci_path: known
                .pci_path
                .as_deref()
                .map_or(Ok(ptr::null()), interned)?,
            guid: known.guid,
            ptr_support: known.pointer_support.0,
            speed: known.speed,
            port: known.port,
            max_comms: i32::MAX,
            max_recvs: known.max_recvs,
            net_device_type: known.device_type,
            virtual_ndevs: 1,
            virtual_devs: [device, 0, 0, 0, 0, 0, 0, 0],
            max_p2p_bytes: MAX_NET_BYTES,
            max_coll_bytes: MAX_NET_BYTES,
            max_multi_request_size: 1,
            rail_id: -1,
            plane_id: -1,
            ..NetPropertiesV12::default()
        })
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(properties, describe) }
}

/// `text` as a C string that lasts for ever, since the host keeps the pointer (R3).
fn interned(text: &str) -> Result<*const c_char, Status> {
    static STRINGS: Mutex<BTreeSet<&'static CStr>> = Mutex::new(BTreeSet::new());
    let text = CString::new(text).map_err(|_| Status::Internal)?;
    let mut strings = STRINGS.lock().unwrap_or_else(PoisonError::into_inner);
    let known = strings.get(text.as_c_str()).copied();
    let lasting = known.unwrap_or_else(|| Box::leak(text.into_boxed_c_str()));
    strings.insert(lasting);
    Ok(lasting.as_ptr())
}

pub unsafe extern "C" fn get_rma_properties<P: Plugin>(
    coll: Opaque,
    properties: *mut RmaProperties,
) -> Code {
    let describe = || {
        let known = P::rma()?.coll_properties(Coll(to_handle(coll)))?;
        Ok(RmaProperties {
            flushes_all_puts_on_any_signal: known.flushes_all_puts_on_any_signal.into(),
        })
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(properties, describe) }
}

pub unsafe extern "C" fn listen<P: Plugin>(
    _ctx: Opaque,
    device: i32,
    address: Opaque,
    listener: Out,
) -> Code {
    let start = || {
        // SAFETY: the host has room for 128 bytes there.
        let address = unsafe { address.cast::<[u8; 128]>().as_mut() };
        let address = address.ok_or(Status::InvalidArgument)?;
        let (listener, Address(bytes)) = P::rma()?.listen(non_negative(device)?)?;
        *address = bytes;
        Ok(to_pointer(listener.0))
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(listener, start) }
}

/// The abort flags of open connections, by plugin and handle. A plugin with no state may
/// give two connections one handle. Closing either ends both borrows, since either flag may go.
type AbortFlags = BTreeMap<(TypeId, u64), Vec<BorrowedAbort>>;

fn abort_flags() -> MutexGuard<'static, AbortFlags> {
    static FLAGS: Mutex<AbortFlags> = Mutex::new(BTreeMap::new());
    FLAGS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub unsafe extern "C" fn connect<P: Plugin>(
    _ctx: Opaque,
    addresses: *const Opaque,
    ranks: i32,
    rank: i32,
    listener: Opaque,
    coll: Out,
    abort: *mut u32,
) -> Code {
    let join = || {
        // SAFETY: see the module's comment.
        let addresses = unsafe { listener_addresses(addresses, ranks) }?;
        // SAFETY: the flag is the communicator's, which outlives its connections. The borrow
        // ends here if there is no connection, and otherwise in `close_coll`.
        let abort = unsafe { BorrowedAbort::new(abort) };
        let listener = Listener(to_handle(listener));
        let coll = P::rma()?.connect(listener, &addresses, non_negative(rank)?, abort.flag())?;
        abort_flags()
            .entry((TypeId::of::<P>(), coll.0))
            .or_default()
            .push(abort);
        Ok(to_pointer(coll.0))
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(coll, join) }
}

pub unsafe extern "C" fn connect_v14<P: Plugin>(
    ctx: Opaque,
    addresses: *const Opaque,
    ranks: i32,
    rank: i32,
    listener: Opaque,
    coll: Out,
) -> Code {
    // SAFETY: the same contract, and the flag may be null.
    unsafe { connect::<P>(ctx, addresses, ranks, rank, listener, coll, ptr::null_mut()) }
}

pub unsafe extern "C" fn create_context<P: Plugin>(
    coll: Opaque,
    config: *mut ConfigV17,
    set: Out,
) -> Code {
    let create = || {
        // SAFETY: it is null or points to a configuration.
        let config = unsafe { config.as_ref() }.ok_or(Status::InvalidArgument)?;
        // SAFETY: see the module's comment.
        let peers = unsafe { array(config.peer_array, config.peer_array_count) }?;
        let peers = Peers::List(peers.to_vec());
        create_set::<P>(coll, config.n_contexts, config.traffic_class, peers)
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(set, create) }
}

pub unsafe extern "C" fn create_context_v14<P: Plugin>(
    coll: Opaque,
    config: *mut ConfigV14,
    set: Out,
) -> Code {
    let create = || {
        // SAFETY: it is null or points to a configuration.
        let config = unsafe { config.as_ref() }.ok_or(Status::InvalidArgument)?;
        let peers = Peers::Stride(config.rank_stride);
        create_set::<P>(coll, config.n_contexts, config.traffic_class, peers)
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(set, create) }
}

fn create_set<P: Plugin>(
    coll: Opaque,
    contexts: i32,
    traffic_class: i32,
    peers: Peers,
) -> Result<Opaque, Status> {
    let config = ContextConfig {
        contexts: non_negative(contexts)?,
        traffic_class,
        peers,
    };
    let set = P::rma()?.create_context(Coll(to_handle(coll)), config)?;
    Ok(to_pointer(set.0))
}

pub unsafe extern "C" fn register<P: Plugin>(
    coll: Opaque,
    data: Opaque,
    size: usize,
    pointer_type: i32,
    flags: u64,
    mr: Out,
) -> Code {
    // SAFETY: the host keeps the memory until it has deregistered it.
    let region = unsafe { Region::new(to_handle(data), size, PointerType(pointer_type)) };
    let (coll, flags) = (Coll(to_handle(coll)), MrFlags::from_bits(flags));
    let register = || Ok(to_pointer(P::rma()?.register(coll, region, flags)?.0));
    // SAFETY: see the module's comment.
    unsafe { with_output(mr, register) }
}

pub unsafe extern "C" fn register_dmabuf<P: Plugin>(
    coll: Opaque,
    data: Opaque,
    size: usize,
    pointer_type: i32,
    offset: u64,
    fd: i32,
    flags: u64,
    mr: Out,
) -> Code {
    // SAFETY: the host keeps the memory until it has deregistered it.
    let region = unsafe { Region::new(to_handle(data), size, PointerType(pointer_type)) };
    let (coll, flags) = (Coll(to_handle(coll)), MrFlags::from_bits(flags));
    let register = || {
        let mr = P::rma()?.register_dmabuf(coll, region, Fd(fd), offset, flags)?;
        Ok(to_pointer(mr.0))
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(mr, register) }
}

pub extern "C" fn deregister<P: Plugin>(coll: Opaque, mr: Opaque) -> Code {
    guarded(|| P::rma()?.deregister(Coll(to_handle(coll)), Mr(to_handle(mr))))
}

pub extern "C" fn destroy_context<P: Plugin>(set: Opaque) -> Code {
    guarded(|| P::rma()?.destroy_context(ContextSet(to_handle(set))))
}

pub extern "C" fn close_coll<P: Plugin>(coll: Opaque) -> Code {
    // Taken out first, since another thread's `connect` may be given the handle next.
    let _ends_on_return = abort_flags().remove(&(TypeId::of::<P>(), to_handle(coll)));
    guarded(|| P::rma()?.close_coll(Coll(to_handle(coll))))
}

pub extern "C" fn close_listener<P: Plugin>(listener: Opaque) -> Code {
    guarded(|| P::rma()?.close_listener(Listener(to_handle(listener))))
}
