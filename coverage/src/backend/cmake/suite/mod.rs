//! The tests: those that CTest knows or the settings name, split into cases where that is safe.

mod case;
mod ctest;
mod filter;
mod first_run;
mod framework;
mod rules;
mod split;
mod targets;

pub(super) use case::{Case, Runner, commands};
pub(super) use ctest::Registered;
pub(super) use filter::TestFilter;
pub(super) use first_run::run_once;
pub(super) use targets::build;
