//! Fails each HIP call of an unmodified program in turn, as `ginproof torture` does.

mod accepted;
mod causes;
mod death;
mod launch;
mod leftovers;
mod library;
mod options;
mod plan;
mod report;
mod run;
mod sanitizers;
mod sweep;
mod symptom;
mod trial;

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use ginproof_fakes::FindingKind;
use ginproof_harness::process::Exit;
use ginproof_harness::{Error, Progress, Report};
use ginproof_hip::log::Record;

pub use ginproof_hip::target::FaultTarget;
pub use ginproof_hip::{BadSettings, Settings};
pub use library::export;
pub use options::{Depth, Options};
pub use symptom::ALLOWABLE;

use self::accepted::Accepted;
use self::launch::Preloaded;
use self::run::Run;
use self::sweep::Sweep;
use self::symptom::Kind;

/// The time that the run with no fault gets, unless a timeout is given.
const FIRST_TIMEOUT: Duration = Duration::from_secs(300);

/// Runs the command on the fake library: first as it is, and then with calls of each site failed
/// once, from then on, and for every later call of their kind.
pub fn sweep(options: &Options, progress: &dyn Fn(Progress)) -> Result<Report, Error> {
    let accepted = Accepted::read(options)?;
    let command = Preloaded::new(options)?;
    let baseline = command.run(None, true, options.timeout.unwrap_or(FIRST_TIMEOUT))?;
    require_sweepable(options, &baseline)?;
    let sweep = Sweep::new(options, command, &baseline, accepted);
    match options.only {
        Some(target) => sweep.replay(target),
        None => sweep.fail_all(progress),
    }
}

fn require_sweepable(options: &Options, baseline: &Run) -> Result<(), Error> {
    let symptoms = baseline.symptoms();
    let of_kind = |kind| symptoms.iter().filter(move |it| it.kind == kind);
    let is_expected = |code| code == 0 || options.statuses.iter().any(|&it| code == i32::from(it));
    let mut lines = vec![match (baseline.own_death(), baseline.exit) {
        (Some(death), _) => format!("with no call failed, {}", death.text()),
        (None, Exit::Code(code)) if !is_expected(code) => bad_status(code, baseline),
        (None, Exit::Signal(signal)) => format!(
            "with no call failed, the command died of {}",
            ExitStatus::from_raw(signal)
        ),
        _ if baseline.has_calls() => return Ok(()),
        _ if baseline.has(&Record::OwnRig) => {
            "every HIP call is on a rig of the program's own; use ginproof_sweep".to_owned()
        }
        _ => "the command makes no HIP call that can fail".to_owned(),
    }];
    let not_faked = of_kind(Kind::Rig(FindingKind::NotFaked)).take(10);
    lines.extend(not_faked.map(|it| format!("not faked: {}", it.text())));
    let first_report = of_kind(Kind::Sanitizer).take(1);
    lines.extend(first_report.flat_map(|it| it.quoted.clone()));
    lines.extend(baseline.output_tail());
    Err(Error::CannotRun(lines.join("\n  ")))
}

fn bad_status(code: i32, baseline: &Run) -> String {
    let cause = format!("with no call failed, the command exits with status {code}");
    match baseline.empty_launches() {
        0 => cause,
        count => format!(
            "{cause}\n  kernel launches that ran empty: {count}. \
             If the command fails only for lack of their results, add --status {code}"
        ),
    }
}
