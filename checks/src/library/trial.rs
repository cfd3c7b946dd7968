//! Runs one case, with a process for each of its runs.

use std::collections::BTreeMap;
use std::time::Duration;

use ginproof_fakes::{Fault, FaultMode, Rig, Run, sweep_with};
use serde::{Deserialize, Serialize};

use super::Error;
use super::symptom::Symptom;
use super::target::Target;
use ginproof_harness::process::{Child, Timeouts};
use ginproof_suites::{Body, Case, NotRun};

/// The longest case takes a fortieth of this, and a library may spin in several.
pub(super) const PATIENCE: Timeouts = Timeouts {
    cpu: Duration::from_secs(2),
    ..Timeouts::DEFAULT
};

/// What came of a case, before any pin is applied.
#[derive(Debug, Default)]
pub(super) struct Trial {
    pub name: String,
    pub rules: &'static [&'static str],
    pub not_run: Option<String>,
    pub symptoms: Vec<Symptom>,
    /// The processes, or seeds, that it took.
    pub runs: u64,
    /// The journal and the log of its last run, if they were asked for.
    pub calls: Option<String>,
}

/// One run, as it comes back from its process.
#[derive(Default, Serialize, Deserialize)]
struct Seen {
    succeeded: bool,
    candidates: Vec<(usize, String)>,
    struck: Vec<(usize, String)>,
    symptoms: Vec<Symptom>,
    not_run: Option<String>,
    calls: Option<String>,
    /// Whether the process was lost, so that only the symptoms are known.
    lost: bool,
}

impl Trial {
    pub fn named(name: &str, rules: &'static [&'static str]) -> Self {
        Self {
            name: name.to_owned(),
            rules,
            ..Self::default()
        }
    }

    /// Runs all of `case`.
    pub fn of(target: &Target, case: &Case, with_calls: bool) -> Result<Self, Error> {
        let is_sweep = matches!(case.body, Body::Sweep(_));
        let baseline = Seen::in_child(target, case, None, with_calls && !is_sweep)?;
        let mut trial = Self::of_run(case, &baseline);
        let is_blocked = |it: &Symptom| it.kind == Symptom::UNFAKED;
        if is_sweep
            && !baseline.lost
            && trial.not_run.is_none()
            && !trial.symptoms.iter().any(is_blocked)
        {
            trial.sweep(target, case, &baseline)?;
        }
        Ok(trial)
    }

    /// Runs `case` under `fault` alone, if it is a sweep that has that point.
    pub fn of_one_fault(target: &Target, case: &Case, fault: Fault) -> Result<Option<Self>, Error> {
        if matches!(case.body, Body::Plain(_)) {
            return Ok(None);
        }
        let candidates = Seen::in_child(target, case, None, false)?.candidates;
        if !candidates.iter().any(|&(call, _)| call == fault.call) {
            return Ok(None);
        }
        let mut trial = Self::of_run(case, &Seen::in_child(target, case, Some(fault), true)?);
        for symptom in &mut trial.symptoms {
            symptom.flags = flags(fault);
        }
        Ok(Some(trial))
    }

    fn of_run(case: &Case, seen: &Seen) -> Self {
        let ran = seen.not_run.is_none();
        Self {
            not_run: seen.not_run.clone(),
            symptoms: seen.symptoms.iter().filter(|_| ran).cloned().collect(),
            runs: ran.into(),
            calls: seen.calls.clone(),
            ..Self::named(&case.name, case.rules)
        }
    }

    /// Adds one symptom for each kind that the faults bring out.
    fn sweep(&mut self, target: &Target, case: &Case, baseline: &Seen) -> Result<(), Error> {
        let (mut kinds, mut error) = (BTreeMap::<String, Tally>::new(), None);
        let report = sweep_with(None, |fault| {
            let Some(fault) = fault else {
                return baseline.run();
            };
            let mut seen = Seen::in_child(target, case, Some(fault), false).unwrap_or_else(|why| {
                error = Some(why);
                Seen::default()
            });
            let points = baseline.candidates.iter();
            let point = points.filter(|(call, _)| *call == fault.call);
            let point: Vec<_> = point.cloned().collect();
            for mut symptom in seen.symptoms.drain(..) {
                let (call, name) = &point[0];
                symptom.evidence.insert(
                    0,
                    format!("{} (call {call}, {name}, fails: {fault})", symptom.text),
                );
                symptom.flags = flags(fault);
                if !symptom.is_named && symptom.kind != Symptom::UNFAKED {
                    kinds
                        .entry(symptom.kind.clone())
                        .or_default()
                        .add(fault, symptom);
                } else if !self.symptoms.iter().any(|old| old.text == symptom.text) {
                    self.symptoms.push(symptom);
                }
            }
            if seen.lost {
                seen.struck = point;
            }
            seen.run()
        });
        error.map_or(Ok(()), Err)?;
        self.runs += report.runs.len() as u64;
        let points = baseline.candidates.len();
        self.symptoms
            .extend(kinds.into_values().map(|tally| tally.symptom(points)));
        // The sweep's own complaints, such as a scenario that does not repeat itself.
        let runs = report
            .runs
            .iter()
            .map(|point| &point.run)
            .chain([&report.baseline]);
        let complaints: Vec<_> = runs.flat_map(|run| run.verdict.findings.clone()).collect();
        self.symptoms.extend(Symptom::of_findings(&complaints));
        Ok(())
    }
}

