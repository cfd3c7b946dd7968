//! `ginproof testbed`

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use ginproof_checks::testbed::{self, Options, Processes, RcclVariables, Subject};
use ginproof_harness::{CaseFilter, Replay, Report, launcher};

use crate::flag;
use crate::output::Outcome;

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
    let subject = match (&args.plugin, &args.library) {
        (Some(entry), _) => Subject::Own(flag::plugin(entry)?),
        (_, Some(file)) => Subject::Library(flag::file(file)?),
        _ => Subject::default(),
    };
    let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
    let options = Options {
        subject,
        ranks: args.ranks,
        processes: args.processes,
        cases: CaseFilter::new(args.case),
        quick: args.quick,
        variables: RcclVariables::read(variable)?,
        timeout: args.timeout,
        max_failures: Some(args.max_failures as usize),
        verbose: args.verbose,
        // A failure may depend on these variables.
        replay: Replay::new("testbed")
            .with_variable("GINPROOF_SHM_CHAOS")
            .with_variable("NCCL_MULTI_RANK_GPU_ENABLE")
            .flags("--plugin", args.plugin.as_deref().map(Path::display))
            .flags("--library", args.library.as_deref().map(Path::display))
            .flags("--timeout", args.timeout.map(|it| it.as_secs_f64())),
        hook: None,
    };
    let names = options.names()?;
    if args.list {
        return Ok(Report::new(names.join("\n")).with("cases", names));
    }
    let mut team = launcher::team(&options.ranks)?;
    let is_coordinator = team.as_ref().is_none_or(|team| team.is_coordinator());
    launcher::leave_report_to_rank_0(is_coordinator, |progress| {
        testbed::run(team.as_mut(), &options, progress)
    })
}
