//! `ncclMemAlloc` and `ncclMemFree`, the offset allocator and the shadow pool: the cases that
//! hold for any implementation, and then what only ours promises.

#![allow(clippy::duplicate_mod, reason = "the suite runs on two runtimes")]

#[path = "../../src/memory/cases/mod.rs"]
mod cases;
#[path = "suite.rs"]
mod rocm_7_11;
#[path = "suite.rs"]
mod rocm_7_12;
