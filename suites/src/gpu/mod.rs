//! Cases in which NCCL's own device code drives our proxy, on a real GPU.

pub mod cases;
mod job;
mod kernels;
mod step;

pub use job::with_progress;
pub use kernels::{Kernels, Pace};
