//! The tables that a plugin exports as `ncclRmaPlugin_vN`.
//!
//! The versions have the same slots in the same order, so they are one [`Table`],
//! and a [`Version`] names the slots whose types differ.

use std::ffi::c_char;
use std::mem::offset_of;

use super::log::LogFn;
use super::records::{ConfigV13, ConfigV14, ConfigV17, NetPropertiesV12, RmaProperties};
use super::{Code, Opaque};

/// Where a call leaves the handle that it made.
pub type Out = *mut Opaque;

/// The type of a slot that may be null. The parameters' names are for the reader.
macro_rules! slot {
    ($($name:ident: $type:ty),* $(,)?) => {
        Option<unsafe extern "C" fn($($name: $type),*) -> Code>
    };
}
pub(super) use slot;

/// Calls a slot. A null one is invalid usage, as it is to NCCL's proxy.
macro_rules! call {
    ($slot:expr, $($argument:expr),*) => {
        match $slot {
            // SAFETY: whoever imported the table vouched for its code. Outputs are the
            // caller's locals, and callers pass only live handles.
            Some(function) => Status::check(unsafe { function($($argument),*) }),
            None => Err(Status::InvalidUsage),
        }
    };
}
pub(super) use call;

/// The table of version `V`.
#[repr(C)]
#[allow(missing_docs)] // The names are NCCL's.
pub struct Table<V: Version> {
    pub name: *const c_char,
    pub init: slot!(ctx: Out, comm_id: u64, logger: Option<LogFn>),
    pub devices: slot!(count: *mut i32),
    /// Takes no room before version 16.
    pub get_rma_properties: V::GetRmaProperties,
    pub get_properties: slot!(device: i32, properties: *mut NetPropertiesV12),
    pub listen: slot!(ctx: Opaque, device: i32, address: Opaque, listener: Out),
    pub connect: V::Connect,
    pub create_context: V::CreateContext,
    pub reg_mr_sym: V::Register,
    pub reg_mr_sym_dma_buf: V::RegisterDmaBuf,
    pub dereg_mr_sym: slot!(coll: Opaque, mr: Opaque),
    pub destroy_context: slot!(set: Opaque),
    pub close_coll: slot!(coll: Opaque),
    pub close_listen: slot!(listener: Opaque),
    pub iput: V::Transfer,
    pub iput_signal: V::PutSignal,
    pub iget: V::Transfer,
    pub iflush: slot!(set: Opaque, context: i32, mr: Opaque, rank: u32, request: Out),
    pub test: slot!(coll: Opaque, request: Opaque, done: *mut i32),
    pub rma_progress: slot!(set: Opaque),
    pub query_last_error: slot!(set: Opaque, has_error: *mut u8),
    pub finalize: slot!(ctx: Opaque),
}

impl<V: Version> Clone for Table<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V: Version> Copy for Table<V> {}

// SAFETY: a table only points to code and to a constant string.
unsafe impl<V: Version> Send for Table<V> {}
// SAFETY: as for `Send`.
unsafe impl<V: Version> Sync for Table<V> {}

/// The slots whose types depend on the version.
#[allow(missing_docs)]
pub trait Version: Copy {
    type GetRmaProperties: Copy;
    type Connect: Copy;
    type CreateContext: Copy;
    type Register: Copy;
    type RegisterDmaBuf: Copy;
    type Transfer: Copy;
    type PutSignal: Copy;
}