fn flags(fault: Fault) -> Vec<String> {
    vec!["--fault".to_owned(), fault.to_string()]
}

/// One kind of symptom over a whole sweep.
#[derive(Default)]
struct Tally {
    faults: Vec<Fault>,
    findings: usize,
    example: Symptom,
}

impl Tally {
    fn add(&mut self, fault: Fault, symptom: Symptom) {
        self.findings += symptom.count;
        // One failure alone is the plainest example.
        let is_first_once = fault.mode == FaultMode::Once && self.points(fault.mode) == 0;
        if self.faults.is_empty() || is_first_once {
            self.example = symptom;
        }
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    fn points(&self, mode: FaultMode) -> usize {
        self.faults.iter().filter(|it| it.mode == mode).count()
    }

    fn symptom(self, points: usize) -> Symptom {
        let [once, from, kind] = FaultMode::ALL.map(|mode| self.points(mode));
        let (what, all) = (&self.example.kind, self.findings);
        Symptom {
            text: format!(
                "{what} at {once} of {points} failure points (from: {from}, kind: {kind}; {all} in all)"
            ),
            ..self.example
        }
    }
}

impl Seen {
    fn in_child(
        target: &Target,
        case: &Case,
        fault: Option<Fault>,
        with_calls: bool,
    ) -> Result<Self, Error> {
        let child =
            Child::fork(|parent| parent.send(&Self::here(target.rig(), case, fault, with_calls)));
        let mut child = child.map_err(Error::Worker)?;
        child.receive(PATIENCE).or_else(|lost| {
            Ok(Self {
                symptoms: vec![Symptom::of_lost(lost, &child.output())?],
                lost: true,
                ..Self::default()
            })
        })
    }

    fn here(rig: Rig, case: &Case, fault: Option<Fault>, with_calls: bool) -> Self {
        /// Takes the journal when the case ends, be it by a panic.
        struct Recorder<'a>(&'a Rig, &'a mut Option<String>);
        impl Drop for Recorder<'_> {
            fn drop(&mut self) {
                *self.1 = Some(format!("{}{}", self.0.journal(), self.0.take_logs()));
            }
        }
        let (not_run, mut calls) = (rig.fake::<NotRun>(), None);
        let run = Run::of(rig, fault, |rig| {
            let _recorder = with_calls.then(|| Recorder(rig, &mut calls));
            case.body.run(rig)
        });
        Self {
            succeeded: run.succeeded,
            symptoms: Symptom::of_findings(&run.verdict.findings),
            candidates: run.candidates,
            struck: run.injected,
            not_run: not_run.reason(),
            calls,
            lost: false,
        }
    }

    /// What the sweep needs in order to plan and check its runs.
    fn run(&self) -> Run {
        let mut run = Run::default();
        run.succeeded = self.succeeded;
        (run.candidates, run.injected) = (self.candidates.clone(), self.struck.clone());
        run
    }
}
