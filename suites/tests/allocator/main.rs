//! `ncclMemAlloc` and `ncclMemFree`, the offset allocator and the shadow pool: the cases that
//! hold for any implementation, and then what only ours promises.

#[path = "../../src/memory/cases/mod.rs"]
mod cases;
#[path = "../support/mod.rs"]
mod support;

mod offsets;
mod shadows;
mod user;
