//! The memory under a communicator, as owners that release what they hold.
//!
//! | Unit | Start from |
//! |---|---|
//! | Host, device and VMM allocation, `ncclMemAlloc` | [`Allocators`] |
//! | The offset allocator and the shadow pool | [`Space`], [`ShadowPool`] |
//! | Suspend and resume | [`manager::Manager`] |
//! | The check for multi-node NVLink | [`mnnvl::check`] |
//! | Symmetric windows | [`windows::Windows`] |
//!
//! The rule ids here (A1, L1, S1, H1, M1, V1, W1, B1) are defined in `docs/memory.md`.
//!
//! This crate is internal. It is public only for ginproof's own tests and test bed, and may
//! change in any release.

pub mod manager;
pub mod mnnvl;
pub mod windows;

mod alloc;
mod allocators;
mod communicator;
mod error;
mod export;
mod heap;
mod pinned;
mod resource;
mod shadow;
mod space;
mod tracking;
mod usage;

pub use alloc::{Block, Fill, Segment, SideStream, Span, UserBuffer};
pub use allocators::{Allocators, Seams};
pub use communicator::{Communicator, Fabric, FabricState, Peer};
pub use error::Error;
pub use heap::HeapBlock;
pub use pinned::PinnedBlock;
pub use shadow::ShadowPool;
pub use space::Space;
pub use usage::Usage;
