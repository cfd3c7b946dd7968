//! Traces: what a GPU posted, what the NIC finished, and what each tick then did.
//!
//! `docs/traces.md` describes the files.

mod format;
mod play;
mod read;
mod workload;

pub use format::{DataCall, Hex, Line, Place, Post, Setup, SignalOp, Tick, Window};
pub use play::{Difference, ReplayError, replay};
pub use read::{Trace, TraceError};
pub use workload::Workload;
