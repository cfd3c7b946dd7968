//! One file per command, each with its `Args` and a `run` that returns what to print.

mod completions;

use crate::output::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Completions(args) => completions::run(args),
        }
    }
}
