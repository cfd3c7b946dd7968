//! The flags for living with findings: accepting them, and listing the mutants.

use std::path::PathBuf;

use ginproof_coverage::model::Options;
use ginproof_harness::Report;

use super::verdict;
use crate::output::Outcome;

#[derive(clap::Args)]
#[command(next_help_heading = "Accepted findings")]
pub struct Accept {
    /// Write today's findings to the file; later runs fail only on others
    #[arg(long)]
    accept: bool,

    /// The file [default: ginproof-accepted.toml in the project's root]
    #[arg(long, value_name = "FILE")]
    accepted: Option<PathBuf>,
}

impl Accept {
    pub fn add_to(self, options: Options) -> Options {
        Options {
            accept: self.accept,
            accepted: self.accepted,
            ..options
        }
    }
}

#[derive(clap::Args)]
pub struct List {
    /// Print the mutants that would be tried, and try none
    #[arg(long, conflicts_with = "accept", help_heading = "Mutants")]
    list: bool,
}

impl List {
    pub fn or_judge(self, options: Options) -> Outcome {
        if !self.list {
            return verdict::judge(options);
        }
        let names = ginproof_coverage::list(options)?;
        Ok(Report::new(names.join("\n")).with("mutants", names))
    }
}
