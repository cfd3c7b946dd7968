//! `ginproof check`

mod plugin;
mod proxy;
mod runtime;

use std::path::PathBuf;

use ginproof_checks::Accepted;
use ginproof_harness::CaseFilter;

use crate::output::Outcome;

const EXAMPLES: &str = "\
Examples:
  ginproof check
  ginproof check --library libnccl.so.2
  ginproof check --library nvidia_nccl_cu13-*.whl --allow-known
  ginproof check --library my-fork/libnccl.so.2 --accept
  ginproof check --library libnccl.so.2 --case G8 --json
  ginproof check --library libnccl.so.2 --runs 10000 --soak
  ginproof check --plugin ./libnccl-rma-mine.so --ranks 4
  ginproof check --plugin ./libnccl-rma-mine.so --case random_runs --runs 100
  mpirun -np 16 ginproof check --plugin ./libnccl-net-mine.so --init-net
  ginproof check --runtime";

/// Every flag of another subject conflicts with these. `requires` alone is not enough: clap waives
/// it when the required flag conflicts with one that is given.
const PROXY_FLAGS: [&str; 5] = ["library", "fault", "soak", "out", "allow_known"];

/// The flags of the subjects that have random runs.
#[derive(clap::Args, Clone, Copy)]
#[command(group = clap::ArgGroup::new("library_or_plugin").args(["library", "plugin"]))]
#[group(requires = "library_or_plugin", conflicts_with = "runtime")]
struct RandomRuns {
    /// How many random runs to make [default: 200 of a library, 1 of a plugin]
    #[arg(long, value_name = "N")]
    runs: Option<u64>,

    /// The seed of the first random run [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

/// Run the cases on our proxy, a library's, an RMA plugin or a GPU runtime
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only the case of this name, or else the cases that have TEXT in their
    /// name or as a rule
    #[arg(long, value_name = "TEXT")]
    case: Option<String>,

    /// List known bugs, and pass in spite of them
    #[arg(long)]
    allow_known: bool,

    /// Write today's findings to the file; later runs fail only on others
    #[arg(long)]
    accept: bool,

    /// The file [default: ginproof-accepted.toml in the project's root]
    #[arg(long, value_name = "FILE")]
    accepted: Option<PathBuf>,

    /// List every case with its result
    #[arg(long, short)]
    verbose: bool,

    #[command(flatten)]
    random: RandomRuns,

    #[command(flatten)]
    proxy: proxy::Flags,

    #[command(flatten)]
    plugin: plugin::Flags,

    #[command(flatten)]
    runtime: runtime::Flags,
}

impl Args {
    pub fn has_ranks(&self) -> bool {
        self.plugin.plugin.is_some()
    }
}

pub fn run(args: Args) -> Outcome {
    let cases = CaseFilter::new(&args.case);
    let accepted = || Accepted::read(args.accepted.as_deref(), args.accept);
    match (&args.plugin.plugin, &args.runtime.runtime) {
        (Some(entry), _) => plugin::run(
            &args.plugin,
            entry,
            cases,
            args.random,
            accepted,
            args.verbose,
        ),
        (_, Some(_)) => runtime::run(args.runtime, cases, accepted()?, args.verbose),
        _ => proxy::run(
            args.proxy,
            cases,
            args.random,
            accepted()?,
            args.allow_known,
            args.verbose,
        ),
    }
}
