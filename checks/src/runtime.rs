//! `ginproof check --runtime`: the HIP seam's contract, suspend and resume, and the kernels' cases,
//! on a real GPU runtime.
//!
//! Starting a runtime takes about a second, so cases share a worker for as long as they pass. A
//! failure may leave the GPU in any state, so the next case gets a new worker.

mod peer;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ginproof_harness::process::{Child, Port, Timeouts};
use ginproof_harness::{
    CaseFilter, CaseResult, CaseStatus, Error, Finding, Progress, Replay, Report, Selectable,
};
use ginproof_seams::hip::{Hip, RealHip, Vendor};
use ginproof_suites::gpu::{Kernels, cases};
use ginproof_suites::hip::{Extras, Peer, RealExtras};
use ginproof_suites::{Case, CaseOutcome, hip};
use serde::{Deserialize, Serialize};

use crate::accepted::{Accepted, Entry};
use crate::devices;
use crate::occurrence::Occurrence;
use crate::summary::{self, Identity};

/// Two threads spin while a kernel runs, and each of its waits gives up after 5 s.
const TIMEOUTS: Timeouts = Timeouts {
    cpu: Duration::from_secs(40),
    wall: Duration::from_secs(120),
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A `libamdhip64` to use, in place of the first runtime that has a device.
    pub runtime: Option<PathBuf>,
    /// Builds of `scripts/gpu/kernels.cu`. Each takes every case that has a kernel.
    pub kernels: Vec<PathBuf>,
    pub cases: CaseFilter,
    pub accepted: Accepted,
    pub verbose: bool,
}

/// One of the worker's cases, as its parent knows it.
#[derive(Serialize, Deserialize)]
struct ListedCase {
    index: usize,
    name: String,
    rules: Vec<String>,
}

impl Selectable for ListedCase {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn rules(&self) -> Vec<String> {
        self.rules.clone()
    }
}

/// The worker's first message.
type Started = Result<(Identity, Vec<ListedCase>), Error>;

/// How a case ended, and its names in the file of accepted findings.
type Ended = (CaseResult, Vec<Entry>);

/// Runs the cases. It forks after each failure, so `progress` must start no thread.
pub fn run(options: &Options, progress: &dyn Fn(Progress)) -> Result<Report, Error> {
    let (worker, subject, cases) = start_worker(options)?;
    let cases = options.cases.select(cases)?;
    let (mut healthy, mut results, mut entries) = (Some(worker), Vec::new(), Vec::new());
    for case in &cases {
        progress(Progress::count("cases", results.len(), cases.len()));
        let mut worker = match healthy.take() {
            Some(worker) => worker,
            None => start_worker(options)?.0,
        };
        worker.send(&case.index);
        let (result, shown) = match worker.receive::<Ended>(TIMEOUTS) {
            Ok(ended) => ended,
            Err(failure) => {
                let text = format!("the process {failure}\n{}", worker.output());
                let entry = Entry::of_run(&case.name, &Occurrence::of_child(failure, "")?);
                (
                    failed(options, &case.name, &case.rules[0], &text),
                    vec![entry],
                )
            }
        };
        entries.push(shown);
        healthy = Some(worker).filter(|_| result.status != CaseStatus::Failed);
        let runs = u64::from(result.status != CaseStatus::NotRun);
        results.push(result.with("rules", &case.rules).with("runs", runs));
    }
    let findings: Vec<_> = results.iter().flat_map(|it| it.finding.clone()).collect();
    let runs = results.len() - CaseResult::count(&results, CaseStatus::NotRun);
    let report = summary::report(&subject, results, runs as u64, options.verbose)?;
    let (report, subject) = (report.with_findings(findings), (&*subject.name, ""));
    (options.accepted).judge_cases(report, subject, &entries, &replay(options))
}

/// The command of this run, without `--case`.
fn replay(options: &Options) -> Replay {
    let runtime = match &options.runtime {
        Some(file) => format!("--runtime={}", file.display()),
        None => "--runtime".into(),
    };
    let kernels = options.kernels.iter();
    let kernels = kernels.map(|file| format!("--kernels={}", file.display()));
    Replay::new("check").args([runtime]).args(kernels)
}

/// A failed case. The first line of `text` is its message, and the others are its evidence.
fn failed(options: &Options, case: &str, rule: &str, text: &str) -> CaseResult {
    let replay = replay(options);
    let mut lines = text.lines();
    let message = lines.next().unwrap_or_default();
    let finding = Finding::new(rule, message, replay.flag("--case", case)).at(case);
    CaseResult {
        finding: Some(finding.with_detail(lines.map(|line| format!("  {line}")))),
        ..CaseResult::new("runtime", case, CaseStatus::Failed)
    }
}

fn start_worker(options: &Options) -> Result<(Child, Identity, Vec<ListedCase>), Error> {
    let lost = |why| Error::CannotRun(format!("the process that loaded the runtime {why}"));
    let mut worker = Child::fork("run cases on the HIP runtime", |parent| {
        serve(options, parent)
    })
    .map_err(lost)?;
    let (subject, cases) = worker.receive::<Started>(TIMEOUTS).map_err(lost)??;
    Ok((worker, subject, cases))
}

