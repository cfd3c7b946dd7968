//! Our own mutants, and the proofs that a mutant changes nothing.

mod declarations;
mod equivalence;
mod find;
mod noise;
#[cfg(test)]
mod tests;

use std::ops::Range;

use crate::model::{Function, Genre, Operator};
pub(super) use declarations::Declarations;
pub(super) use equivalence::Proofs;
pub(super) use find::edits;

/// A mutant, as a change to the bytes of its file.
pub(super) struct Edit {
    pub operator: Operator,
    pub genre: Genre,
    pub range: Range<usize>,
    /// On one line.
    pub replacement: String,
    /// For its name: `replace 1 with 2`.
    pub change: String,
    pub function: Option<Function>,
}
