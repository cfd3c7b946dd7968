//! `ginproof testbed`

mod report;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use ginproof_checks::testbed::{self, Error, Options, Processes, RcclVariables, Subject};

use crate::output::{Failure, Outcome, Report};
use crate::{flag, plugin};
use ginproof_harness::ProgressBar;
use ginproof_harness::launcher;

const EXAMPLES: &str = "\
Examples:
  ginproof testbed --quick --ranks 2
  ginproof testbed --junit testbed.xml
  ginproof testbed --plugin ./libnccl-rma-mine.so --case AllReduce.bf16
  ginproof testbed --library /opt/rocm/lib/librccl.so.1
  UT_MAX_GPUS=4 UT_DATATYPES=ncclFloat32 ginproof testbed
  mpirun -np 16 ginproof testbed --plugin ./libnccl-rma-mine.so

Environment, as in RCCL's unit tests:
  UT_MIN_GPUS, UT_MAX_GPUS, UT_POW2_GPUS, UT_PROCESS_MASK, UT_DATATYPES,
  UT_REDOPS, UT_TIMEOUT_US";

/// Run eight collectives over symmetric windows, across worker processes
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Run our collectives over this RMA plugin: a file, or a name as in NCCL_RMA_PLUGIN
    /// [default: the built-in shm]
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,

    /// Run the collectives of this NCCL or RCCL on real GPUs (needs the hw feature)
    #[arg(long, value_name = "FILE", conflicts_with = "plugin")]
    library: Option<PathBuf>,

    /// Numbers of ranks, up to 64 [default: 2,3,4,8, or that of mpirun or srun]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    ranks: Vec<u32>,

    /// Only with all ranks in one process, or only with a process for each
    #[arg(long, value_name = "MODE", value_parser = processes())]
    processes: Option<Processes>,

    /// Only the cases whose names have all these words, such as Reduce.f16. May be repeated
    #[arg(long, value_name = "WORDS")]
    case: Vec<String>,

    /// Leave out the counts of a million and more
    #[arg(long)]
    quick: bool,

    /// Print the names of the cases, and run none
    #[arg(long, conflicts_with = "junit")]
    list: bool,

    /// How long the workers may make no progress [default: 5, or 60 with --library]
    #[arg(long, value_name = "SECONDS", value_parser = flag::seconds)]
    timeout: Option<Duration>,

    /// Stop after so many failed cases
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    max_failures: u32,

    /// List every case with its result
    #[arg(long, short)]
    verbose: bool,
}

fn processes() -> impl TypedValueParser<Value = Processes> {
    PossibleValuesParser::new(["single", "multi"]).map(|mode| match mode.as_str() {
        "single" => Processes::Single,
        _ => Processes::Multi,
    })
}

pub fn run(args: Args) -> Outcome {
    let options = options(&args)?;
    let names = options.names().map_err(failure)?;
    if args.list {
        return Ok(Report::new(names.join("\n")).with("cases", names));
    }
    let mut team = launcher::team(&args.ranks)?;
    let leads = team.as_ref().is_none_or(|team| team.is_coordinator());

    let meter = leads.then(ProgressBar::without_thread);
    let swept = testbed::run(team.as_mut(), &options, |done, total| {
        meter
            .iter()
            .for_each(|meter| meter.show(ginproof_harness::Progress::count("cases", done, total)));
    });
    drop(meter);
    if let Err(Error::CouldNotRun(why)) = swept {
        return Err(Failure::cannot_run(why));
    }
    team.iter().for_each(launcher::exit_unless_coordinator);
    let swept = swept.map_err(failure)?;
    Ok(report::of(&args, &swept))
}

fn options(args: &Args) -> Result<Options, Failure> {
    let mut options = Options::default();
    if let Some(entry) = &args.plugin {
        options.subject = Subject::Own(plugin::source(entry)?);
    }
    if let Some(file) = &args.library {
        if !file.is_file() {
            return Err(Failure::bad_input(format!(
                "{} is not a file",
                file.display()
            )));
        }
        // Without a slash, the dynamic loader would search its own folders.
        options.subject = Subject::Library(Path::new(".").join(file));
    }
    let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
    options.variables = RcclVariables::read(variable).map_err(failure)?;
    (options.ranks, options.cases) = (args.ranks.clone(), args.case.clone());
    (options.processes, options.quick) = (args.processes, args.quick);
    (options.timeout, options.max_failures) = (args.timeout, args.max_failures as usize);
    Ok(options)
}

fn failure(error: Error) -> Failure {
    match error {
        Error::BadInput(_) => Failure::bad_input(error),
        _ => Failure::cannot_run(error),
    }
}
