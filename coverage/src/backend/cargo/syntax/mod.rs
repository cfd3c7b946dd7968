//! Reads Rust source: its files, its test code, and the bytes that a mutant replaces.

mod cfg;
mod macros;
pub mod names;
mod nodes;
mod outline;
mod skip_comments;
mod source_file;
mod source_text;
#[cfg(test)]
mod tests;
mod tokens;
mod uncounted;

pub(crate) use cfg::Cfg;
pub(crate) use macros::contents_of;
pub(crate) use nodes::{bytes, code, conjuncts};
pub(crate) use outline::{is_skipped, leading_attributes};
pub(crate) use skip_comments::skip_comments;
pub(crate) use source_file::{SourceFile, TestCode, module_dir, sources};
pub(crate) use source_text::SourceText;
pub(crate) use tokens::tokens;
