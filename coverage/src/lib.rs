//! The gate: runs tests, measures lines and mutants, judges, reports.

mod error;
mod files;
pub mod mutants;
mod step;
pub mod tools;

pub use error::Error;
