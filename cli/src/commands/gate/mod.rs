//! `ginproof gate`

pub mod flags;
pub mod survivors;
pub mod verdict;

use ginproof_coverage::model::Stages;

use crate::output::Outcome;

const EXAMPLES: &str = "\
Examples:
  ginproof gate                        # the Cargo or CMake project here
  ginproof gate --base origin/main     # only what this branch has made worse
  ginproof gate --accept               # from now on, fail only on new findings
  ginproof gate --shard 0/4 --out s0   # one part of four; then `ginproof merge`
  mpirun -np 4 ginproof gate           # a shard for each rank

Floors go in the workspace's Cargo.toml:
  [workspace.metadata.ginproof.floors]
  \"proxy/src\" = 100

or in a CMake project's ginproof.toml, under [floors] and [branch-floors].";

/// Run the tests, measure their lines, try every mutant, and give one verdict
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    scope: flags::Scope,
    #[command(flatten)]
    mutation: flags::Mutation,
    #[command(flatten)]
    list: survivors::List,
    #[command(flatten)]
    accept: survivors::Accept,
}

pub fn run(args: Args) -> Outcome {
    let options = args.mutation.options(args.scope, Stages::All)?;
    args.list.or_judge(args.accept.add_to(options))
}
