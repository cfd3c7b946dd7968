//! The bytes that the GIN host proxy shares with a GPU.
//!
//! A kernel finds its rings through a [`GpuContext`], written in the [`Layout`] that it was
//! compiled for, and fills each [`slot`] with a [`Descriptor`].
#![forbid(unsafe_code)]

mod context;
mod descriptor;
pub mod slot;

pub use context::{GpuContext, Layout, UnknownLayout};
pub use descriptor::{DecodeError, Descriptor, Location, Operation, PutSource, Signal, SignalOp};
