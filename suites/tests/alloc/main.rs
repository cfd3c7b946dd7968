//! Host, device and VMM allocation, the range walk, side streams, gates and the usage counts.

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
