//! The build systems that the gate can drive. This file is the one place that picks among them.

mod api;
pub mod cargo;
pub mod cmake;
mod filter;

use std::path::Path;

use crate::model::Language;
pub(crate) use api::{Backend, Project, with_flags};

/// The back end for the project at `dir`.
pub(crate) fn for_dir(dir: &Path) -> &'static dyn Backend {
    for_language(cmake::root_of(dir).map_or(Language::Rust, |_| Language::Cpp))
}

pub(crate) fn for_language(language: Language) -> &'static dyn Backend {
    match language {
        Language::Rust => &cargo::Cargo,
        Language::Cpp => &cmake::Cmake,
    }
}
