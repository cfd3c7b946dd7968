//! Runs the stages on a project, or joins the shards of a run, and finds what fails the gate.

pub mod accepted;
mod base;
pub mod blame;
mod branches;
mod build_mismatch;
mod figures;
mod findings;
mod floors;
mod functions;
pub mod iterate;
pub mod list;
pub mod merge;
mod mutant_floor;
pub mod plan;
mod results;
mod revoked;
pub mod run;
pub mod shards;
pub mod skips;
mod spelling;

pub(crate) use figures::UnitFigures;
pub(crate) use findings::{Rule, why_it_survived};
pub(crate) use functions::{Function, State};
pub use results::Results;
