//! The back end for C and C++ projects that CMake builds.
//!
//! A first build shows which files are units, and which tests there are. Lines, mutants and the
//! run under AddressSanitizer each have a copy and a build of their own, since their flags differ.

mod backend;
mod build;
mod changes;
pub mod doctor;
mod lines;
mod list;
mod mutator;
mod operators;
mod paths;
mod project;
mod sanitizer;
mod settings;
mod suite;
mod survey;
mod syntax;
mod woven;

pub(super) use backend::{Cmake, root_of};
