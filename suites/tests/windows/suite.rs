//! The tests, which `main.rs` runs on each runtime.

#[path = "../support/mod.rs"]
mod support;

mod deregister;
mod job;
mod layout;
mod link;
mod listing;
mod register;
mod rollback;
mod segments;
mod sweeps;
