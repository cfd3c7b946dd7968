//! Runs the stages on a project, or joins the shards of a run, and finds what fails the gate.

mod base;
pub mod blame;
mod build_mismatch;
mod figures;
mod findings;
mod floors;
pub mod merge;
pub mod plan;
mod results;
pub mod run;
pub mod shards;

pub(crate) use figures::UnitFigures;
pub(crate) use findings::{Rule, why_it_survived};
pub use results::Results;
