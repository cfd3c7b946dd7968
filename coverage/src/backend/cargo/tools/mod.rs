//! Finds and installs the programs that the gate runs.

mod find;
mod install;

pub use find::{InstalledTool, Tool, Toolchain, on_path};
pub(crate) use find::{rustc, search_path};
pub use install::install;
