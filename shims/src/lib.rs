//! ginproof's fakes under compiled code.

pub mod library;
