//! `ginproof completions`

use clap::CommandFactory;
use clap_complete::Shell;
use ginproof_harness::Report;

use crate::output::Outcome;

const EXAMPLES: &str = "\
Examples:
  source <(ginproof completions bash)
  ginproof completions zsh > ~/.zfunc/_ginproof";

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(args: Args) -> Outcome {
    let mut script = Vec::new();
    let mut cli = crate::Cli::command();
    clap_complete::generate(args.shell, &mut cli, "ginproof", &mut script);
    let script = String::from_utf8_lossy(&script);
    Ok(Report::new(&*script).with("script", &script))
}
