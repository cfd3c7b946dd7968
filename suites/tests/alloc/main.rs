//! Host, device and VMM allocation, the range walk, side streams, gates and the tracker.

#![allow(clippy::duplicate_mod, reason = "the suite runs on two runtimes")]

#[path = "suite.rs"]
mod rocm_7_11;
#[path = "suite.rs"]
mod rocm_7_12;
