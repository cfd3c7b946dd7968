//! RMA back ends. Each is a Rust type behind the [`Rma`](ginproof_seams::rma::Rma)
//! seam, and a package in this folder exports it as a library for NCCL and RCCL.

mod example;
mod handles;
mod shm;
mod token;
mod verbs;

pub use example::{Counts, Example};
pub use shm::Shm;

pub use verbs::{Verbs, VerbsPort};
