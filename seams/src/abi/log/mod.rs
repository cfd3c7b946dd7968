//! The host's logger, from both sides.
//!
//! A plugin of ours logs with `tracing`, and `forward_to` hands each event to the
//! logger that `init` was given. When we are the host, `host_logger` is that
//! logger, and turns each message into a `tracing` event.

mod forward;
mod host;
mod levels;

pub(super) use forward::forward_to;
pub use host::{LogFn, host_logger};
pub use levels::Levels;
pub(crate) use levels::file_of;
