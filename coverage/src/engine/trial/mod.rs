//! Runs the woven tests: first without a mutant, to see what each reaches, then against each
//! mutant that it reaches.

mod control;
mod idle;
mod kill;
mod kill_stats;
mod pool;
mod record;
mod run;
mod state;
mod suite;
#[cfg(test)]
mod tests;

pub(super) use kill::Evidence;
pub(super) use record::Upfront;
pub(super) use run::Processes;
pub(crate) use run::{ALL_OUTPUT, Activation};
pub(super) use state::{Target, Trial};
pub(crate) use suite::{Suite, TestCommand};
