//! `ginproof coverage`

use ginproof_coverage::model::Stages;

use super::gate::{flags, survivors, verdict};
use crate::output::Outcome;

const EXAMPLES: &str = "\
Examples:
  ginproof coverage
  ginproof coverage -f ring.rs
  ginproof coverage --profile framework
  ginproof coverage --base origin/main";

/// Run the tests and hold each file to its floor: the gate without mutants
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    scope: flags::Scope,
    #[command(flatten)]
    accept: survivors::Accept,
}

pub fn run(args: Args) -> Outcome {
    let options = args.scope.options(Stages::Coverage, Default::default());
    verdict::judge(args.accept.add_to(options))
}
