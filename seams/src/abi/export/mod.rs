//! Any [`Rma`](crate::rma::Rma) as a C table of version 14 to 17.
//!
//! Some of the table's calls take no context, so the implementation has to be
//! global. A library names it by a type, with [`export_rma_plugin!`].
//!
//! A panic becomes an internal error, and a null output an invalid argument.
//!
//! [`export_rma_plugin!`]: crate::export_rma_plugin

mod data;
mod dynamic;
mod plugin;
mod setup;
mod versions;

pub use dynamic::ExportedRma;
pub use plugin::Plugin;
pub use versions::{v14, v15, v16, v17};
