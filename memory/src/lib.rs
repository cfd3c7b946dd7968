//! The memory under a communicator, as owners that release what they hold.
//!
//! | Unit | Start from |
//! |---|---|
//! | Host, device and VMM allocation, `ncclMemAlloc` | `Allocators` |
//! | The offset allocator and the shadow pool | `Space`, `ShadowPool` |
//! | Suspend and resume | `manager::Manager` |
//! | The check for multi-node NVLink | `mnnvl::check` |
//! | Symmetric windows | `windows::Windows` |
//!
//! The rule ids here (A1, L1, S1, H1, M1, V1, W1, B1) are defined in `docs/memory.md`.
//!
//! These units run under the microtests and the test bed of `ginproof-suites`, and are public
//! only for that crate. They are no part of the API, and may change in any release.

#[doc(hidden)]
pub mod manager;
#[doc(hidden)]
pub mod mnnvl;
#[doc(hidden)]
pub mod windows;

mod alloc;
mod communicator;
mod error;
mod held;
mod offer;
mod shadow;
mod space;

#[doc(hidden)]
pub use alloc::{
    Allocators, Block, Fill, HeapBlock, PinnedBlock, Seams, Segment, SideStream, Span, Usage,
    UserBuffer,
};
#[doc(hidden)]
pub use communicator::{Communicator, Fabric, FabricState, Peer};
#[doc(hidden)]
pub use error::Error;
#[doc(hidden)]
pub use shadow::ShadowPool;
#[doc(hidden)]
pub use space::Space;
