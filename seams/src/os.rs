//! The few operating-system calls that the units make.
//!
//! ```
//! use ginproof_seams::os::{Os, System};
//!
//! assert!(System.page_size().is_power_of_two());
//! ```

use crate::Status;

/// A file descriptor that came from a seam, and goes back by [`Os::close`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fd(pub i32);

/// The operating system.
pub trait Os: Send + Sync {
    /// The size of a page of host memory, a power of two.
    fn page_size(&self) -> usize;

    /// Closes `fd`. It must not be closed again, even after an error.
    ///
    /// # Safety
    ///
    /// The caller must own `fd`.
    unsafe fn close(&self, fd: Fd) -> Result<(), Status>;
}

/// The real operating system.
#[derive(Clone, Copy, Debug, Default)]
pub struct System;

impl Os for System {
    fn page_size(&self) -> usize {
        // SAFETY: `sysconf` takes no pointer, and always knows the page size.
        unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
    }

    unsafe fn close(&self, fd: Fd) -> Result<(), Status> {
        // SAFETY: the caller owns the descriptor.
        match unsafe { libc::close(fd.0) } {
            0 => Ok(()),
            _ => Err(Status::System),
        }
    }
}
