//! An RMA plugin in a worker, for both `check --plugin` and the test bed.

mod source;
mod tracked;

pub use source::{PluginInfo, PluginSource};
pub(crate) use tracked::{FailedCall, TrackedPlugin};
