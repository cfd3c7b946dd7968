//! Fails each HIP call of an unmodified program in turn, as `ginproof torture` does.

mod call_sites;
mod death;
mod launch;
mod library;
mod options;
mod report;
mod run;
mod sanitizers;
mod symptom;

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use ginproof_fakes::{Fault, FaultMode, FindingKind};
use ginproof_harness::process::Exit;
use ginproof_harness::{Error, Progress, Report};
use ginproof_hip::log::{Call, MAX_CALLS, Record};

pub use ginproof_hip::target::FaultTarget;
pub use ginproof_hip::{BadSettings, Settings};
pub use library::export;
pub use options::Options;
pub use symptom::ALLOWABLE;

use self::launch::Preloaded;
use self::report::Reporter;
use self::run::Run;
use self::symptom::{Kind, Symptom};

/// The time that the run with no fault gets, unless a timeout is given.
const FIRST_TIMEOUT: Duration = Duration::from_secs(300);

/// The others get this much, and ten times what the first took.
const GRACE: Duration = Duration::from_secs(10);

/// Runs the command on the fake library: first as it is, and then with each call failed once, from
/// then on, and for every later call of its kind.
pub fn sweep(options: &Options, progress: &dyn Fn(Progress)) -> Result<Report, Error> {
    let command = Preloaded::new(options)?;
    let baseline = command.run(None, options.timeout.unwrap_or(FIRST_TIMEOUT))?;
    require_sweepable(&baseline)?;

    let mut sweep = Sweep {
        command,
        timeout: options.timeout.unwrap_or(GRACE + 10 * baseline.usage.wall),
        in_baseline: baseline.symptoms(),
        reporter: Reporter::new(options),
    };
    sweep.reporter.add(&baseline, None, &sweep.in_baseline);
    let mut not_run = Vec::new();
    let calls = calls_to_fail(options, &baseline, &mut not_run)?;
    for (done, &(process, call)) in calls.iter().enumerate() {
        progress(Progress::count("calls", done, calls.len()));
        match options.only {
            Some(target) => sweep.replay(target, call)?,
            None => sweep.fail_in_every_mode(process, call)?,
        }
    }
    Ok(sweep.reporter.finish(calls.len(), not_run))
}

/// Each call with the number of its process.
fn calls_to_fail<'a>(
    options: &Options,
    baseline: &'a Run,
    not_run: &mut Vec<String>,
) -> Result<Vec<(usize, &'a Call)>, Error> {
    let mut calls: Vec<_> = baseline.all_calls().collect();
    if let Some(only) = options.only {
        calls.retain(|(process, call)| (*process, call.number) == (only.process, only.fault.call));
        let cause = format!("fault {only} names no call of this command that can fail");
        return (calls.len() == 1)
            .then_some(calls)
            .ok_or(Error::BadInput(cause));
    }
    let (all, mut seen) = (calls.len(), HashMap::new());
    calls.retain(|(_, call)| {
        let count = seen.entry(&call.stack).or_insert(0);
        *count += 1;
        options.per_site.is_none_or(|limit| *count <= limit)
    });
    if calls.len() < all {
        not_run.push(format!("repeats of a call site: {}", all - calls.len()));
    }
    if baseline.count(&Record::OwnRig) > 0 {
        not_run.push("calls on the program's own rigs".to_owned());
    }
    Ok(calls)
}

fn require_sweepable(baseline: &Run) -> Result<(), Error> {
    let cause = match (baseline.death(), baseline.exit) {
        (Some(death), _) => format!("with no call failed, {}", death.text()),
        (None, Exit::Code(code)) if code != 0 => {
            format!("with no call failed, the command exits with status {code}")
        }
        (None, Exit::Signal(signal)) => format!(
            "with no call failed, the command died of {}",
            ExitStatus::from_raw(signal)
        ),
        _ if baseline.count(&Record::Full) > 0 => {
            format!("a process makes more than {MAX_CALLS} HIP calls, and each needs a run")
        }
        _ if baseline.all_calls().next().is_some() => return Ok(()),
        _ if baseline.count(&Record::OwnRig) > 0 => {
            "every HIP call is on a rig of the program's own; use ginproof_sweep".to_owned()
        }
        _ => "the command makes no HIP call that can fail".to_owned(),
    };
    let (symptoms, mut lines) = (baseline.symptoms(), vec![cause]);
    let of_kind = |kind| symptoms.iter().filter(move |it| it.kind == kind);
    let not_faked = of_kind(Kind::Rig(FindingKind::NotFaked)).take(10);
    lines.extend(not_faked.map(|it| format!("not faked: {}", it.text())));
    let first_report = of_kind(Kind::Sanitizer).take(1);
    lines.extend(first_report.flat_map(|it| it.quoted.clone()));
    lines.extend(baseline.output_tail());
    Err(Error::CannotRun(lines.join("\n  ")))
}

struct Sweep<'a> {
    command: Preloaded<'a>,
    timeout: Duration,
    in_baseline: Vec<Symptom>,
    reporter: Reporter<'a>,
}

impl Sweep<'_> {
    fn replay(&mut self, target: FaultTarget, call: &Call) -> Result<(), Error> {
        let run = self.fail(target, call, &mut self.in_baseline.clone())?;
        self.reporter.output = run.output().map(String::from).collect();
        Ok(())
    }

    fn fail_in_every_mode(&mut self, process: usize, call: &Call) -> Result<(), Error> {
        let target = |mode| {
            let call = call.number;
            let fault = Fault {
                call,
                mode,
                error: None,
            };
            FaultTarget { fault, process }
        };
        let mut reported = self.in_baseline.clone();
        let once = self.fail(target(FaultMode::Once), call, &mut reported)?;
        for mode in [FaultMode::Kind, FaultMode::From] {
            if once.would_differ(process, call, mode) {
                self.fail(target(mode), call, &mut reported)?;
            }
        }
        Ok(())
    }

    /// Reports the symptoms that are not in `reported`, and adds them to it.
    fn fail(
        &mut self,
        target: FaultTarget,
        call: &Call,
        reported: &mut Vec<Symptom>,
    ) -> Result<Run, Error> {
        let run = self.command.run(Some(target), self.timeout)?;
        let missed = run.missed(target, call);
        let succeeded = run.exit.success();
        if missed.is_none() && target.fault.mode == FaultMode::Once && succeeded {
            self.reporter.absorbed(call);
        }
        // Each reported symptom hides only one repeat, so a second leak from one call site is
        // reported. One that followed a fault hides none in a run with no failed call, since
        // `--allow` must not cover it there.
        let (mut symptoms, mut old) = (run.symptoms(), reported.clone());
        let has_a_failed_call = run.has_a_failed_call();
        old.retain(|old| has_a_failed_call || !old.follows_a_fault);
        symptoms.extend(missed);
        symptoms.retain(|symptom| {
            let same = old.iter().position(|old| old.is_same_as(symptom));
            same.map(|at| old.swap_remove(at)).is_none()
        });
        self.reporter.add(&run, Some((target, call)), &symptoms);
        reported.extend(symptoms);
        Ok(run)
    }
}
