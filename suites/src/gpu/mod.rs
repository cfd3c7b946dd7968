//! What needs a real GPU runtime: `ginproof check --runtime`, and `doctor`'s list of devices.
//!
//! ```
//! use ginproof_suites::gpu::survey;
//!
//! for runtime in survey() {
//!     assert_eq!(runtime.devices.is_empty(), runtime.reason.is_some());
//! }
//! ```

mod cases;
mod job;
mod kernels;
mod run;
mod step;
mod survey;

pub use job::with_progress;
pub use kernels::{Kernels, Pace};
pub use run::{Error, Options, check};
pub use survey::{Device, Found, survey};
