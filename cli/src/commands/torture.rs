//! `ginproof torture`

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use ginproof_checks::torture::{
    self, ALLOWABLE, BadSettings, Depth, FaultTarget, Options, Settings,
};
use ginproof_harness::ProgressBar;

use crate::output::Outcome;

const EXAMPLES: &str = "\
Examples:
  ginproof torture -- ./my_program --size 64
  ginproof torture --fault once:9 -- ./my_program   # one fault, with its output
  ginproof torture --hip devices=8 --allow abort -- ./my_tests
  ginproof torture --status 1 -- ./checks_a_kernel  # kernels run empty
  ginproof torture --accept -- ./old_program        # then only new ones fail
  ginproof torture --export fake-hip                # the library and headers";

/// Fail each HIP call of a program in turn, on a fake HIP library
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Run one fault: once:N, from:N or kind:N, then perhaps :ERROR, and @P for a later process
    #[arg(long, value_name = "FAULT")]
    fault: Option<FaultTarget>,

    /// The fake machine, as in devices=2,version=6.4,memory=64M
    #[arg(long, value_name = "SETTINGS", value_parser = settings)]
    hip: Option<String>,

    /// Print findings with these ids but pass, if they need a failed call
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = PossibleValuesParser::new(ALLOWABLE))]
    allow: Vec<String>,

    /// Write today's findings to the file; later runs fail only on others
    #[arg(long)]
    accept: bool,

    /// The file [default: ginproof-accepted.toml in the project's root]
    #[arg(long, value_name = "FILE")]
    accepted: Option<PathBuf>,

    /// Fail the first N calls from each call site [default: the first, second and last]
    #[arg(long, value_name = "N", conflicts_with = "fault")]
    per_site: Option<NonZero<usize>>,

    /// Fail every call, however often its call site repeats
    #[arg(long, conflicts_with_all = ["fault", "per_site"])]
    every_call: bool,

    /// Other exit statuses than 0 that the run with no fault may have
    #[arg(long, value_name = "N", value_delimiter = ',')]
    status: Vec<u8>,

    /// Make it a finding that the command exits with 0 although a call failed
    #[arg(long, conflicts_with = "status")]
    fail_ignored: bool,

    /// When a run is a hang [default: 10 s and ten times a run with no fault]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZero<u32>>,

    /// Write lib/libamdhip64.so and include/ginproof/ under DIR, and run nothing
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["command", "fault", "allow", "hip", "per_site", "timeout"])]
    #[arg(conflicts_with_all = ["every_call", "status", "fail_ignored", "accept", "accepted"])]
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
        accept: args.accept,
        accepted: args.accepted,
        depth: match args.per_site {
            Some(limit) => Depth::First(limit.get()),
            None if args.every_call => Depth::EveryCall,
            None => Depth::Ends,
        },
        statuses: args.status,
        fails_ignored: args.fail_ignored,
        timeout: args.timeout.map(|it| Duration::from_secs(it.get().into())),
    };
    let bar = ProgressBar::start();
    torture::sweep(&options, &|progress| bar.show(progress))
}
