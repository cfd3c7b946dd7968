//! NCCL's GIN table of version 14 or 15, in both directions. Version 13 is only imported.
//!
//! [`ExportedGin`] puts a [`Gin`](crate::gin::Gin) behind a C table, and [`Imported`] puts a
//! C table behind `Gin`. So our proxy can be driven, and timed, by the very calls that
//! drive a library's.

mod export;
mod import;
pub mod table;

pub use export::ExportedGin;
pub use import::Imported;
