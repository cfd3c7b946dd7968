//! `ginproof check`

mod proxy;

use crate::output::Outcome;

const EXAMPLES: &str = "\
Examples:
  ginproof check
  ginproof check --library /usr/lib/x86_64-linux-gnu/libnccl.so.2
  ginproof check --library nvidia_nccl_cu13-*.whl --allow-known
  ginproof check --library libnccl.so.2 --case G8 --json
  ginproof check --library libnccl.so.2 --runs 10000 --soak";

/// Run the cases on our proxy, or on that of a released library
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only the case of this name, with its calls; or else the cases that have TEXT in their
    /// name or as a rule
    #[arg(long, value_name = "TEXT")]
    case: Option<String>,

    /// List known bugs, and pass in spite of them
    #[arg(long)]
    allow_known: bool,

    /// List every case with its result
    #[arg(long, short)]
    verbose: bool,

    #[command(flatten)]
    proxy: proxy::Flags,
}

pub fn run(args: Args) -> Outcome {
    proxy::run(&args)
}
