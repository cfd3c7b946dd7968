//! The gate: runs tests, measures lines and mutants, judges, reports.
//!
//! Use it through the `ginproof` command. What this crate makes public is there for that command
//! alone: it is no part of ginproof's API, and may change in any release.

mod cargo_test;
mod changes;
mod copy;
mod files;
#[doc(hidden)]
pub mod gate;
mod git;
mod globs;
mod lines;
#[doc(hidden)]
pub mod mutants;
mod report;
#[cfg(test)]
mod sample;
mod step;
#[doc(hidden)]
pub mod tools;
mod turns;
mod words;
mod workspace;

use ginproof_harness::{Error, error, process};
