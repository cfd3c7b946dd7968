//! Fails each HIP call of an unmodified program in turn, as `ginproof torture` does.

mod death;
mod launch;
mod places;
mod report;
mod sanitizers;
mod trial;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use ginproof_fakes::{Fault, FaultMode};

pub use ginproof_hip::aim::Aim;
pub use ginproof_hip::{BadSettings, Settings, export};
pub use report::{Problem, Report};

use self::launch::Launcher;
use self::report::Reporter;
use self::trial::{Symptom, Trial};
use ginproof_hip::log::{Call, MAX_CALLS, Record};

static LIBRARY: &[u8] = ginproof_embed::include_cdylib!(ginproof_hip);

/// The bytes of `libamdhip64.so`, unless something other than Cargo built this crate.
pub fn library() -> Option<&'static [u8]> {
    (!LIBRARY.is_empty()).then_some(LIBRARY)
}

/// The time that the run with no fault gets, unless a timeout is given.
const FIRST_TIMEOUT: Duration = Duration::from_secs(300);

/// The others get this much, and ten times what the first took.
const GRACE: Duration = Duration::from_secs(10);

/// A command, and how to sweep it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Torture {
    /// What to run.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// The text of the fake's [`Settings`](ginproof_hip::Settings), in place of the environment's.
    pub settings: Option<String>,
    /// One fault, in place of all.
    pub only: Option<Aim>,
    /// Fail only so many of the calls that have one call stack.
    pub per_site: Option<usize>,
    /// After this long a run is a hang.
    pub timeout: Option<Duration>,
}

/// How a run ended.
#[derive(Clone, Debug)]
pub struct Ended {
    /// Its exit status or signal. `None` if its time ran out.
    pub status: Option<ExitStatus>,
    /// What it printed, or the end of that.
    pub output: String,
    /// How long it took, without the time in which we were stopped.
    pub time: Duration,
}

/// Runs a command for at most that long, and leaves none of its processes behind.
pub type Runner<'a> = &'a dyn Fn(&mut Command, Duration) -> io::Result<Ended>;

/// Why a sweep has no verdict.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program could not be started.
    #[error("cannot run {}: {cause}", program.display())]
    Start {
        /// The program.
        program: OsString,
        /// The system's reason.
        cause: io::Error,
    },
    /// The fault that was asked for is not one of this command's.
    #[error("fault {0} names no call of this command that can fail")]
    NoSuchCall(Aim),
    /// The run with no fault leaves nothing to sweep.
    #[error("{0}")]
    Baseline(String),
    /// The temporary files could not be written or read.
    #[error("cannot use a temporary folder: {0}")]
    Files(#[from] io::Error),
}

impl Torture {
    /// Runs the command on `library`, the bytes of this crate's `cdylib`: first as it is, and
    /// then with each call failed once, from then on, and for every later call of its kind.
    /// `progress` gets the number of calls done, and of all.
    pub fn run(
        &self,
        library: &[u8],
        runner: Runner<'_>,
        progress: &dyn Fn(usize, usize),
    ) -> Result<Report, Error> {
        let launcher = Launcher::new(self, library, runner)?;
        let baseline = launcher.run(None, self.timeout.unwrap_or(FIRST_TIMEOUT))?;
        let timeout = self.timeout.unwrap_or(GRACE + 10 * baseline.ended.time);
        require_sweepable(&baseline)?;

        let mut sweep = Sweep {
            launch: &|aim| launcher.run(Some(aim), timeout),
            in_baseline: baseline.symptoms(),
            reporter: Reporter::default(),
        };
        sweep.reporter.add(&baseline, None, &sweep.in_baseline);
        let targets = self.targets(&baseline, &mut sweep.reporter.report.not_run)?;
        for (done, &(process, call)) in targets.iter().enumerate() {
            progress(done, targets.len());
            match self.only {
                Some(aim) => sweep.replay(aim, call)?,
                None => sweep.fail_in_every_mode(process, call)?,
            }
        }
        sweep.reporter.report.calls = targets.len();
        Ok(sweep.reporter.report)
    }

