//! The gate's commands end to end: the real binary and the real tools, on tiny workspaces.
//! They need what `ginproof doctor --install` installs, and fail without it.

mod bad_input;
mod changes;
mod doctor;
mod features;
mod help;
mod interruption;
mod lines;
mod llvm_cov;
mod mutants;
mod reports;
mod shards;
mod terminal;
mod tree;
mod verdicts;
