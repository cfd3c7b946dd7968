//! What every `ginproof` command needs: supervised processes, ranks under a launcher, findings,
//! reports and progress. It knows neither NCCL nor Cargo.
//!
//! This crate is internal to the `ginproof` program, and may change in any release.

#![allow(missing_docs)]

pub mod accepted;
pub mod clock;
pub mod error;
pub mod junit;
pub mod launcher;
pub mod markup;
pub mod process;
pub mod ranks;
pub mod text;

mod case;
mod filter;
mod finding;
mod progress;
mod replay;
mod report;

pub use case::{CaseResult, CaseStatus};
pub use error::Error;
pub use filter::{CaseFilter, Selectable};
pub use finding::{Finding, Location, Severity};
pub use progress::{Progress, ProgressBar};
pub use replay::Replay;
pub use report::{Report, Status};
