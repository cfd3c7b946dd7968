//! The seams of ginproof's units: one trait for each thing that a unit calls.
//!
//! A unit holds a [`Host`] and an [`rma::Rma`], and never learns whether they
//! are real. Tests hand it the recording fakes of `ginproof-fakes`.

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
