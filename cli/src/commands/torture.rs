//! `ginproof torture`

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use ginproof_checks::torture::{self, ALLOWABLE, BadSettings, FaultTarget, Options, Settings};
use ginproof_harness::ProgressBar;

use crate::output::Outcome;

const EXAMPLES: &str = "\
Examples:
  ginproof torture -- ./my_program --size 64
  ginproof torture --fault once:9 -- ./my_program   # one fault, with its output
  ginproof torture --hip devices=8 --allow abort -- ./my_tests
  ginproof torture --export fake-hip                # the library and headers";

/// Fail each HIP call of a program in turn, on a fake HIP library
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Run one fault: once:N, from:N or kind:N, and @P for a later process
    #[arg(long, value_name = "FAULT")]
    fault: Option<FaultTarget>,

    /// The fake machine, as in devices=2,version=6.4,memory=64M
    #[arg(long, value_name = "SETTINGS", value_parser = settings)]
    hip: Option<String>,

    /// Print findings with these ids but pass, if they need a failed call
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = PossibleValuesParser::new(ALLOWABLE))]
    allow: Vec<String>,

    /// Fail only the first N calls from each call site, to shorten loops
    #[arg(long, value_name = "N", conflicts_with = "fault")]
    per_site: Option<NonZero<usize>>,

    /// When a run is a hang [default: 10 s and ten times a run with no fault]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZero<u32>>,

    /// Write lib/libamdhip64.so and include/ginproof/ under DIR, and run nothing
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["command", "fault", "allow", "hip", "per_site", "timeout"])]
    export: Option<PathBuf>,

    /// The program and its arguments
    #[arg(
        last = true,
        required_unless_present = "export",
        value_name = "COMMAND"
    )]
    command: Vec<OsString>,
}

fn settings(text: &str) -> Result<String, BadSettings> {
    text.parse::<Settings>().map(|_| text.to_owned())
}

pub fn run(mut args: Args) -> Outcome {
    if let Some(prefix) = &args.export {
        return torture::export(prefix);
    }
    let options = Options {
        program: args.command.remove(0),
        arguments: args.command,
        settings: args.hip,
        only: args.fault,
        allowed: args.allow,
        per_site: args.per_site.map(NonZero::get),
        timeout: args.timeout.map(|it| Duration::from_secs(it.get().into())),
    };
    let bar = ProgressBar::start();
    torture::sweep(&options, &|progress| bar.show(progress))
}