    fn targets<'a>(
        &self,
        baseline: &'a Trial,
        not_run: &mut Vec<String>,
    ) -> Result<Vec<(usize, &'a Call)>, Error> {
        let mut targets: Vec<_> = (1..=baseline.logs.len())
            .flat_map(|process| baseline.calls(process).map(move |call| (process, call)))
            .collect();
        if let Some(aim) = self.only {
            targets
                .retain(|(process, call)| (*process, call.number) == (aim.process, aim.fault.call));
            return (targets.len() == 1)
                .then_some(targets)
                .ok_or(Error::NoSuchCall(aim));
        }
        let (all, mut seen) = (targets.len(), HashMap::new());
        targets.retain(|(_, call)| {
            let count = seen.entry(&call.stack).or_insert(0);
            *count += 1;
            self.per_site.is_none_or(|limit| *count <= limit)
        });
        if targets.len() < all {
            not_run.push(format!("repeats of a call site: {}", all - targets.len()));
        }
        if baseline.count(&Record::OwnRig) > 0 {
            not_run.push("calls on the program's own rigs".to_owned());
        }
        Ok(targets)
    }
}

fn require_sweepable(baseline: &Trial) -> Result<(), Error> {
    let has_calls = (1..=baseline.logs.len()).any(|it| baseline.calls(it).next().is_some());
    let cause = match (baseline.death(), baseline.ended.status) {
        (Some(death), _) => format!("with no call failed, {}", death.text),
        (None, Some(status)) if !status.success() => match status.code() {
            Some(code) => format!("with no call failed, the command exits with status {code}"),
            None => format!("with no call failed, the command died of {status}"),
        },
        _ if baseline.count(&Record::Full) > 0 => {
            format!("a process makes more than {MAX_CALLS} HIP calls, and each needs a run")
        }
        _ if has_calls => return Ok(()),
        _ if baseline.count(&Record::OwnRig) > 0 => {
            "every HIP call is on a rig of the program's own; use ginproof_sweep".to_owned()
        }
        _ => "the command makes no HIP call that can fail".to_owned(),
    };
    let symptoms = baseline.symptoms().into_iter();
    let sanitizers = symptoms.clone().filter(|it| it.id == "sanitizer").take(1);
    let likely_causes = symptoms
        .filter(|it| it.id == "not-faked")
        .map(|it| format!("not faked: {}", it.text));
    let lines: Vec<_> = [cause]
        .into_iter()
        .chain(likely_causes.take(10))
        .chain(sanitizers.flat_map(|it| it.quoted))
        .chain(baseline.last_words())
        .collect();
    Err(Error::Baseline(lines.join("\n  ")))
}

struct Sweep<'a> {
    launch: &'a dyn Fn(Aim) -> Result<Trial, Error>,
    in_baseline: Vec<Symptom>,
    reporter: Reporter,
}

impl Sweep<'_> {
    fn replay(&mut self, aim: Aim, call: &Call) -> Result<(), Error> {
        let trial = self.fail(aim, call, &mut self.in_baseline.clone())?;
        self.reporter.report.output = trial.output().map(String::from).collect();
        Ok(())
    }

    fn fail_in_every_mode(&mut self, process: usize, call: &Call) -> Result<(), Error> {
        let aim = |mode| {
            let call = call.number;
            let fault = Fault { call, mode };
            Aim { fault, process }
        };
        let mut reported = self.in_baseline.clone();
        let once = self.fail(aim(FaultMode::Once), call, &mut reported)?;
        for mode in [FaultMode::Kind, FaultMode::From] {
            if once.would_differ(process, call, mode) {
                self.fail(aim(mode), call, &mut reported)?;
            }
        }
        Ok(())
    }

    /// Reports the symptoms that are not in `reported`, and adds them to it.
    fn fail(&mut self, aim: Aim, call: &Call, reported: &mut Vec<Symptom>) -> Result<Trial, Error> {
        let trial = (self.launch)(aim)?;
        let missed = trial.missed(aim, call);
        let succeeded = trial.ended.status.is_some_and(|status| status.success());
        if missed.is_none() && aim.fault.mode == FaultMode::Once && succeeded {
            self.reporter.absorbed(call);
        }
        // Each old symptom accounts for one new one: a second leak from one place is news.
        // So is what was seen after a fault, if it now comes with none and can't be excused.
        let (mut symptoms, mut old) = (trial.symptoms(), reported.clone());
        let has_a_failed_call = trial.has_a_failed_call();
        old.retain(|old| has_a_failed_call || !old.follows_a_fault);
        symptoms.extend(missed);
        symptoms.retain(|symptom| {
            let same = old.iter().position(|old| old.is_same_as(symptom));
            same.map(|at| old.swap_remove(at)).is_none()
        });
        self.reporter.add(&trial, Some((aim, call)), &symptoms);
        self.reporter.report.runs += 1;
        reported.extend(symptoms);
        Ok(trial)
    }
}
