//! The results, written out for people and for other programs.

mod elements;
mod folder;
mod github;
mod html;
mod lcov;
mod markdown;
mod mutants_out;
mod notes;
mod outcome;
pub mod shard_dirs;
mod table;

pub(crate) use folder::Folder;
