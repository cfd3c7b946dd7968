//! `ginproof check` on a GPU runtime.

use std::path::PathBuf;

use ginproof_checks::Accepted;
use ginproof_harness::CaseFilter;

use crate::output::Outcome;

#[derive(clap::Args)]
#[command(next_help_heading = "GPU runtimes (these need the hw feature)")]
#[group(id = "runtimes", conflicts_with_all = super::PROXY_FLAGS, conflicts_with = "plugins")]
pub struct Flags {
    /// Check this libamdhip64.so against the contract that the fakes keep. Alone, whichever of
    /// HIP and CUDA has a device
    #[arg(long, value_name = "FILE")]
    pub runtime: Option<Option<PathBuf>>,

    /// Also drive our proxy with these kernels, from scripts/gpu.sh. May be repeated
    #[arg(long, value_name = "FILE", requires = "runtime")]
    kernels: Vec<PathBuf>,
}

#[cfg(not(feature = "hw"))]
pub fn run(_: Flags, _: CaseFilter, _: Accepted, _: bool) -> Outcome {
    let why = "--runtime needs a ginproof that was built with --features hw";
    Err(ginproof_harness::Error::cannot_run(why))
}

#[cfg(feature = "hw")]
pub fn run(flags: Flags, cases: CaseFilter, accepted: Accepted, verbose: bool) -> Outcome {
    let options = ginproof_checks::runtime::Options {
        runtime: flags.runtime.flatten(),
        kernels: flags.kernels,
        cases,
        accepted,
        verbose,
    };
    let bar = ginproof_harness::ProgressBar::without_thread();
    ginproof_checks::runtime::run(&options, &|event| bar.show(event))
}
