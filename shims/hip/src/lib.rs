//! A drop-in `libamdhip64.so` on ginproof's fakes.
//!
//! The shared library is this crate. C and C++ tests drive it through `ginproof/hip.h`.
//! From Rust, [`export`] writes it out with its headers, and [`torture`] fails each HIP
//! call of any program in turn.

pub mod torture;

mod api;
mod control;
mod entry;
mod files;
mod hooks;
mod log;
mod process;
mod session;
mod settings;
mod stack;

pub use files::export;
pub use settings::{BadSettings, Settings};
