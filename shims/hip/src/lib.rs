//! A drop-in `libamdhip64.so` on ginproof's fakes.
//!
//! The shared library is this crate. C and C++ tests drive it through `ginproof/hip.h`.
//! `ginproof torture --export DIR` writes it out with its headers.
//!
//! The Rust items are for that command and for `check --library`, and are no part of the API.

mod api;
mod control;
mod entry;
mod files;
mod hooks;
pub mod leftovers;
pub mod linked;
pub mod log;
mod process;
mod recorder;
mod session;
mod settings;
pub mod signals;
pub mod site;
pub mod source;
pub mod stack;
pub mod target;

pub use files::export;
pub use settings::{BadSettings, Settings};
