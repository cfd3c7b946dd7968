//! The tests, which `main.rs` runs on each runtime.

#[path = "../support/mod.rs"]
mod support;

mod offsets;
mod shadows;
mod user;
