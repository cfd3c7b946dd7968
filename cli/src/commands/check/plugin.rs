//! `ginproof check` on an RMA plugin.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::value_parser;
use ginproof_checks::Accepted;
use ginproof_checks::plugin::{self, FindGpu, Options, StepList};
use ginproof_harness::ranks::Team;
use ginproof_harness::{CaseFilter, Error, Replay, launcher};

use super::RandomRuns;
use crate::flag;
use crate::output::Outcome;

/// The fewest that every case can pass with.
const DEFAULT_RANKS: u32 = 4;

/// The most ranks that one machine is asked to fork.
const MAX_RANKS: u32 = 64;

#[derive(clap::Args)]
#[command(next_help_heading = "Plugins")]
#[group(id = "plugins", conflicts_with_all = super::PROXY_FLAGS)]
pub struct Flags {
    /// Check this RMA plugin: a file, a name as in NCCL_RMA_PLUGIN, or shm for the built-in one
    #[arg(long, value_name = "FILE")]
    pub plugin: Option<PathBuf>,

    /// Processes to run, up to 64 [default: 4, or those of mpirun or srun]
    #[arg(long, value_name = "N", requires = "plugin", value_parser = value_parser!(u32).range(1..))]
    ranks: Option<u32>,

    /// Use the table of this version, 13 to 17 [default: the newest]
    #[arg(long, value_name = "VERSION", requires = "plugin", value_parser = value_parser!(u32).range(13..=17))]
    table: Option<u32>,

    /// Initialise the library's NET plugin first, as NCCL does
    #[arg(long, requires = "plugin")]
    init_net: bool,

    /// The plugin's device to use [default: 0]
    #[arg(long, value_name = "N", requires = "plugin")]
    device: Option<u32>,

    /// Put the buffers in GPU memory (needs the hw feature)
    #[arg(long, requires = "plugin")]
    gpu: bool,

    /// How long a call may take before it has hung [default: 10]
    #[arg(long, value_name = "SECONDS", requires = "plugin", value_parser = flag::seconds)]
    timeout: Option<Duration>,

    /// Fail on warnings too
    #[arg(long, requires = "plugin")]
    strict: bool,

    /// Stop at the first case that fails
    #[arg(long, requires = "plugin", conflicts_with = "accept")]
    fail_fast: bool,

    /// Only these steps of a random run, as a finding's replay line gives them
    #[arg(long, value_name = "LIST", requires = "plugin", conflicts_with_all = ["runs", "accept"])]
    steps: Option<StepList>,
}

pub fn run(
    flags: &Flags,
    entry: &Path,
    cases: CaseFilter,
    random: RandomRuns,
    accepted: impl FnOnce() -> Result<Accepted, Error>,
    verbose: bool,
) -> Outcome {
    let (gpu, source) = (
        flags.gpu.then(gpu_finder).transpose()?,
        flag::plugin(entry)?,
    );
    let ranks = flags.ranks.unwrap_or(DEFAULT_RANKS);
    let team = launcher::team(flags.ranks.as_slice())?;
    let team = team.or_else(|| (ranks <= MAX_RANKS).then(|| Team::local(ranks)));
    let too_many = format!("more than {MAX_RANKS} ranks need mpirun or srun");
    let mut team = team.ok_or(Error::BadInput(too_many))?;
    // Only rank 0 judges, and another machine may not have the file.
    // Its counts of failed rounds can't tell whether a few steps are among them.
    let is_judged = team.is_coordinator() && flags.steps.is_none();
    let accepted = is_judged.then(accepted).transpose()?;
    let accepted = accepted.unwrap_or_default();
    let options = Options {
        source,
        cases,
        version: flags.table,
        net: flags.init_net,
        device: flags.device.unwrap_or(0),
        gpu,
        timeout: flags.timeout.unwrap_or(Duration::from_secs(10)),
        strict: flags.strict,
        fail_fast: flags.fail_fast,
        may_be_accepted: accepted.may_excuse_a_plugin(),
        runs: random.runs,
        seed: random.seed.unwrap_or_default(),
        steps: flags.steps.clone(),
        verbose,
        replay: Replay::new("check")
            .flag("--plugin", entry.display())
            .flag("--ranks", team.size())
            .flags("--table", flags.table)
            .flags("--device", flags.device)
            .flags("--timeout", flags.timeout.map(|it| it.as_secs_f64()))
            .switch("--init-net", flags.init_net)
            .switch("--gpu", flags.gpu)
            .switch("--strict", flags.strict),
    };
    launcher::leave_report_to_rank_0(team.is_coordinator(), |progress| {
        accepted.judge_plugin(plugin::run(&mut team, &options, progress)?, &options)
    })
}

fn gpu_finder() -> Result<FindGpu, Error> {
    #[cfg(feature = "hw")]
    return Ok(plugin::real_gpu);
    #[cfg(not(feature = "hw"))]
    Err(Error::cannot_run(
        "--gpu needs a ginproof that was built with --features hw",
    ))
}
