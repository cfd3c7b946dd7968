//! One file per command, each with its `Args` and a `run` that returns what to print.

mod completions;
mod doctor;

use crate::output::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    Doctor(doctor::Args),
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Doctor(args) => doctor::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}
