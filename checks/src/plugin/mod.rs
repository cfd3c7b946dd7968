//! The conformance suite for RMA plugins: what `ginproof check --plugin` does.
//!
//! Each case is one job of a [`Team`], so it starts with fresh processes that load the
//! plugin anew. The rule ids, R1 to R31, are defined in `docs/plugin-contract.md`.
//!
//! ```
//! use ginproof_checks::plugin::{Options, Standing, check};
//! use ginproof_checks::rma::PluginSource;
//! use ginproof_harness::ranks::Team;
//!
//! let mut options = Options::default();
//! options.case = Some("R14".into());
//! options.timeout = std::time::Duration::from_secs(120);
//! let checked = check(&mut Team::local(2), &PluginSource::Shm, &options, |_, _| ())?;
//! assert!(checked.cases.iter().all(|case| case.result == Standing::Passed));
//! # Ok::<(), ginproof_checks::plugin::Error>(())
//! ```

mod buffer;
mod cases;
mod deferred;
mod error;
mod exchange;
mod plan;
mod rank;
mod report;
mod traffic;

use std::sync::Arc;
use std::time::Duration;

use ginproof_seams::hip::Hip;

use crate::rma::{PluginInfo, PluginSource};
pub use report::{CaseResult, Checked, Problem, Standing};

use self::error::CaseError;
use self::rank::Rank;
use ginproof_harness::process::{ChildFailure, Exit};
use ginproof_harness::ranks::{Cause, JobFailure, Team};

/// Finds the GPU runtime, in a worker. The error says why there is none.
pub type FindGpu = fn() -> Result<Arc<dyn Hip>, String>;

/// The [`FindGpu`] for this machine's HIP or CUDA.
#[cfg(feature = "hw")]
pub fn real_gpu() -> Result<Arc<dyn Hip>, String> {
    // SAFETY: the cases pass back only handles that they hold.
    let found = unsafe { ginproof_seams::hip::RealHip::find() };
    Ok(Arc::new(found.map_err(|why| why.to_string())?))
}

/// How to check a plugin.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Only the cases of this rule, or else those whose name holds this.
    pub case: Option<String>,
    /// The version of the table to use, in place of the one that NCCL would take.
    pub version: Option<u32>,
    /// Whether to initialise the library's NET plugin first.
    pub net: bool,
    /// The network device to listen on.
    pub device: u32,
    /// Puts the buffers in GPU memory, in place of host memory.
    pub gpu: Option<FindGpu>,
    /// How long a call may take. A request has half of this to finish, and its bytes a
    /// tenth more to show. Once a case has failed for lack of time, the rest get a fifth.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            case: None,
            version: None,
            net: false,
            device: 0,
            gpu: None,
            timeout: Duration::from_secs(10),
        }
    }
}

/// Why a plugin has no verdict.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The source is no RMA plugin, or the options ask for what isn't there.
    #[error("{0}")]
    BadInput(String),
    /// The machine or the launcher failed.
    #[error("{0}")]
    CouldNotRun(String),
}

/// Runs the cases on the plugin from `source`. `on_case` hears how many are done, and
/// how many there are.
pub fn check(
    team: &mut Team,
    source: &PluginSource,
    options: &Options,
    mut on_case: impl FnMut(usize, usize),
) -> Result<Checked, Error> {
    let cases = cases::select(options.case.as_deref()).map_err(Error::BadInput)?;
    let identified = identify(team, source, options)?;
    let mut checked = Checked::of(identified.as_ref().ok().cloned(), team.size());
    let mut death = identified.err();
    for (done, case) in cases.iter().enumerate() {
        on_case(done, cases.len());
        if checked.is_unusable() {
            checked.skip(case);
            continue;
        }
        let timeout = options.timeout / if checked.has_timed_out() { 5 } else { 1 };
        let options = Options {
            timeout,
            ..options.clone()
        };
        let job = |worker: &_| Rank::run(worker, source, &options, case);
        let failure = death.take().or_else(|| team.run(timeout, job).err());
        checked.judge(case, failure, timeout)?;
    }
    Ok(checked)
}

/// Loads the library on every rank. A crash or a hang there is the first case's, since it
/// may not come again.
fn identify(
    team: &mut Team,
    source: &PluginSource,
    options: &Options,
) -> Result<Result<PluginInfo, JobFailure<CaseError>>, Error> {
    let identified = team.run(options.timeout, |worker| {
        source.identify(worker.tracker(), options.version, options.net)
    });
    let failure = match identified {
        Ok(mut identities) => return Ok(Ok(identities.swap_remove(0))),
        Err(failure) => failure,
    };
    match failure.cause {
        Cause::Failed(why) => Err(Error::BadInput(why)),
        Cause::Process(ChildFailure::NotStarted(_)) => Err(Error::CouldNotRun(failure.to_string())),
        // The dynamic loader maps what the headers promise, and doesn't check.
        Cause::Process(ChildFailure::Ended(Exit::Signal(libc::SIGBUS))) => Err(Error::BadInput(
            format!("cannot load the plugin, whose file may be cut short: {failure}"),
        )),
        Cause::Process(lost) => Ok(Err(JobFailure {
            rank: failure.rank,
            cause: Cause::Process(lost),
            snapshots: failure.snapshots,
        })),
    }
}
