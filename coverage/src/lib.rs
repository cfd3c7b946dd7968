//! The gate: runs tests, measures lines and mutants, judges, reports.

mod error;
mod files;
pub mod mutants;
#[allow(dead_code, unused_imports)]
mod process;
mod step;
pub mod tools;

pub use error::Error;
