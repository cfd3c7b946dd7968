//! The results, written out for people and for other programs.

mod elements;
mod folder;
mod github;
mod html;
mod html_file;
mod lcov;
mod markdown;
mod mutants_out;
mod notes;
mod outcome;
mod repeated;
mod sarif;
pub mod shard_dirs;
mod survivors;
mod table;
mod terminal;

pub(crate) use folder::Folder;
