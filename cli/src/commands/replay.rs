//! `ginproof replay`

use std::path::PathBuf;

use ginproof_checks::replay;
use ginproof_harness::ProgressBar;

use crate::flag::LibraryFlag;
use crate::output::Outcome;

const EXAMPLES: &str = "\
Examples:
  ginproof replay suites/traces/*.jsonl
  ginproof replay --json burst.jsonl
  ginproof replay --library libnccl.so.2 target/ginproof/seed-17.jsonl";

/// Replay trace files on a proxy, and print the first difference in each
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Trace files, in JSON Lines
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,

    #[command(flatten)]
    library: LibraryFlag,
}

pub fn run(args: Args) -> Outcome {
    let options = replay::Options {
        implementation: args.library.implementation(),
        traces: args.traces,
    };
    let bar = ProgressBar::without_thread();
    replay::run(&options, &|event| bar.show(event))
}
