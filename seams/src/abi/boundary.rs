//! What every C entry point needs: no panic may leave it, and its arguments are checked.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Code, Opaque};
use crate::Status;
use crate::rma::Address;

/// Runs the body of a C entry point, which a panic must not leave.
pub fn guarded(body: impl FnOnce() -> Result<(), Status>) -> Code {
    Status::code(catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Status::Internal)))
}

/// The same for an entry point with an output. That is checked first, so that
/// nothing is made which the caller can't be given.
///
/// # Safety
///
/// `out` must be null or writable.
pub unsafe fn with_output<T>(out: *mut T, body: impl FnOnce() -> Result<T, Status>) -> Code {
    guarded(|| {
        if out.is_null() {
            return Err(Status::InvalidArgument);
        }
        let value = body()?;
        // SAFETY: it is not null, so by this function's contract it is writable.
        unsafe { out.write(value) };
        Ok(())
    })
}

/// A C `int` that counts or numbers something.
pub fn non_negative(number: i32) -> Result<u32, Status> {
    number.try_into().map_err(|_| Status::InvalidArgument)
}

/// # Safety
///
/// `first` must be null or point to `ranks` pointers, each null or to 128 bytes.
pub unsafe fn listener_addresses(first: *const Opaque, ranks: i32) -> Result<Vec<Address>, Status> {
    // SAFETY: this function's contract.
    let pointers = unsafe { array(first, ranks) }?;
    // SAFETY: as above.
    let read = |bytes: &Opaque| unsafe { bytes.cast::<[u8; 128]>().as_ref().copied() };
    let addresses: Option<_> = pointers.iter().map(|p| read(p).map(Address)).collect();
    addresses.ok_or(Status::InvalidArgument)
}

/// # Safety
///
/// `first` must be null or point to `count` items that outlast `'a`.
pub unsafe fn array<'a, T>(first: *const T, count: i32) -> Result<&'a [T], Status> {
    match non_negative(count)? {
        0 => Ok(&[]),
        _ if first.is_null() => Err(Status::InvalidArgument),
        // SAFETY: this function's contract.
        count => Ok(unsafe { std::slice::from_raw_parts(first, count as usize) }),
    }
}
