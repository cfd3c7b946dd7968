//! The MNNVL check: its gates, the clique and the domain, and the export probe.

#![allow(clippy::duplicate_mod, reason = "the suite runs on two runtimes")]

#[path = "suite.rs"]
mod rocm_7_11;
#[path = "suite.rs"]
mod rocm_7_12;
