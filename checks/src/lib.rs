//! The runners of `check`, `replay`, `testbed` and `torture`. Each returns the harness's report.
//!
//! This crate is internal to the `ginproof` program, and may change in any release.

#![allow(missing_docs)]

#[cfg(feature = "hw")]
pub mod devices;
pub mod library;
pub mod plugin;
pub mod replay;
pub mod rma;
#[cfg(feature = "hw")]
pub mod runtime;
pub mod testbed;
pub mod torture;

mod accepted;
mod implementation;
mod occurrence;
mod released;
mod summary;

pub use accepted::Accepted;
pub use ginproof_fakes::Fault;
pub use implementation::Implementation;
