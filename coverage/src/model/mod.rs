//! Plain data that every layer shares. Nothing here imports the rest of the crate.

mod accepted;
mod lines;
mod mutants;
mod operators;
mod options;
mod project;

pub(crate) use accepted::*;
pub use lines::Share;
pub(crate) use lines::{FileLines, Measurement, Status, Test};
pub(crate) use mutants::*;
pub use operators::{Operator, Operators};
pub use options::*;
pub(crate) use project::*;
