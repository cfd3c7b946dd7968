//! The GIN table and its records, laid out as NCCL's are.
#![allow(missing_docs)] // The names of the fields are NCCL's.

use std::ffi::c_char;
use std::mem::offset_of;

use crate::abi::log::LogFn;
use crate::abi::records::NetPropertiesV12;
use crate::abi::tables::{Out, slot};
use crate::abi::{Code, Opaque};

/// `ncclGin_v14_t`.
pub type TableV14 = Table<ConnectV14, ConfigV14, PropertiesV14>;

/// `ncclGin_v15_t`.
pub type TableV15 = Table<ConnectV15, ConfigV15, PropertiesV15>;

/// The type of `connect` in version 14.
pub type ConnectV14 = slot!(
    ctx: Opaque, addresses: *const Opaque, ranks: i32, rank: i32, listener: Opaque, coll: Out,
);

/// The type of `connect` in version 15, which adds the abort flag.
pub type ConnectV15 = slot!(
    ctx: Opaque, addresses: *const Opaque, ranks: i32, rank: i32, listener: Opaque, coll: Out,
    abort: *mut u32,
);

/// Both versions have these slots, and differ in three of their types.
#[repr(C)]
pub struct Table<Connect, Config, Properties> {
    pub name: *const c_char,
    pub init: slot!(ctx: Out, comm_id: u64, logger: Option<LogFn>),
    pub devices: slot!(count: *mut i32),
    pub get_gin_properties: slot!(properties: *mut Properties),
    pub get_properties: slot!(device: i32, properties: *mut NetPropertiesV12),
    pub listen: slot!(ctx: Opaque, device: i32, address: Opaque, listener: Out),
    pub connect: Connect,
    pub create_context: slot!(
        coll: Opaque, config: *mut Config, context: Out, device_handle: *mut *mut DeviceHandle,
    ),
    pub reg_mr_sym: slot!(
        coll: Opaque, data: Opaque, size: usize, pointer_type: i32, flags: u64, window: Out,
        gin_handle: Out,
    ),
    pub reg_mr_sym_dma_buf: slot!(
        coll: Opaque, data: Opaque, size: usize, pointer_type: i32, offset: u64, fd: i32,
        flags: u64, window: Out, gin_handle: Out,
    ),
    pub dereg_mr_sym: slot!(coll: Opaque, window: Opaque),
    pub destroy_context: slot!(context: Opaque),
    pub close_coll: slot!(coll: Opaque),
    pub close_listen: slot!(listener: Opaque),
    pub gin_progress: slot!(context: Opaque),
    pub query_last_error: slot!(context: Opaque, has_error: *mut u8),
    pub finalize: slot!(ctx: Opaque),
}

// SAFETY: a table only points to code and to a constant string.
unsafe impl<Connect: Send, Config, Properties> Send for Table<Connect, Config, Properties> {}
// SAFETY: as for `Send`.
unsafe impl<Connect: Sync, Config, Properties> Sync for Table<Connect, Config, Properties> {}

/// What `getGinProperties` fills in. C's `bool` is held as a byte, since foreign code
/// writes it.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct PropertiesV14 {
    pub supports_strong_signals: u8,
    pub supports_va_signals: u8,
}

/// Version 15 adds the barrier options, of which the host proxy has none.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct PropertiesV15 {
    pub v14: PropertiesV14,
    pub barrier_options: u32,
}

/// What the configurations of both versions start with.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Counts {
    pub n_signals: i32,
    pub n_counters: i32,
    pub n_contexts: i32,
    pub queue_depth: i32,
    pub traffic_class: i32,
    pub backend_version: i32,
}

/// What `createContext` takes in version 14.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ConfigV14 {
    pub counts: Counts,
    pub rank_stride: i32,
}

/// What `createContext` takes in version 15.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ConfigV15 {
    pub counts: Counts,
    pub peer_array: *const i32,
    pub peer_array_count: i32,
}

/// `ncclNetDeviceHandle_t`. It belongs to the context that it describes.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct DeviceHandle {
    pub net_device_type: i32,
    pub net_device_version: i32,
    pub handle: u64,
    pub size: usize,
    pub needs_proxy_progress: i32,
}

const _: () = {
    assert!(size_of::<TableV14>() == 136 && size_of::<TableV15>() == 136);
    assert!(offset_of!(TableV14, get_gin_properties) == 24);
    assert!(offset_of!(TableV14, create_context) == 56);
    assert!(offset_of!(TableV14, dereg_mr_sym) == 80);
    assert!(offset_of!(TableV14, gin_progress) == 112);
    assert!(size_of::<PropertiesV14>() == 2 && size_of::<PropertiesV15>() == 8);
    assert!(size_of::<ConfigV14>() == 28 && offset_of!(Counts, backend_version) == 20);
    assert!(size_of::<ConfigV15>() == 40 && offset_of!(ConfigV15, peer_array_count) == 32);
    assert!(size_of::<DeviceHandle>() == 32 && offset_of!(DeviceHandle, size) == 16);
};
