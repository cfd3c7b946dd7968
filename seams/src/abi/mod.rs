//! NCCL's RMA plugin interface in C, in both directions.
//!
//! [`export`] puts an [`Rma`](crate::rma::Rma) behind a C table of version 14 to 17.
//! [`load`] puts a library's table of version 13 to 17 behind `Rma`.

mod boundary;
pub mod export;
pub mod gin;
pub mod load;
pub mod log;
pub mod records;
pub mod tables;

use std::ffi::c_void;

/// A handle, or any other untyped pointer.
pub type Opaque = *mut c_void;

/// `ncclResult_t`. [`Status::check`](crate::Status::check) reads one.
pub type Code = u32;

/// The pointer that stands for `handle` in C.
pub(crate) fn to_pointer(handle: u64) -> Opaque {
    std::ptr::with_exposed_provenance_mut(handle as usize)
}

/// The number that stands for the C handle `pointer`.
pub fn to_handle(pointer: Opaque) -> u64 {
    pointer.expose_provenance() as u64
}
