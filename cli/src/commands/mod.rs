//! One file per command, each with its `Args` and a `run` that returns what to print.

mod check;
mod completions;
mod coverage;
mod doctor;
mod gate;
mod merge;
mod mutants;
mod replay;
mod testbed;
mod torture;

use crate::output::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    Gate(gate::Args),
    Coverage(coverage::Args),
    Mutants(mutants::Args),
    Merge(merge::Args),
    Check(check::Args),
    Replay(replay::Args),
    Torture(torture::Args),
    Testbed(testbed::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
}

impl Command {
    /// Whether the processes of a launcher run it together, and leave the report to the first.
    pub fn has_ranks(&self) -> bool {
        matches!(self, Self::Testbed(_)) || matches!(self, Self::Check(args) if args.has_ranks())
    }

    pub fn run(self) -> Outcome {
        match self {
            Self::Gate(args) => gate::run(args),
            Self::Coverage(args) => coverage::run(args),
            Self::Mutants(args) => mutants::run(args),
            Self::Merge(args) => merge::run(args),
            Self::Check(args) => check::run(args),
            Self::Replay(args) => replay::run(args),
            Self::Torture(args) => torture::run(args),
            Self::Testbed(args) => testbed::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}
