//! A rig for microtests: fakes that act like the real thing, and record and check each call.
//!
//! A test takes a [`Rig`], and builds its unit on the rig's fakes. Every call to a
//! fake takes one path: the fault plan, the hooks, the fake's own behaviour, the
//! journal. When the rig is dropped it fails the test on a leak, a misuse, or a
//! hook that never fired.
//!
//! ```
//! use ginproof_fakes::{Rig, allocator::Pinned};
//! use ginproof_seams::Status;
//!
//! let rig = Rig::new();
//! let allocator = rig.host().allocator;
//! let _full = rig.on::<Pinned>().nth(2).fail(Status::System);
//!
//! let (first, calls) = rig.record(|| {
//!     let first = allocator.pinned(64).unwrap();
//!     assert_eq!(allocator.pinned(32), Err(Status::System));
//!     first
//! });
//! assert_eq!(
//!     calls.to_string(),
//!     "alloc.pinned(64) -> pin#0\nalloc.pinned(32) -> System (injected)\n"
//! );
//! // SAFETY: the block is ours. Without this call the rig would report a leak.
//! unsafe { allocator.free_pinned(first) }.unwrap();
//! ```
//!
//! [`sweep`] fails each call of a scenario in turn, and [`fake_seam!`] gives a seam
//! of your own all of the above.

pub mod allocator;
pub mod bootstrap;
pub mod c_shim;
pub mod gpu;
pub mod group;
pub mod heap;
pub mod hip;
pub mod memory;
pub mod os;
pub mod params;
pub mod registry;
pub mod rma;
pub mod verbs;

mod call;
mod call_site;
mod entry_point;
mod fault;
mod finding;
mod hooks;
mod journal;
mod known_bug;
mod ledger;
mod logs;
mod rig;
mod seam;
mod show;
mod storage;
mod sweep;
mod verdict;
mod world;

pub use call::{Call, Injectable, Reply};
pub use fault::{BadFault, Fault, FaultMode};
pub use finding::{Finding, FindingKind};
pub use hooks::{Hook, HookBuilder};
pub use journal::{Calls, Entry};
pub use known_bug::{Comparison, KnownBug};
pub use ledger::{Id, Kind, Ledger};
pub use logs::{LogLine, Logs};
pub use rig::{Fake, Rig};
pub use show::Show;
pub use sweep::{FaultRun, Run, SweepReport, sweep, sweep_with, sweep_with_errors};
pub use verdict::Verdict;
pub use world::World;
