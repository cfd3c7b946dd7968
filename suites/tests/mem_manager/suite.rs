//! The tests, which `main.rs` runs on each runtime.

#[path = "../support/mod.rs"]
mod support;

mod entry_points;
mod job;
mod resume;
mod sharing;
mod suspend;
mod sweeps;
mod tracking;
