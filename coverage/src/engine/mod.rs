//! The parts of the gate that know no language and no build system.

pub mod changes;
mod confirm;
pub mod copy;
mod history;
mod killers;
pub mod limits;
pub mod mutation;
pub mod mutator;
pub mod out_dir;
pub mod rebuild;
pub mod trial;
pub mod turns;
pub mod verdicts;
mod woven;
