//! `ginproof replay`: plays traces on a proxy, each in a process of its own.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ginproof_fakes::KnownBug;
use ginproof_harness::process::{Child, Timeouts};
use ginproof_harness::{CaseResult, CaseStatus, Error, Finding, Progress, Report};
use ginproof_suites::releases::{Symptom, SymptomKind, SymptomSubject};
use ginproof_suites::trace::{self, Line, ReplayError, Trace};

use crate::implementation::{Implementation, Loaded, RUN_TIMEOUTS, worker_error};
use crate::occurrence::{Observation, Occurrence, describe, label};

/// The id of a finding that a proxy did not do what a trace has.
pub(crate) const DIFFERS: &str = "trace-differs";

const SUITE: &str = "replay";

#[derive(Clone, Default)]
pub struct Options {
    pub implementation: Implementation,
    pub traces: Vec<PathBuf>,
}

/// Replays each trace. The release's known bugs that every teardown shows are left to `check`.
pub fn run(options: &Options, progress: &dyn Fn(Progress)) -> Result<Report, Error> {
    let open = |path: &PathBuf| {
        Trace::open(path).map_err(|why| Error::BadInput(format!("{}: {why}", path.display())))
    };
    let traces: Vec<_> = options.traces.iter().map(open).collect::<Result<_, _>>()?;
    let implementation = &options.implementation;
    implementation.in_worker(progress, |loaded, progress| {
        let (mut report, mut not_run) = (Report::default(), Vec::new());
        for (path, trace) in options.traces.iter().zip(&traces) {
            progress(Progress::count("traces", report.cases.len(), traces.len()));
            let observed = play(loaded, trace, |bug| bug.affects(loaded.tested_name()))?;
            let to_finding = |it: &Occurrence| finding(implementation, path, &it.symptom);
            let findings: Vec<_> = observed.occurrences.iter().map(to_finding).collect();
            let mut case = CaseResult::new(SUITE, path.to_string_lossy(), CaseStatus::Passed);
            if let Some(reason) = observed.not_run {
                not_run.push(format!("not run: {}: {reason}", case.name));
                (case.status, case.reason) = (CaseStatus::NotRun, Some(reason));
            } else if let Some(first) = findings.first() {
                (case.status, case.finding) = (CaseStatus::Failed, Some(first.clone()));
            }
            report.cases.push(case);
            report.findings.extend(findings);
        }
        with_totals(report, loaded, &not_run)
    })
}

fn with_totals(mut report: Report, loaded: &Loaded, not_run: &[String]) -> Result<Report, Error> {
    let total = report.cases.len();
    if not_run.len() == total {
        return Err(Error::CannotRun(not_run.join("\n")));
    }
    let matched = CaseResult::count(&report.cases, CaseStatus::Passed);
    let mut summary = format!("{matched} of {total} traces replay");
    if !not_run.is_empty() {
        summary += &format!(", {} not run", not_run.len());
    }
    let heading = loaded.released.as_ref().map(|_| loaded.identity.heading());
    report.body = heading.unwrap_or_default() + &not_run.join("\n");
    Ok(report
        .with_summary(summary)
        .with("subject", &loaded.identity)
        .with("traces", total)
        .with("matched", matched)
        .with("not_run", not_run))
}

fn finding(implementation: &Implementation, path: &Path, symptom: &Symptom) -> Finding {
    let file = path.to_string_lossy();
    let replay = implementation.command("replay");
    let replay = replay.switch("--", file.starts_with('-')).args([&*file]);
    if let SymptomSubject::Difference(at) = &symptom.subject {
        let message = format!("{} is not what the trace has", at.field);
        let finding = Finding::new(DIFFERS, message, replay).in_file(file, Some(at.line));
        return finding.with_detail([
            format!("expected: {}", at.expected),
            format!("actual:   {}", at.actual),
        ]);
    }
    let id = match symptom.kind {
        SymptomKind::Rig(_) if !symptom.is_not_faked() => "ledger".into(),
        kind => label(kind),
    };
    Finding::new(id, describe(symptom), replay).in_file(file, None)
}

/// Plays `trace` in a child. Of the known bugs that any case may show, those that `is_excused`
/// picks are left out.
pub(crate) fn play(
    loaded: &Loaded,
    trace: &Trace,
    is_excused: impl Fn(&KnownBug<Symptom>) -> bool,
) -> Result<Observation, Error> {
    let child = Child::fork("replay a trace", |parent| {
        parent.send(&play_here(loaded, trace))
    });
    let mut observed = match child.map_err(worker_error)?.receive(timeouts(trace)) {
        Ok(observed) => observed,
        Err(failure) => Observation::of_one_run(vec![Occurrence::of_child(failure, "")?]),
    };
    let (bugs, symptoms) = (&loaded.known_bugs, observed.symptoms());
    let compared = KnownBug::compare(bugs, loaded.tested_name(), None, &symptoms);
    let mut matches = compared.matches.into_iter();
    let occurrences = &mut observed.occurrences;
    occurrences.retain(|_| !matches.next().flatten().is_some_and(&is_excused));
    Ok(observed)
}

fn play_here(loaded: &Loaded, trace: &Trace) -> Observation {
    let mut outcome = Ok(());
    let verdict = loaded.rig().run(|rig| outcome = trace::replay(rig, trace));
    let occurrences = Occurrence::of_findings(verdict.findings);
    match outcome {
        Ok(()) => Observation::of_one_run(occurrences),
        // A call that is not faked fails, so the difference may only follow from that.
        Err(ReplayError::Differs(_)) if occurrences.iter().any(|it| it.symptom.is_not_faked()) => {
            Observation::of_one_run(occurrences)
        }
        Err(ReplayError::Differs(at)) => {
            let (kind, subject) = (SymptomKind::Differs, SymptomSubject::Difference(at));
            Observation::of_one_run(vec![Symptom { kind, subject }.into()])
        }
        Err(why) => Observation::not_run(why.to_string()),
    }
}

/// About fifty times what an unoptimised build takes.
fn timeouts(trace: &Trace) -> Timeouts {
    let setup = trace.setup;
    let cells = u64::from(setup.contexts) * u64::from(setup.ranks + setup.counters);
    // A tick reads every index and counter, and tests every request in flight.
    let (mut in_flight, mut work) = (0_u64, cells * u64::from(setup.max_recvs));
    for (_, step) in &trace.steps {
        match step {
            Line::Post(_) => in_flight += 1,
            Line::Finish(requests) => in_flight = in_flight.saturating_sub(requests.len() as u64),
            _ => work += cells + in_flight,
        }
        work += 10;
    }
    let extra = Duration::from_micros(work.saturating_mul(500));
    Timeouts {
        cpu: RUN_TIMEOUTS.cpu + extra,
        wall: RUN_TIMEOUTS.wall + 10 * extra,
    }
}
