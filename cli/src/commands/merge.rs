//! `ginproof merge`

use std::path::PathBuf;

use ginproof_coverage::gate;

use super::gate::verdict;
use crate::output::Outcome;

const EXAMPLES: &str = "\
Examples:
  ginproof merge s0 s1 s2 s3
  ginproof merge target/ginproof     # after `mpirun ginproof gate`

A missing, repeated, mismatched or stale shard is refused, with exit status 2.";

/// Join the shards of a run into one verdict
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A shard's --out, or a directory that holds several
    #[arg(required = true, value_name = "DIR")]
    shards: Vec<PathBuf>,

    /// The Cargo workspace, if there is one; its source must be the shards'
    #[arg(short, long, default_value = ".")]
    dir: PathBuf,

    /// Where the reports go [default: target/ginproof]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: Args) -> Outcome {
    let out = args
        .out
        .unwrap_or_else(|| gate::default_out(&args.dir, None));
    Ok(verdict::report(&gate::merge(
        &args.shards,
        &out,
        &args.dir,
    )?))
}
