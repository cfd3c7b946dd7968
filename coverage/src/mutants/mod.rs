//! The mutation sweep: cargo-mutants lists the mutants, and one of two engines judges them.

mod options;
mod output;
mod results;

use crate::error;
pub use error::Error;
pub use options::{Engine, Limits, Options, Progress, Shard};
pub use results::{
    Difference, Fallback, Function, Genre, Mutant, Outcome, Position, Span, Sweep, Unreliability,
    UnreliableTest, Verdict,
};

/// The release of cargo-mutants whose list and verdicts the sweep is checked against.
pub const CARGO_MUTANTS_VERSION: &str = "27.1.0";

/// Judges every mutant that `options` selects, without writing to the workspace.
///
/// `progress` is called on the calling thread only.
pub fn sweep(options: &Options, progress: &dyn Fn(Progress)) -> Result<Sweep, Error> {
    let _ = (options, progress);
    Err(Error::CannotRun("no engine is built in yet".into()))
}
