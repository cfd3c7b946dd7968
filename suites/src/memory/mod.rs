//! The cases for an offset allocator and a shadow pool, and the memory units on a rig.
//!
//! A case sees only what the calls return and what the GPU runtime is asked, so it runs
//! unchanged on our units and on a released library's `ncclSpace` and `ncclShadowPool`.

mod cases;
mod on_rig;
mod subject;

pub use cases::all as cases;
pub use on_rig::{OnRig, one_host};
pub use subject::{Offsets, Own, Shadows, Subject};

/// What a memory microtest uses.
pub mod prelude {
    pub use ginproof_fakes::memory::FRESH;
    pub use ginproof_fakes::{FaultMode, Finding, Rig, sweep};
    pub use ginproof_seams::hip::{Hip, HipError, Stream};
    pub use ginproof_seams::{DevicePtr, Status};

    pub use super::{OnRig, one_host};
    pub use crate::{Swept, cases};
}
