//! The back end for Cargo workspaces.

mod backend;
mod cargo_test;
mod changes;
mod commands;
mod lines;
mod list;
mod manifest;
mod messages;
mod mutants_toml;
mod mutator;
mod nextest;
mod operators;
pub mod project;
mod rebuild;
mod replay;
#[cfg(test)]
pub mod sample;
mod sandbox;
mod settings;
mod syntax;
mod test_arguments;
#[cfg(test)]
mod tests;
pub mod tools;
mod workspace;
mod woven;

pub(super) use backend::Cargo;
