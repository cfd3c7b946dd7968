//! Runs the cases in a child, which goes on to the next for as long as they pass.
//!
//! Starting a GPU runtime takes about a second, so cases share a process. A failure may
//! leave the GPU in any state, so the next case gets a new one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ginproof_seams::hip::{Hip, OpenError, RealHip, Vendor};
use serde::{Deserialize, Serialize};

use crate::devices::gpus as survey;
use crate::library::{CaseResult, Checked, Identity, Problem, Sighting, Standing};
use ginproof_harness::process::{Child, ChildFailure, Port, Timeouts};
use ginproof_suites::gpu::{Kernels, cases};
use ginproof_suites::{Case, CaseOutcome, hip};

/// Two threads spin while a kernel runs, and each of its waits gives up after 5 s.
const PATIENCE: Timeouts = Timeouts {
    cpu: Duration::from_secs(40),
    wall: Duration::from_secs(120),
};

/// What to run, and on what.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// A `libamdhip64` to use, in place of the first runtime that has a device.
    pub runtime: Option<PathBuf>,
    /// Builds of `scripts/gpu/kernels.cu`. Each takes every case that has a kernel.
    pub kernels: Vec<PathBuf>,
    /// Only the case of this name, or else those whose name holds it or that check this rule.
    pub case: Option<String>,
}

/// Why there is no verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no GPU to run on, for this reason.
    #[error("not run: {0}")]
    NoGpu(String),
    /// A file that was named can't be used.
    #[error("{0}")]
    Refused(String),
    /// [`Options::case`] selects nothing.
    #[error("no case has {0:?} in its name or as a rule")]
    NoSuchCase(String),
    /// The runtime could not be started.
    #[error("the process that loaded the runtime {0}")]
    Worker(ChildFailure),
}

/// What the child found when it started.
#[derive(Serialize, Deserialize)]
struct Plan {
    subject: Identity,
    /// Every case's name and rules.
    cases: Vec<(String, Vec<String>)>,
}

#[derive(Serialize, Deserialize)]
enum Ending {
    Passed,
    NotRun(String),
    /// What went wrong, and lines of evidence.
    Failed(String, Vec<String>),
}

/// Runs the seam's contract, suspend and resume, and the kernels' cases on a real runtime.
pub fn check(options: &Options) -> Result<Checked, Error> {
    let (child, Plan { subject, cases }) = start(options)?;
    let wanted = options.case.as_deref().unwrap_or_default();
    let is_whole_name = cases.iter().any(|(name, _)| name == wanted);
    let is_selected = |(_, (name, rules)): &(usize, (String, Vec<String>))| match is_whole_name {
        true => name == wanted,
        false => name.contains(wanted) || rules.iter().any(|it| it.eq_ignore_ascii_case(wanted)),
    };
    let mut checked = Checked {
        subject,
        cases: Vec::new(),
        problems: Vec::new(),
    };
    let mut healthy = Some(child);
    for (index, (name, rules)) in cases.into_iter().enumerate().filter(is_selected) {
        let mut child = match healthy.take() {
            Some(child) => child,
            None => start(options)?.0,
        };
        child.send(&index);
        let ending = child.receive(PATIENCE).unwrap_or_else(|lost| {
            let said = child.output().lines().map(str::to_owned).collect();
            Ending::Failed(format!("the process {lost}"), said)
        });
        if !matches!(ending, Ending::Failed(..)) {
            healthy = Some(child);
        }
        record(&mut checked, name, rules, ending);
    }
    match checked.cases.is_empty() {
        true => Err(Error::NoSuchCase(wanted.to_owned())),
        false => Ok(checked),
    }
}

fn record(checked: &mut Checked, name: String, rules: Vec<String>, ending: Ending) {
    let (result, reason) = match ending {
        Ending::Passed => (Standing::Passed, None),
        Ending::NotRun(reason) => (Standing::NotRun, Some(reason)),
        Ending::Failed(message, evidence) => {
            checked.problems.push(Problem {
                id: rules[0].clone(),
                message: message.clone(),
                known: false,
                sightings: vec![Sighting {
                    case: name.clone(),
                    symptom: message,
                    evidence,
                    flags: Vec::new(),
                    trace: None,
                }],
            });
            (Standing::Failed, None)
        }
    };
    checked.cases.push(CaseResult {
        runs: reason.is_none().into(),
        name,
        rules,
        result,
        reason,
        calls: None,
    });
}

