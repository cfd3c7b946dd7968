//! Any library's table, of version 13 to 17, as an [`Rma`](crate::rma::Rma).
//!
//! ```
//! use ginproof_seams::abi::load::Library;
//! use ginproof_seams::rma::Rma;
//!
//! fn devices(file: &str) -> Result<u32, Box<dyn std::error::Error>> {
//!     // SAFETY: we trust this library, and pass it no handle.
//!     let library = unsafe { Library::open(file) }?;
//!     Ok(library.table()?.init(1)?.devices()?)
//! }
//!
//! let absent = devices("./libnccl-rma-mine.so").unwrap_err();
//! assert!(absent.to_string().starts_with("cannot load ./libnccl-rma-mine.so"));
//! ```

mod data;
mod error;
mod library;
mod loaded;
mod table;

pub use data::RawSignal;
pub use error::{ContractViolation, LoadError};
pub use library::{Library, NetPlugin, discover};
pub use loaded::Loaded;
pub use table::AnyTable;
