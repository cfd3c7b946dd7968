//! Runs one case, with a process for each of its runs.

use std::collections::BTreeMap;

use ginproof_fakes::{Fault, FaultMode, Rig, Run, sweep_with_errors};
use ginproof_harness::Error;
use ginproof_harness::process::Child;
use ginproof_suites::releases::SymptomSubject;
use ginproof_suites::{Body, Case, NotRun};

use crate::implementation::{Loaded, RUN_TIMEOUTS, worker_error};
use crate::occurrence::{Observation, Occurrence, describe, label};

/// Runs all of `case`. `with_calls` asks for the journal and the log of a case that is no sweep.
pub fn run(loaded: &Loaded, case: &Case, with_calls: bool) -> Result<Observation, Error> {
    let is_sweep = matches!(case.body, Body::Sweep(_));
    let (mut observed, baseline) = run_in_child(loaded, case, None, with_calls && !is_sweep)?;
    let is_faked = !observed.symptoms().iter().any(|it| it.is_not_faked());
    if let Some(baseline) = baseline.filter(|_| is_sweep && is_faked && observed.not_run.is_none())
    {
        sweep(loaded, case, &baseline, &mut observed)?;
    }
    Ok(observed)
}

/// Runs `case` under `fault` alone, if it is a sweep in which that call can fail.
pub fn run_one_fault(
    loaded: &Loaded,
    case: &Case,
    fault: Fault,
) -> Result<Option<Observation>, Error> {
    if matches!(case.body, Body::Plain(_)) {
        return Ok(None);
    }
    let (_, baseline) = run_in_child(loaded, case, None, false)?;
    if baseline.is_none_or(|run| failed_call(&run, fault).is_none()) {
        return Ok(None);
    }
    Ok(Some(run_in_child(loaded, case, Some(fault), true)?.0))
}

/// The name of the call of `baseline` that `fault` fails first.
fn failed_call(baseline: &Run, fault: Fault) -> Option<&str> {
    let mut calls = baseline.candidates.iter();
    let found = calls.find(|(number, _)| *number == fault.call);
    found.map(|(_, name)| name.as_str())
}

/// Runs every fault, and adds one occurrence to `all` for each kind of symptom that they show.
fn sweep(loaded: &Loaded, case: &Case, baseline: &Run, all: &mut Observation) -> Result<(), Error> {
    let (mut totals, mut error) = (BTreeMap::<String, SweepTotal>::new(), None);
    // The totals of known bugs count three faults for each call, whatever its errors.
    let report = sweep_with_errors(
        None,
        |_| &[],
        |fault| {
            let Some(fault) = fault else {
                return baseline.clone();
            };
            let (observed, run) =
                run_in_child(loaded, case, Some(fault), false).unwrap_or_else(|why| {
                    error = Some(why);
                    Default::default()
                });
            let name = failed_call(baseline, fault).expect("a sweep fails its baseline's calls");
            for mut occurrence in observed.occurrences {
                let symptom = describe(&occurrence.symptom);
                let cause = format!("{symptom} (call {}, {name}, fails: {fault})", fault.call);
                occurrence.evidence.insert(0, cause);
                occurrence.failed_call = name.to_owned();
                if occurrence.symptom.is_counted_by_sweeps() {
                    let total = totals.entry(label(occurrence.symptom.kind));
                    total.or_default().add(fault, occurrence);
                    continue;
                }
                let mut earlier = all.occurrences.iter_mut();
                match earlier.find(|it| it.symptom == occurrence.symptom) {
                    Some(first) => {
                        first
                            .parts
                            .extend(first.parts.is_empty().then(|| first.clone()));
                        first.parts.push(occurrence);
                    }
                    None => all.occurrences.push(occurrence),
                }
            }
            run.unwrap_or_else(|| {
                // A crash or a hang is no sign that the scenario made other calls this time.
                let mut run = Run::default();
                run.injected.push((fault.call, name.to_owned()));
                run
            })
        },
    );
    error.map_or(Ok(()), Err)?;
    all.runs += report.runs.len() as u64;
    let totals = totals.into_values();
    let totals = totals.filter_map(|total| total.occurrence(baseline.candidates.len()));
    all.occurrences.extend(totals);
    // The sweep's own findings, such as a scenario that does not repeat itself.
    let runs = report.runs.into_iter().map(|point| point.run);
    let runs = runs.chain([report.baseline]);
    let findings = runs.flat_map(|run| run.verdict.findings).collect();
    all.occurrences.extend(Occurrence::of_findings(findings));
    Ok(())
}

/// One kind of symptom over a whole sweep.
#[derive(Default)]
struct SweepTotal {
    faults: Vec<Fault>,
    findings: usize,
    example: Option<Occurrence>,
    parts: Vec<Occurrence>,
}

impl SweepTotal {
    fn add(&mut self, fault: Fault, occurrence: Occurrence) {
        self.findings += occurrence.findings;
        self.parts.push(occurrence.clone());
        // One failure alone is the plainest example.
        let is_first_once = fault.mode == FaultMode::Once && self.count(fault.mode) == 0;
        if self.faults.is_empty() || is_first_once {
            self.example = Some(occurrence);
        }
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    fn count(&self, mode: FaultMode) -> usize {
        self.faults.iter().filter(|it| it.mode == mode).count()
    }

    /// The example, with the totals of a sweep of so many `points` as its subject.
    fn occurrence(mut self, points: usize) -> Option<Occurrence> {
        let mut example = self.example.take()?;
        example.symptom.subject = SymptomSubject::Faults {
            points,
            by_mode: FaultMode::ALL.map(|mode| self.count(mode)),
            findings: self.findings,
        };
        example.parts = self.parts;
        Some(example)
    }
}

/// What one run showed. Unless its process crashed or hung, also the run without its findings.
fn run_in_child(
    loaded: &Loaded,
    case: &Case,
    fault: Option<Fault>,
    with_calls: bool,
) -> Result<(Observation, Option<Run>), Error> {
    let purpose = format!("case {}, fault {fault:?}", case.name);
    let child = Child::fork(purpose, |parent| {
        parent.send(&run_here(loaded.rig(), case, fault, with_calls))
    });
    let mut child = child.map_err(worker_error)?;
    let (observed, run) = match child.receive(RUN_TIMEOUTS) {
        Ok((observed, run)) => (observed, Some(run)),
        Err(failure) => {
            let occurrence = Occurrence::of_child(failure, &child.output())?;
            (Observation::of_one_run(vec![occurrence]), None)
        }
    };
    Ok(match fault {
        Some(fault) => (observed.with_flags(&["--fault", &fault.to_string()]), run),
        None => (observed, run),
    })
}

fn run_here(rig: Rig, case: &Case, fault: Option<Fault>, with_calls: bool) -> (Observation, Run) {
    /// Takes the journal when the case ends, even by a panic.
    struct Recorder<'a>(&'a Rig, &'a mut Option<String>);
    impl Drop for Recorder<'_> {
        fn drop(&mut self) {
            *self.1 = Some(format!("{}{}", self.0.journal(), self.0.take_logs()));
        }
    }
    let (not_run, mut calls) = (rig.fake::<NotRun>(), None);
    let mut run = Run::of(rig, fault, |rig| {
        let _recorder = with_calls.then(|| Recorder(rig, &mut calls));
        case.body.run(rig)
    });
    let findings = std::mem::take(&mut run.verdict.findings);
    let not_run = not_run.reason();
    let observed = Observation {
        occurrences: Occurrence::of_findings(findings),
        runs: not_run.is_none().into(),
        not_run,
        calls,
    };
    (observed, run)
}