/// The worker's side: lists the cases, and then runs each whose index it is sent.
fn serve(options: &Options, parent: &mut Port) {
    // A case's panic is reported as a finding.
    std::panic::set_hook(Box::new(|_| ()));
    let worker = match Worker::start(options) {
        Ok(worker) => worker,
        Err(error) => return parent.send(&Started::Err(error)),
    };
    let listed = |(index, (case, _)): (usize, &(Case, _))| ListedCase {
        index,
        name: case.name.clone(),
        rules: case.rules.iter().map(ToString::to_string).collect(),
    };
    let cases = worker.cases.iter().enumerate().map(listed).collect();
    parent.send(&Started::Ok((worker.subject.clone(), cases)));
    while let Some(index) = parent.receive() {
        parent.send(&worker.run(options, index));
    }
}

/// The runtime, and every case with the kernels that it takes.
struct Worker {
    hip: Arc<dyn Hip>,
    extras: Arc<dyn Extras>,
    peer: Peer,
    subject: Identity,
    cases: Vec<(Case, Option<Kernels>)>,
}

impl Worker {
    fn start(options: &Options) -> Result<Self, Error> {
        let peer = peer::start(options)?;
        let load = |file: &PathBuf| {
            // SAFETY: running it is what the user asked for, and this process is for nothing else.
            unsafe { Kernels::load(file) }
                .map_err(|why| Error::BadInput(format!("{} {why}", file.display())))
        };
        let kernels: Vec<_> = options.kernels.iter().map(load).collect::<Result<_, _>>()?;
        let hip = open(options)?;
        let gpu = devices::gpus(&hip).map_err(no_gpu)?;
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
            extras: Arc::new(extras_of(&hip)?),
            hip: Arc::new(hip),
            peer,
            subject,
            cases: all,
        })
    }

    fn run(&self, options: &Options, index: usize) -> Ended {
        let (case, kernels) = &self.cases[index];
        let outcome = case.run(None, || {
            let rig = hip::rig_with(self.hip.clone(), self.extras.clone(), self.peer.clone());
            kernels.inspect(|kernels| kernels.choose_for(&rig));
            rig
        });
        let failure = |text: String| failed(options, &case.name, case.rules[0], &text);
        let entries = entries(&case.name, &outcome);
        let result = match outcome {
            CaseOutcome::NotRun(reason) => CaseResult::not_run("runtime", &case.name, reason),
            CaseOutcome::Plain(verdict) if !verdict.findings.is_empty() => {
                failure(verdict.to_string())
            }
            CaseOutcome::Sweep(report) if !report.is_clean() => failure(report.to_string()),
            CaseOutcome::Plain(_) | CaseOutcome::Sweep(_) => {
                CaseResult::new("runtime", &case.name, CaseStatus::Passed)
            }
        };
        (result, entries)
    }
}

fn entries(case: &str, outcome: &CaseOutcome) -> Vec<Entry> {
    let runs = match outcome {
        CaseOutcome::NotRun(_) => Vec::new(),
        CaseOutcome::Plain(verdict) => vec![(verdict, None)],
        CaseOutcome::Sweep(report) => {
            let runs = report.runs.iter().map(|point| &point.run);
            let runs = runs.chain([&report.baseline]);
            Vec::from_iter(runs.map(|run| (&run.verdict, run.injected.first())))
        }
    };
    let mut entries = Vec::new();
    for (verdict, failed) in runs {
        for mut occurrence in Occurrence::of_findings(verdict.findings.clone()) {
            occurrence.failed_call = failed.map(|(_, name)| name.clone()).unwrap_or_default();
            entries.push(Entry::of_run(case, &occurrence));
        }
    }
    entries
}

fn no_gpu(why: impl Display) -> Error {
    Error::CannotRun(format!("not run: {why}"))
}

fn extras_of(hip: &RealHip) -> Result<RealExtras, Error> {
    // SAFETY: the cases pass it no stale handle.
    unsafe { RealExtras::of(hip) }.map_err(|why| {
        let cause = std::error::Error::source(&why).unwrap_or(&why);
        Error::bad_input(cause)
    })
}

fn open(options: &Options) -> Result<RealHip, Error> {
    let Some(file) = &options.runtime else {
        // SAFETY: the cases for a real runtime pass it no stale handle.
        return unsafe { RealHip::find() }.map_err(no_gpu);
    };
    // The path is made absolute, or the dynamic loader would search for another file of that name.
    let file = std::path::absolute(file).unwrap_or_else(|_| file.clone());
    // SAFETY: running it is what the user asked for, and this process is for nothing else.
    let opened = unsafe { RealHip::open_file(Vendor::Hip, &file) };
    let opened = opened.map_err(Error::bad_input)?;
    opened.with_device().map_err(no_gpu)
}
