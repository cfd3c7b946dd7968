//! `ginproof mutants`

use ginproof_coverage::model::Stages;

use super::gate::{flags, survivors};
use crate::output::Outcome;

const EXAMPLES: &str = "\
Examples:
  ginproof mutants
  ginproof mutants -F 'Ring::poll\\b'    # the mutants of one function
  ginproof mutants --iterate            # only the last run's survivors
  ginproof mutants --verify 20          # check 20 verdicts with real builds";

/// Try every mutant: the gate without line coverage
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
    let options = args.mutation.options(args.scope, Stages::Mutants)?;
    args.list.or_judge(args.accept.add_to(options))
}
