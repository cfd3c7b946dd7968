//! The tests, which `main.rs` runs on each runtime.

#[path = "../support/mod.rs"]
mod support;

mod device;
mod free;
mod gates;
mod host;
mod proxy;
mod span;
mod streams;
mod sweeps;
mod vmm;
