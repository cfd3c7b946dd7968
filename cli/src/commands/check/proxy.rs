//! `ginproof check` on a proxy: ours, or a library's.

use std::cell::LazyCell;
use std::path::PathBuf;

use ginproof_checks::{Accepted, Fault, library};
use ginproof_harness::{CaseFilter, ProgressBar};

use super::RandomRuns;
use crate::flag::LibraryFlag;
use crate::output::Outcome;

#[derive(clap::Args)]
#[group(id = "proxy")]
pub struct Flags {
    #[command(flatten)]
    library: LibraryFlag,

    /// Only this fault of a sweep: once:N, from:N or kind:N
    #[arg(long, requires = "case", conflicts_with_all = ["soak", "runs", "seed", "accept"])]
    fault: Option<Fault>,

    /// Also send 2^32 descriptors through one ring, which takes minutes
    #[arg(long)]
    soak: bool,

    /// Where to save the trace of a random run that differs
    #[arg(long, value_name = "DIR", default_value = "target/ginproof")]
    out: PathBuf,
}

pub fn run(
    flags: Flags,
    cases: CaseFilter,
    random: RandomRuns,
    accepted: Accepted,
    allow_known: bool,
    verbose: bool,
) -> Outcome {
    let options = library::Options {
        implementation: flags.library.implementation(),
        cases,
        fault: flags.fault,
        runs: random.runs,
        seed: random.seed.unwrap_or_default(),
        soak: flags.soak,
        out: flags.out,
        allow_known,
        // The file has the totals of whole sweeps, which can't tell whether one fault is worse.
        accepted: flags.fault.map_or(accepted, |_| Accepted::default()),
        verbose,
    };
    // The bar has a thread, so it starts only once the worker is forked.
    let bar = LazyCell::new(ProgressBar::start);
    library::run(&options, &|event| bar.show(event))
}
