//! What a symmetric window needs from the rest of its communicator.
//!
//! ```
//! use ginproof_seams::DevicePtr;
//! use ginproof_seams::registry::{NoRegistry, Registry};
//!
//! let registration = NoRegistry.register(DevicePtr(0x1000), 64).unwrap();
//! assert_eq!(NoRegistry.deregister(registration), Ok(()));
//! ```

use crate::{DevicePtr, Status};

/// A buffer's entry in the communicator's registration cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocalRegistration(pub u64);

/// A communicator's registration cache, symmetric kernels and multicast teams. No call
/// waits for another rank.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait Registry: Send + Sync {
    /// `ncclCommRegister`.
    fn register(&self, buffer: DevicePtr, bytes: usize) -> Result<LocalRegistration, Status>;

    /// `ncclCommDeregister`.
    fn deregister(&self, registration: LocalRegistration) -> Result<(), Status>;

    /// Sets up the symmetric kernels, for the communicator's lifetime.
    fn prepare_kernels(&self) -> Result<(), Status>;

    /// Binds the memory of this rank's `slice` to the multicast teams. HIP has none.
    fn bind(&self, slice: DevicePtr, bytes: usize) -> Result<(), Status>;

    /// Undoes [`Registry::bind`].
    fn unbind(&self, slice: DevicePtr) -> Result<(), Status>;
}

/// For a communicator that has no cache, no kernels and no multicast teams.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoRegistry;

impl Registry for NoRegistry {
    fn register(&self, buffer: DevicePtr, _: usize) -> Result<LocalRegistration, Status> {
        Ok(LocalRegistration(buffer.0))
    }

    fn deregister(&self, _: LocalRegistration) -> Result<(), Status> {
        Ok(())
    }

    fn prepare_kernels(&self) -> Result<(), Status> {
        Ok(())
    }

    fn bind(&self, _: DevicePtr, _: usize) -> Result<(), Status> {
        Ok(())
    }

    fn unbind(&self, _: DevicePtr) -> Result<(), Status> {
        Ok(())
    }
}
