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

pub mod manager;
pub mod mnnvl;
pub mod windows;

mod alloc;
mod communicator;
mod error;
mod held;
mod offer;
mod shadow;
mod space;

pub use alloc::{
    Allocators, Block, Fill, HeapBlock, PinnedBlock, Seams, Segment, SideStream, Span, Usage,
    UserBuffer,
};
pub use communicator::{Communicator, Fabric, FabricState, Peer};
pub use error::Error;
pub use shadow::ShadowPool;
pub use space::Space;
