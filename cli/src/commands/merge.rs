//! `ginproof merge`

use std::path::PathBuf;

use ginproof_coverage::model::Options;

use super::gate::{survivors, verdict};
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

    /// The project, if there is one; its source must be the shards'
    #[arg(short, long, default_value = ".")]
    dir: PathBuf,

    /// Where the reports go [default: target/ginproof]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,

    #[command(flatten)]
    accept: survivors::Accept,
}

pub fn run(args: Args) -> Outcome {
    let default_out = || ginproof_coverage::default_out(&args.dir, None);
    let options = Options {
        out: args.out.unwrap_or_else(default_out),
        dir: args.dir,
        ..Options::default()
    };
    let results = ginproof_coverage::merge(&args.shards, &args.accept.add_to(options))?;
    Ok(verdict::report(&results))
}
