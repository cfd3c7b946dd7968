//! ginproof's cases, traces and table of NCCL releases. The microtests of its units are this
//! package's tests. It has no runner: the commands that run cases are in `ginproof-checks`.
//!
//! A case is written once, in [`cases!`]. It is a test in its unit's binary, and an entry in a
//! list that `ginproof check` runs on our own code or on a released library.

// The files of cases are compiled here and into the test binaries, so they name this crate.
extern crate self as ginproof_suites;

#[cfg(feature = "hw")]
pub mod gpu;
pub mod hip;

// The macro applies to the modules that follow it.
#[macro_use]
mod assert_eq;

pub mod memory;
pub mod proxy;
pub mod releases;
pub mod trace;

mod case;
mod rig_local;
mod shrink;

pub use case::{Body, Case, CaseOutcome, NotRun, Swept};
pub use shrink::shrink;
