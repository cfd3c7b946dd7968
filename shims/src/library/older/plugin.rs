//! An RMA plugin of version 14 as a GIN plugin of version 11, 12 or 13.
//!
//! Each function is sound if its caller keeps NCCL's side of that version's interface.

use std::ptr;

use ginproof_seams::abi::records::{ConfigV13, ConfigV14, NetPropertiesV12};
use ginproof_seams::abi::tables::{Out, Table, V13, V14};
use ginproof_seams::abi::{Code, Opaque};

use super::forward;

/// The properties up to `netDeviceVersion`. Every version starts so, and a proxy reads no more.
pub(super) const COMMON_PROPERTIES: usize = std::mem::offset_of!(NetPropertiesV12, virtual_ndevs);

/// `ncclGin_v11_t` or `ncclGin_v12_t`.
pub(super) type SlotsV11 = [usize; 19];

/// The `collComm` of versions 11 and 12, in which a connection is also its own contexts.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub coll: Opaque,
    pub set: Opaque,
}

pub(super) fn v13(rma: &Table<V14>) -> Table<V13> {
    Table {
        name: rma.name,
        init: rma.init,
        devices: rma.devices,
        get_rma_properties: (),
        get_properties: Some(get_properties),
        listen: rma.listen,
        connect: rma.connect,
        create_context: Some(create_context),
        reg_mr_sym: Some(register),
        reg_mr_sym_dma_buf: Some(register_dmabuf),
        dereg_mr_sym: rma.dereg_mr_sym,
        destroy_context: rma.destroy_context,
        close_coll: rma.close_coll,
        close_listen: rma.close_listen,
        iput: rma.iput,
        iput_signal: Some(put_signal),
        iget: rma.iget,
        iflush: rma.iflush,
        test: rma.test,
        rma_progress: rma.rma_progress,
        query_last_error: rma.query_last_error,
        finalize: rma.finalize,
    }
}

/// Only the slots that such a proxy calls are filled.
pub(super) fn v11_or_v12(rma: &Table<V14>, version: u32) -> SlotsV11 {
    let (put, put_signal) = match version {
        11 => (put_v11 as *const (), put_signal_v11 as *const ()),
        _ => (put_v12 as _, put_signal_v12 as _),
    };
    let progress = rma.rma_progress.map_or(ptr::null(), |_| progress_v11 as _);
    let mut slots = SlotsV11::default();
    for (slot, function) in [
        (3, get_properties as *const ()),
        (7, register_v11 as _),
        (8, register_dmabuf_v11 as _),
        (9, deregister_v11 as _),
        (13, put),
        (14, put_signal),
        (15, test_v11 as _),
        (16, progress),
    ] {
        slots[slot] = function.expose_provenance();
    }
    slots
}

/// Defines functions whose bodies are `unsafe` blocks.
macro_rules! slots {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        pub(super) unsafe extern "C" fn $name($($argument: $type),*) -> Code {
            // SAFETY: see the module's comment.
            unsafe { $body }
        }
    )*};
}
pub(super) use slots;

slots! {
    fn get_properties(device: i32, out: *mut NetPropertiesV12) {
        let mut all = NetPropertiesV12::default();
        let code = forward!(get_properties(device, &mut all));
        ptr::copy_nonoverlapping((&raw const all).cast::<u8>(), out.cast(), COMMON_PROPERTIES);
        code
    }

    fn create_context(coll: Opaque, config: *mut ConfigV13, set: Out, _device_handle: Out) {
        let ConfigV13 { n_contexts, traffic_class, .. } = *config;
        let mut config = ConfigV14 { n_contexts, traffic_class, rank_stride: 1 };
        forward!(create_context(coll, &mut config, set))
    }

    fn register(
        coll: Opaque, data: Opaque, size: usize, kind: i32, flags: u64, mr: Out, gin_handle: Out,
    ) {
        with_gin_handle(forward!(reg_mr_sym(coll, data, size, kind, flags, mr)), mr, gin_handle)
    }

    fn register_dmabuf(
        coll: Opaque, data: Opaque, size: usize, kind: i32, offset: u64, fd: i32, flags: u64,
        mr: Out, gin_handle: Out,
    ) {
        let code = forward!(reg_mr_sym_dma_buf(coll, data, size, kind, offset, fd, flags, mr));
        with_gin_handle(code, mr, gin_handle)
    }

    fn put_signal(
        set: Opaque, context: i32, from: u64, source: Opaque, size: usize, to: u64,
        destination: Opaque, rank: u32, at: u64, word: Opaque, value: u64, op: u32, request: Out,
    ) {
        // Before version 14 every signal is strong.
        forward!(iput_signal(
            set, context, from, source, size, to, destination, rank, at, word, value, op, true,
            request
        ))
    }

    fn register_v11(
        link: &Link, data: Opaque, size: usize, kind: i32, flags: u64, mr: Out, gin_handle: Out,
    ) {
        register(link.coll, data, size, kind, flags, mr, gin_handle)
    }

    fn register_dmabuf_v11(
        link: &Link, data: Opaque, size: usize, kind: i32, offset: u64, fd: i32, flags: u64,
        mr: Out, gin_handle: Out,
    ) {
        register_dmabuf(link.coll, data, size, kind, offset, fd, flags, mr, gin_handle)
    }

    fn deregister_v11(link: &Link, mr: Opaque) {
        forward!(dereg_mr_sym(link.coll, mr))
    }

    fn put_v12(
        link: &Link, from: u64, source: Opaque, size: usize, to: u64, destination: Opaque,
        rank: u32, context: i32, request: Out,
    ) {
        forward!(iput(link.set, context, from, source, size, to, destination, rank, request))
    }

    fn put_v11(
        link: &Link, from: u64, source: Opaque, size: usize, to: u64, destination: Opaque,
        rank: u32, request: Out,
    ) {
        put_v12(link, from, source, size, to, destination, rank, 0, request)
    }

    fn put_signal_v12(
        link: &Link, from: u64, source: Opaque, size: usize, to: u64, destination: Opaque,
        rank: u32, at: u64, word: Opaque, value: u64, op: u32, context: i32, request: Out,
    ) {
        put_signal(
            link.set, context, from, source, size, to, destination, rank, at, word, value, op,
            request,
        )
    }

    fn put_signal_v11(
        link: &Link, from: u64, source: Opaque, size: usize, to: u64, destination: Opaque,
        rank: u32, at: u64, word: Opaque, value: u64, op: u32, request: Out,
    ) {
        put_signal_v12(
            link, from, source, size, to, destination, rank, at, word, value, op, 0, request,
        )
    }

    fn test_v11(link: &Link, request: Opaque, done: *mut i32) {
        forward!(test(link.coll, request, done))
    }

    fn progress_v11(link: &Link) {
        forward!(rma_progress(link.set))
    }
}

/// Kernels name a window by the plugin's own handle, as they do with NCCL's verbs plugin.
unsafe fn with_gin_handle(code: Code, mr: Out, gin_handle: Out) -> Code {
    if code == 0 {
        // SAFETY: both are the caller's outputs, and the first has just been written.
        unsafe { gin_handle.write(mr.read()) };
    }
    code
}
