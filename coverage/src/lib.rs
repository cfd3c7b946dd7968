//! The gate: runs tests, measures lines and mutants, judges, reports.
//!
//! Use it through the `ginproof` command. What this crate makes public is there for that command
//! alone: it is no part of ginproof's API, and may change in any release.
//!
//! Each layer imports only those before it:
//!
//! 1. `model`: plain data.
//! 2. `files`, `git`, `globs`, `step` and `words`: small helpers.
//! 3. `engine`: mutation runs, copies and diffs, for any language.
//! 4. `backend`: the traits that a build system implements, and those for Cargo and CMake.
//! 5. `gate`: the stages, floors, shards and findings.
//! 6. `report`: the results, written out.
//! 7. `commands`: what the program calls.

#![allow(missing_docs)]

mod backend;
mod commands;
mod engine;
mod files;
mod gate;
mod git;
mod globs;
pub mod model;
mod report;
mod step;
#[cfg(test)]
mod tests;
mod words;

pub use backend::cargo::tools;
pub use backend::cmake::doctor as cmake_tools;
pub use commands::{default_out, list, merge, run};
pub use gate::Results;
use ginproof_harness::{Error, Progress, error, process};
