//! The gate: runs tests, measures lines and mutants, judges, reports.
//!
//! ```no_run
//! use ginproof_coverage::{gate, mutants};
//!
//! let scope = mutants::Options::new(".", "target/ginproof");
//! let results = gate::run(&gate::Options::new(gate::Stages::All, scope), &|_progress| ())?;
//! println!("{}", results.table());
//! assert!(results.findings().is_empty());
//! # Ok::<(), ginproof_coverage::Error>(())
//! ```

mod changes;
mod error;
mod files;
pub mod gate;
mod lines;
pub mod mutants;
mod process;
mod report;
#[cfg(test)]
mod sample;
mod step;
pub mod tools;
mod workspace;

pub use error::Error;
#[doc(hidden)]
pub use process::run_at_most;
#[doc(hidden)]
pub use report::junit::junit_xml;
