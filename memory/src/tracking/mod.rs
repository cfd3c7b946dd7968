//! What a manager records about each block. The allocators and the manager both use it.

pub mod entry;
pub mod state;
mod tracked;

pub use entry::{Allocation, EntryState, Kind, Origin};
pub use state::{ByKind, Totals, Untracked};
pub use tracked::Tracking;
pub(crate) use tracked::{LeftToFree, Tracked};
