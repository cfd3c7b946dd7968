//! The GIN host proxy: the CPU's side of GPU-initiated networking.
//!
//! A kernel writes descriptors into rings in host memory. [`Context::progress`] reads
//! them, calls the RMA plugin, and tells the kernel when each is done. The rule ids
//! here (P1 to P13, G1 to G18) are defined in `docs/proxy.md`.
//!
//! [`Proxy`] listens, a [`Listener`] connects, and a [`Comm`] registers [`Window`]s
//! and creates [`Context`]s. The same objects stand behind the traits of
//! [`ginproof_seams::gin`], where errors become logs and status codes.
//!
//! ```
//! use ginproof_fakes::Rig;
//! use ginproof_fakes::gpu::{Gpu, put};
//! use ginproof_proxy::Proxy;
//! use ginproof_seams::gin::Config;
//!
//! let rig = Rig::new();
//! let listener = Proxy::start(rig.nic(), rig.host()).listen(0)?;
//! let comm = listener.connect(&[listener.address()], 0, None)?;
//! let mut context = comm.create_context(&Config::default())?;
//!
//! let gpu = Gpu::attach(&rig, context.device_handle().contexts, 3, 0);
//! gpu.post(0, put(8));
//! context.progress()?;
//! rig.nic().complete_all();
//! context.progress()?;
//! assert_eq!(gpu.consumed(0), 1);
//! context.close()?;
//! # Ok::<(), ginproof_proxy::Error>(())
//! ```

pub mod ring;

mod channel;
mod comm;
mod connection;
mod context;
mod error;
mod fence;
mod gin;
mod pools;
mod resources;
mod settings;
mod shape;
mod watch;
mod window;
mod words;

pub use comm::{Comm, Listener, Proxy};
pub use context::Context;
pub use error::{Error, RequestError};
pub use window::Window;
