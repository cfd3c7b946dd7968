//! `ginproof check --plugin`: the conformance suite for RMA plugins.
//!
//! Each case is one job of a [`Team`], so it starts with fresh processes that load the
//! plugin anew. The rule ids, R1 to R31, are defined in `docs/plugin-contract.md`.

mod buffer;
mod cases;
mod deferred;
mod error;
mod exchange;
mod options;
mod plan;
mod rank;
mod report;
mod traffic;

use ginproof_harness::process::{ChildFailure, Exit};
use ginproof_harness::ranks::{Cause, Team};
use ginproof_harness::{CaseStatus, Error, Progress, Report};

pub use self::options::*;
use self::rank::Rank;
use self::report::{Failure, Reporter};
use crate::rma::PluginInfo;

pub fn run(
    team: &mut Team,
    options: &Options,
    progress: &dyn Fn(Progress),
) -> Result<Report, Error> {
    let cases = options.cases.select(cases::all())?;
    let identified = identify(team, options)?;
    let mut reporter = Reporter::new(options, identified.as_ref().ok().cloned());
    let (mut death, mut timed) = (identified.err(), options.clone());
    for (done, case) in cases.iter().enumerate() {
        progress(Progress::count("cases", done, cases.len()));
        if reporter.is_unusable {
            reporter.add(case, CaseStatus::Blocked, Some("the plugin does not start"));
            continue;
        }
        timed.timeout = options.timeout / if reporter.has_timed_out { 5 } else { 1 };
        let job = |worker: &_| Rank::run(worker, &timed, case);
        match death.take().or_else(|| team.run(timed.timeout, job).err()) {
            Some(failure) => reporter.add_failure(case, failure.of_the_subject()?, timed.timeout),
            None => reporter.add(case, CaseStatus::Passed, None),
        }
    }
    Ok(reporter.finish(team.size()))
}

/// Loads the library on every rank. A crash or a hang there fails the first case, since it
/// may not come again.
fn identify(team: &mut Team, options: &Options) -> Result<Result<PluginInfo, Failure>, Error> {
    let identified = team.run(options.timeout, |worker| {
        let info = (options.source).identify(worker.tracker(), options.version, options.net);
        info.map_err(error::CaseError::DidNotStart)
    });
    let failure = match identified {
        Ok(mut infos) => return Ok(Ok(infos.swap_remove(0))),
        Err(failure) => failure.of_the_subject()?,
    };
    match &failure.cause {
        Cause::Failed(why) => Err(Error::bad_input(why)),
        // The dynamic loader maps what the headers promise, and doesn't check.
        Cause::Process(ChildFailure::Ended(Exit::Signal(libc::SIGBUS))) => Err(Error::BadInput(
            format!("cannot load the plugin, whose file may be cut short: {failure}"),
        )),
        Cause::Process(_) => Ok(Err(failure)),
    }
}
