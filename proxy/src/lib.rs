//! The GIN host proxy: the CPU's side of GPU-initiated networking.
//!
//! A kernel writes descriptors into rings in host memory. [`Context::progress`] reads
//! them, calls the RMA plugin, and tells the kernel when each is done. The rule ids
//! here (P1 to P13, G1 to G14) are defined in `docs/proxy.md`.
//!
//! [`Proxy`] listens, a [`Listener`] connects, and a [`Comm`] registers [`Window`]s
//! and creates [`Context`]s. The same objects stand behind the traits of
//! [`ginproof_seams::gin`], where errors become logs and status codes.

pub mod ring;

mod channel;
mod comm;
mod context;
mod error;
mod gin;
mod pools;
mod resources;
mod settings;
mod shape;
mod window;
mod words;

pub use comm::{Comm, Listener, Proxy};
pub use context::Context;
pub use error::{Error, RequestError};
pub use window::Window;
