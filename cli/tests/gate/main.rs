//! The gate's commands end to end: the real binary and the real tools, on tiny workspaces.
//! They need what `ginproof doctor --install` installs, and fail without it.

mod bad_input;
mod cargo_flags;
mod changes;
mod cmake;
#[path = "../command/mod.rs"]
mod command;
mod copy;
mod doctests;
mod doctor;
mod features;
mod help;
mod interruption;
mod lines;
mod llvm_cov;
mod mutants;
mod programs;
mod reports;
mod settings;
mod shards;
mod survivors;
mod terminal;
mod tree;
mod verdicts;
mod weakening;
