//! Symmetric windows, registered through the real proxy on the real allocators.

#[path = "../support/mod.rs"]
mod support;

mod deregister;
mod device_table;
mod directory;
mod job;
mod layout;
mod register;
mod rollback;
mod segments;
mod sweeps;
