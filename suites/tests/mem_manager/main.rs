//! The memory manager: tracking, suspend and resume, the exchange of handles, entry points.

#![allow(clippy::duplicate_mod, reason = "the suite runs on two runtimes")]

#[path = "suite.rs"]
mod rocm_7_11;
#[path = "suite.rs"]
mod rocm_7_12;
