//! NCCL's RMA plugin interface in C, in both directions.
//!
//! [`export`] puts an [`Rma`](crate::rma::Rma) behind a C table of version 14 to 17.
//! [`load`] puts a library's table of version 13 to 17 behind `Rma`.

pub mod export;
pub mod load;

// No part of the API: these are for ginproof's own checks, and follow NCCL's headers.
#[doc(hidden)]
pub mod gin;
#[doc(hidden)]
pub mod log;
#[doc(hidden)]
pub mod records;
#[doc(hidden)]
pub mod tables;

use std::ffi::c_void;

/// A handle, or any other untyped pointer.
#[doc(hidden)]
pub type Opaque = *mut c_void;

/// `ncclResult_t`. [`Status::check`](crate::Status::check) reads one.
#[doc(hidden)]
pub type Code = u32;

/// The pointer that stands for `handle` in C.
pub(crate) fn to_pointer(handle: u64) -> Opaque {
    std::ptr::with_exposed_provenance_mut(handle as usize)
}

/// The number that stands for the C handle `pointer`.
#[doc(hidden)]
pub fn to_handle(pointer: Opaque) -> u64 {
    pointer.expose_provenance() as u64
}