fn start(options: &Options) -> Result<(Child, Plan), Error> {
    let mut child = Child::fork(|parent| serve(options, parent)).map_err(Error::Worker)?;
    let plan: Result<Plan, Error> = child.receive(PATIENCE).map_err(Error::Worker)?;
    Ok((child, plan?))
}

fn serve(options: &Options, parent: &mut Port) {
    // A case's panic is a finding, with its text.
    std::panic::set_hook(Box::new(|_| ()));
    let bench = Bench::set_up(options);
    parent.send(&bench.as_ref().map(Bench::plan));
    let Ok(bench) = bench else { return };
    while let Some(index) = parent.receive() {
        parent.send(&bench.run(index));
    }
}

/// The child's runtime, and every case with the kernels that it takes.
struct Bench {
    hip: Arc<dyn Hip>,
    subject: Identity,
    cases: Vec<(Case, Option<Kernels>)>,
}

impl Bench {
    fn set_up(options: &Options) -> Result<Self, Error> {
        let load = |file: &PathBuf| {
            // SAFETY: running it is what the user asked for, and this process is for nothing else.
            unsafe { Kernels::load(file) }
                .map_err(|why| Error::Refused(format!("{} {why}", file.display())))
        };
        let kernels: Vec<_> = options.kernels.iter().map(load).collect::<Result<_, _>>()?;
        let hip = open(options)?;
        let gpu = survey::devices(&hip).map_err(|error| Error::NoGpu(error.to_string()))?;
        let (name, architecture) = (&gpu[0].name, &gpu[0].architecture);
        let subject = Identity {
            name: format!("{} on {name} ({architecture})", hip.runtime()),
            tested: true,
            interface: Some(hip.file().display().to_string()),
        };
        let mut all = Vec::from_iter(hip::cases().into_iter().map(|case| (case, None)));
        if kernels.is_empty() {
            all.extend(cases::cases().into_iter().map(|case| (case, None)));
        }
        for kernels in kernels {
            for mut case in cases::cases() {
                case.name += &format!("[{}]", kernels.release());
                all.push((case, Some(kernels)));
            }
        }
        Ok(Self {
            hip: Arc::new(hip),
            subject,
            cases: all,
        })
    }

    fn plan(&self) -> Plan {
        let entry = |(case, _): &(Case, _)| {
            let rules = case.rules.iter().map(|&rule| rule.to_owned());
            (case.name.clone(), rules.collect())
        };
        Plan {
            subject: self.subject.clone(),
            cases: self.cases.iter().map(entry).collect(),
        }
    }

    fn run(&self, index: usize) -> Ending {
        let (case, kernels) = &self.cases[index];
        let outcome = case.run(None, || {
            let rig = hip::rig_on(Arc::clone(&self.hip));
            kernels.inspect(|kernels| kernels.choose_for(&rig));
            rig
        });
        let report = match outcome {
            CaseOutcome::NotRun(reason) => return Ending::NotRun(reason),
            CaseOutcome::Plain(verdict) if verdict.findings.is_empty() => return Ending::Passed,
            CaseOutcome::Sweep(report) if report.is_clean() => return Ending::Passed,
            CaseOutcome::Plain(verdict) => verdict.to_string(),
            CaseOutcome::Sweep(report) => report.to_string(),
        };
        let mut lines = report.lines().map(str::to_owned);
        Ending::Failed(lines.next().unwrap_or_default(), lines.collect())
    }
}

fn open(options: &Options) -> Result<RealHip, Error> {
    let no_gpu = |why: OpenError| Error::NoGpu(why.to_string());
    let Some(file) = &options.runtime else {
        // SAFETY: the cases for a real runtime pass it no stale handle.
        return unsafe { RealHip::find() }.map_err(no_gpu);
    };
    // Absolute, or the dynamic loader would search for some other file of that name.
    let file = std::path::absolute(file).unwrap_or_else(|_| file.clone());
    // SAFETY: running it is what the user asked for, and this process is for nothing else.
    let opened = unsafe { RealHip::open_file(Vendor::Hip, &file) };
    let opened = opened.map_err(|why| Error::Refused(why.to_string()))?;
    opened.with_device().map_err(no_gpu)
}
