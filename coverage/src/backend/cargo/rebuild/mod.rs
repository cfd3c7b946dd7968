//! Builds and tests the copy with one mutant written into it.

pub mod edit;
pub mod run;
mod watch;
