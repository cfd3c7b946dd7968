//! Cases that hold for any implementation of a unit, and the means to run them.
//!
//! A case is written once, in [`cases!`]. It is a test in its unit's binary, and an
//! entry in a list that `ginproof check` runs on our own code or on a released library.

// The files of cases are compiled here and into the test binaries, under one name.
extern crate self as ginproof_suites;

pub mod check;
pub mod child;
#[cfg(feature = "hw")]
pub mod gpu;
pub mod hip;
pub mod memory;
pub mod plugin;
pub mod proxy;
pub mod testbed;
pub mod trace;
#[cfg(feature = "hw")]
pub mod verbs;
pub mod worker;

mod case;
mod library;

pub use ginproof_fakes as fakes;

pub use case::{Body, Case, NotRun, Outcome, Swept};
