//! Symmetric windows, registered through the real proxy on the real allocators.

#![allow(clippy::duplicate_mod, reason = "the suite runs on two runtimes")]

#[path = "suite.rs"]
mod rocm_7_11;
#[path = "suite.rs"]
mod rocm_7_12;
