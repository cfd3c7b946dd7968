//! The contract of the GPU seam: cases that hold for the fake runtime and for a real one.
//!
//! No case does what a real runtime leaves undefined. Where HIP and CUDA differ, the
//! case states both.
//!
//! ```
//! use ginproof_fakes::Rig;
//! use ginproof_suites::{CaseOutcome, hip};
//!
//! let runtime = Rig::new().hip(); // or a binding of a real one
//! let case = &hip::cases()[0];
//! match case.run(None, || hip::rig_on(runtime.clone())) {
//!     CaseOutcome::Plain(verdict) => verdict.assert_clean(),
//!     other => panic!("{} did not run: {other:?}", case.name),
//! }
//! ```

mod cases;
mod extras;
mod peer;
mod subject;
mod work;

pub use cases::all as cases;
#[cfg(feature = "hw")]
pub use extras::RealExtras;
pub use extras::{CaptureStatus, Extras};
pub use peer::{Errand, Peer, PeerReply};
pub use subject::{GpuRuntime, Guard, rig_on, rig_with};
pub use work::Gate;

/// What a case of the GPU seam uses.
pub mod prelude {
    pub use ginproof_fakes::Rig;
    pub use ginproof_fakes::hip::PER_THREAD;
    pub use ginproof_seams::DevicePtr;
    pub use ginproof_seams::hip::*;

    pub use super::extras::{INTERPROCESS, UNTIMED};
    pub use super::{CaptureStatus, Errand, GpuRuntime};
    pub use crate::cases;
}
