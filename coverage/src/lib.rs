//! The gate: runs tests, measures lines and mutants, judges, reports.

pub mod mutants;
