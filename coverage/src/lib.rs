//! The gate: runs tests, measures lines and mutants, judges, reports.
//!
//! Use it through the `ginproof` command. What this crate makes public is there for that command
//! alone: it is no part of ginproof's API, and may change in any release.

mod backend;
mod engine;
mod files;
pub mod gate;
mod git;
mod globs;
pub mod model;
mod report;
mod step;
mod words;

pub use backend::cargo::tools;
use ginproof_harness::{Error, Progress, error, process};
