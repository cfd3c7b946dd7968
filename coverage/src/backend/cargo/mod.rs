//! The back end for Cargo workspaces.

pub mod cargo_test;
pub mod changes;
pub mod commands;
pub mod lines;
pub mod list;
pub mod manifest;
pub mod messages;
pub mod mutants_toml;
pub mod mutator;
pub mod rebuild;
#[cfg(test)]
pub mod sample;
pub mod sandbox;
#[cfg(test)]
pub mod tests;
pub mod tools;
pub mod workspace;
pub mod woven;
