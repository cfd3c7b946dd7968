//! Runs nextest, and reads its test list, its JUnit report and its exit status.

pub mod command;
pub mod results;
