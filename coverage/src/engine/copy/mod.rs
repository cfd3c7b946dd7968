//! Copies a project so that it builds as the original does, and no write can reach the original.

mod contents;
mod mirror;
mod select;
pub mod tree;

pub(crate) use contents::{Contents, Entry};
pub(crate) use mirror::Mirror;
pub(crate) use select::CopyFilter;
