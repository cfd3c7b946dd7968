//! The cases for an offset allocator and a shadow pool, and the memory units on a rig.
//!
//! A case sees only what the calls return and what the GPU runtime is asked, so it runs
//! unchanged on our units and on a released library's `ncclSpace` and `ncclShadowPool`.
//!
//! ```
//! use ginproof_memory::manager::{Kind, Manager, SUSPEND_MEM};
//! use ginproof_seams::hip::HandleType;
//! use ginproof_suites::memory::prelude::*;
//!
//! let rig = Rig::new();
//! let allocators = rig.vmm_allocators();
//! let manager = Manager::start(&rig.alone(&allocators));
//! let block = allocators.vmm(4, HandleType::PosixFd, Some(manager.tracking(Kind::Offload)))?;
//! rig.write_device(block.address(), b"kept");
//! manager.suspend(SUSPEND_MEM)?;
//! assert_eq!(rig.hip().used_memory(0), 0);
//! manager.resume()?;
//! assert_eq!(rig.read_device(block.address(), 4), b"kept");
//! # Ok::<(), ginproof_memory::Error>(())
//! ```

mod cases;
mod rig;
mod subject;

pub use cases::all as cases;
pub use rig::{MemoryRig, one_host};
pub use subject::{OffsetAllocator, ShadowAllocator, Subject};

/// What a memory microtest uses.
pub mod prelude {
    pub use ginproof_fakes::memory::FRESH;
    pub use ginproof_fakes::{FaultMode, Finding, Rig, sweep};
    pub use ginproof_seams::hip::{Hip, HipError, Stream};
    pub use ginproof_seams::{DevicePtr, Status};

    pub use super::{MemoryRig, one_host};
    pub use crate::{Swept, cases};
}
