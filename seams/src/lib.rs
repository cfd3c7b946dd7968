//! The seams of ginproof's units: one trait for each thing that a unit calls.
//!
//! A unit holds a [`Host`] and an [`rma::Rma`], and never learns whether they
//! are real. Tests hand it the recording fakes of `ginproof-fakes`.
//!
//! ```
//! use ginproof_seams::alloc::Allocator;
//! use ginproof_seams::{DevicePtr, Status};
//!
//! /// A unit: it can't tell a fake allocator from a real one.
//! fn publish(allocator: &dyn Allocator, bytes: &[u8]) -> Result<DevicePtr, Status> {
//!     let block = allocator.device(bytes.len())?;
//!     // SAFETY: the block is ours, and nobody has seen it.
//!     let undo = |_: &Status| _ = unsafe { allocator.free_device(block) };
//!     allocator.upload(block, bytes).inspect_err(undo)?;
//!     Ok(block)
//! }
//!
//! // A status becomes NCCL's number only at the boundary with C.
//! assert_eq!(Status::code(Err(Status::System)), 2);
//! ```
//!
//! The modules of `ginproof-fakes` have an example of each seam in use.
//!
//! The feature `mock` adds mockall's mock beside some traits: `MockExit`, `MockParams`,
//! `MockRegistry`, `MockRma`, and one for each trait of [`gin`].
//!
//! You may implement these traits: a method that a later release adds has a default.

pub mod abi;
pub mod alloc;
pub mod bootstrap;
pub mod exit;
pub mod gin;
pub mod group;
pub mod heap;
pub mod hip;
pub mod os;
pub mod params;
pub mod registry;
pub mod rma;
pub mod verbs;

mod address;
mod owner;
mod status;

use std::sync::Arc;

pub use address::{DevicePtr, HostPtr, PointerType, Region};
pub use owner::{Failed, Owner};
pub use status::Status;

/// The seams that are used for set-up and teardown, where dispatch costs nothing.
#[derive(Clone)]
#[non_exhaustive]
pub struct Host {
    /// The GPU runtime.
    pub hip: Arc<dyn hip::Hip>,
    /// Where memory comes from.
    pub allocator: Arc<dyn alloc::Allocator>,
    /// The `NCCL_*` variables.
    pub params: Arc<dyn params::Params>,
    /// The operating system.
    pub os: Arc<dyn os::Os>,
}

impl Host {
    /// A host with these seams.
    pub fn new(
        hip: Arc<dyn hip::Hip>,
        allocator: Arc<dyn alloc::Allocator>,
        params: Arc<dyn params::Params>,
        os: Arc<dyn os::Os>,
    ) -> Self {
        Self {
            hip,
            allocator,
            params,
            os,
        }
    }
}
