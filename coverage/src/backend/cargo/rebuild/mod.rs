//! Builds and tests the copy with one mutant written into it.

pub mod edit;
pub mod nextest;
pub mod run;
pub mod watch;
