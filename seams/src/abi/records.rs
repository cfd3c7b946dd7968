//! The records that cross the plugin interface, laid out as NCCL's are.

use std::ffi::c_char;
use std::mem::offset_of;

use crate::rma::MrFlags;

/// The bit of `optFlags` that carries the aggregation hint.
pub const AGGREGATE_REQUESTS: u32 = 1;

const FORCE_SO: u64 = 1;
const SIGNAL_NEVER_RESET: u64 = 2;

impl MrFlags {
    /// Reads `mrFlags`. Bits that NCCL has yet to define are ignored.
    pub fn from_bits(bits: u64) -> Self {
        Self {
            force_strong_order: bits & FORCE_SO != 0,
            signal_never_reset: bits & SIGNAL_NEVER_RESET != 0,
        }
    }

    /// The value of `mrFlags`.
    pub fn bits(self) -> u64 {
        let mut bits = 0;
        if self.force_strong_order {
            bits |= FORCE_SO;
        }
        if self.signal_never_reset {
            bits |= SIGNAL_NEVER_RESET;
        }
        bits
    }
}

/// `ncclNetProperties_v12_t`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
#[allow(missing_docs)] // The names are NCCL's.
pub struct NetPropertiesV12 {
    pub name: *const c_char,
    pub pci_path: *const c_char,
    pub guid: u64,
    pub ptr_support: i32,
    pub reg_is_global: i32,
    pub force_flush: i32,
    pub speed: i32,
    pub port: i32,
    pub latency: f32,
    pub max_comms: i32,
    pub max_recvs: i32,
    pub net_device_type: i32,
    pub net_device_version: i32,
    pub virtual_ndevs: i32,
    pub virtual_devs: [i32; 8],
    pub max_p2p_bytes: usize,
    pub max_coll_bytes: usize,
    pub max_multi_request_size: i32,
    pub rail_id: i16,
    pub plane_id: i16,
}

/// What `createContext` takes in version 13, where it is the GIN table's.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
#[allow(missing_docs)]
pub struct ConfigV13 {
    pub n_signals: i32,
    pub n_counters: i32,
    pub n_contexts: i32,
    pub queue_depth: i32,
    pub traffic_class: i32,
}

/// What `createContext` takes in versions 14 to 16.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[allow(missing_docs)]
pub struct ConfigV14 {
    pub n_contexts: i32,
    pub traffic_class: i32,
    pub rank_stride: i32,
}

/// What `createContext` takes in version 17.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[allow(missing_docs)]
pub struct ConfigV17 {
    pub n_contexts: i32,
    pub traffic_class: i32,
    pub peer_array: *const i32,
    pub peer_array_count: i32,
}

/// What `getRmaProperties` fills in.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct RmaProperties {
    /// A C `bool`, held as a byte because foreign code writes it.
    pub flushes_all_puts_on_any_signal: u8,
}

const _: () = {
    assert!(size_of::<NetPropertiesV12>() == 128);
    assert!(offset_of!(NetPropertiesV12, ptr_support) == 24);
    assert!(offset_of!(NetPropertiesV12, speed) == 36);
    assert!(offset_of!(NetPropertiesV12, max_recvs) == 52);
    assert!(offset_of!(NetPropertiesV12, net_device_type) == 56);
    assert!(offset_of!(NetPropertiesV12, virtual_devs) == 68);
    assert!(offset_of!(NetPropertiesV12, max_p2p_bytes) == 104);
    assert!(offset_of!(NetPropertiesV12, plane_id) == 126);
    assert!(size_of::<ConfigV13>() == 20 && offset_of!(ConfigV13, n_contexts) == 8);
    assert!(size_of::<ConfigV14>() == 12 && offset_of!(ConfigV14, rank_stride) == 8);
    assert!(size_of::<ConfigV17>() == 24 && offset_of!(ConfigV17, peer_array_count) == 16);
    assert!(size_of::<RmaProperties>() == 1);
};
