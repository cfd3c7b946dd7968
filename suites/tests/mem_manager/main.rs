//! The memory manager: tracking, suspend and resume, the exchange of handles, entry points.

#[path = "../support/mod.rs"]
mod support;

mod entry_points;
mod job;
mod resume;
mod sharing;
mod suspend;
mod sweeps;
mod tracking;