macro_rules! versions {
    ($($(#[$doc:meta])* $version:ident { $($slot:ident = $type:ty;)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $version;

        impl Version for $version {
            $(type $slot = $type;)*
        }
    )*};
}

versions! {
    /// The table that RMA and GIN plugins shared. Its extra outputs are for GIN.
    V13 {
        GetRmaProperties = ();
        Connect = slot!(
            ctx: Opaque, addresses: *const Opaque, ranks: i32, rank: i32, listener: Opaque,
            coll: Out,
        );
        CreateContext = slot!(coll: Opaque, config: *mut ConfigV13, set: Out, device_handle: Out);
        Register = slot!(
            coll: Opaque, data: Opaque, size: usize, pointer_type: i32, flags: u64, mr: Out,
            gin_handle: Out,
        );
        RegisterDmaBuf = slot!(
            coll: Opaque, data: Opaque, size: usize, pointer_type: i32, offset: u64, fd: i32,
            flags: u64, mr: Out, gin_handle: Out,
        );
        Transfer = slot!(
            set: Opaque, context: i32, source_offset: u64, source: Opaque, size: usize,
            destination_offset: u64, destination: Opaque, rank: u32, request: Out,
        );
        PutSignal = slot!(
            set: Opaque, context: i32, source_offset: u64, source: Opaque, size: usize,
            destination_offset: u64, destination: Opaque, rank: u32, signal_offset: u64,
            signal: Opaque, value: u64, op: u32, request: Out,
        );
    }
    /// Drops the outputs for GIN; adds the rank stride and weak signals.
    V14 {
        GetRmaProperties = ();
        Connect = <V13 as Version>::Connect;
        CreateContext = slot!(coll: Opaque, config: *mut ConfigV14, set: Out);
        Register = slot!(
            coll: Opaque, data: Opaque, size: usize, pointer_type: i32, flags: u64, mr: Out,
        );
        RegisterDmaBuf = slot!(
            coll: Opaque, data: Opaque, size: usize, pointer_type: i32, offset: u64, fd: i32,
            flags: u64, mr: Out,
        );
        Transfer = <V13 as Version>::Transfer;
        PutSignal = slot!(
            set: Opaque, context: i32, source_offset: u64, source: Opaque, size: usize,
            destination_offset: u64, destination: Opaque, rank: u32, signal_offset: u64,
            signal: Opaque, value: u64, op: u32, strong: bool, request: Out,
        );
    }
    /// Adds the aggregation hint.
    V15 {
        GetRmaProperties = ();
        Connect = <V14 as Version>::Connect;
        CreateContext = <V14 as Version>::CreateContext;
        Register = <V14 as Version>::Register;
        RegisterDmaBuf = <V14 as Version>::RegisterDmaBuf;
        Transfer = slot!(
            set: Opaque, context: i32, source_offset: u64, source: Opaque, size: usize,
            destination_offset: u64, destination: Opaque, rank: u32, options: u32, request: Out,
        );
        PutSignal = slot!(
            set: Opaque, context: i32, source_offset: u64, source: Opaque, size: usize,
            destination_offset: u64, destination: Opaque, rank: u32, signal_offset: u64,
            signal: Opaque, value: u64, op: u32, strong: bool, options: u32, request: Out,
        );
    }
    /// Adds `getRmaProperties`.
    V16 {
        GetRmaProperties = slot!(coll: Opaque, properties: *mut RmaProperties);
        Connect = <V15 as Version>::Connect;
        CreateContext = <V15 as Version>::CreateContext;
        Register = <V15 as Version>::Register;
        RegisterDmaBuf = <V15 as Version>::RegisterDmaBuf;
        Transfer = <V15 as Version>::Transfer;
        PutSignal = <V15 as Version>::PutSignal;
    }
    /// Adds the abort flag, and lists the peers in place of a stride.
    V17 {
        GetRmaProperties = <V16 as Version>::GetRmaProperties;
        Connect = slot!(
            ctx: Opaque, addresses: *const Opaque, ranks: i32, rank: i32, listener: Opaque,
            coll: Out, abort: *mut u32,
        );
        CreateContext = slot!(coll: Opaque, config: *mut ConfigV17, set: Out);
        Register = <V16 as Version>::Register;
        RegisterDmaBuf = <V16 as Version>::RegisterDmaBuf;
        Transfer = <V16 as Version>::Transfer;
        PutSignal = <V16 as Version>::PutSignal;
    }
}

/// Stops the build unless the slots lie where NCCL's do, `$shift` bytes later for
/// `getRmaProperties`.
macro_rules! assert_layout {
    ($($version:ty: $shift:literal),*) => {$(
        const _: () = {
            assert!(offset_of!(Table<$version>, devices) == 16);
            assert!(offset_of!(Table<$version>, get_properties) == 24 + $shift);
            assert!(offset_of!(Table<$version>, connect) == 40 + $shift);
            assert!(offset_of!(Table<$version>, reg_mr_sym) == 56 + $shift);
            assert!(offset_of!(Table<$version>, dereg_mr_sym) == 72 + $shift);
            assert!(offset_of!(Table<$version>, close_coll) == 88 + $shift);
            assert!(offset_of!(Table<$version>, iput) == 104 + $shift);
            assert!(offset_of!(Table<$version>, iget) == 120 + $shift);
            assert!(offset_of!(Table<$version>, test) == 136 + $shift);
            assert!(offset_of!(Table<$version>, query_last_error) == 152 + $shift);
            assert!(size_of::<Table<$version>>() == 168 + $shift);
        };
    )*};
}

assert_layout!(V13: 0, V14: 0, V15: 0, V16: 8, V17: 8);
