//! The bytes that the GIN host proxy shares with a GPU.
//!
//! A kernel finds its rings through a `GpuContext`, written in the `Layout` that it was
//! compiled for, and fills their slots with `Descriptor`s. Those types change with NCCL, so
//! only the errors, which `ginproof-proxy` passes on, are part of the API.
#![forbid(unsafe_code)]

mod context;
mod descriptor;
#[doc(hidden)]
pub mod slot;

pub use {context::UnknownLayout, descriptor::DecodeError};

#[doc(hidden)]
pub use {
    context::{GpuContext, Layout},
    descriptor::{Descriptor, Location, Operation, Signal, SignalOp, Source},
};
