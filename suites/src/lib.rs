//! Cases that hold for any implementation of a unit, and the means to run them.
//!
//! A case is written once, in `cases!`. It is a test in its unit's binary, and an
//! entry in a list that `ginproof check` runs on our own code or on a released library.
//! [`proxy`] has what a microtest of the proxy uses.
//!
//! What these pages don't show is public only for the `ginproof` program and this
//! workspace's tests. It is no part of the API, and may change in any release.

// The files of cases are compiled here and into the test binaries, under one name.
extern crate self as ginproof_suites;

pub mod proxy;

#[cfg(feature = "hw")]
#[doc(hidden)]
pub mod gpu;
#[doc(hidden)]
pub mod hip;
#[doc(hidden)]
pub mod memory;
#[doc(hidden)]
pub mod trace;

mod case;
pub mod releases;

#[doc(hidden)]
pub use ginproof_fakes as fakes;

#[doc(hidden)]
pub use case::{Body, Case, NotRun, Outcome, Swept};
