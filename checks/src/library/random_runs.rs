//! Seeded random runs, recorded on our proxy and replayed on another.

use ginproof_fakes::Rig;
use ginproof_harness::{Error, Progress};
use ginproof_suites::proxy::ProxyRig;
use ginproof_suites::releases::{SymptomKind, SymptomSubject};
use ginproof_suites::trace::{Trace, Workload};

use super::options::Options;
use crate::implementation::Loaded;
use crate::occurrence::{Observation, Occurrence};
use crate::replay;

pub const DEFAULT_RUNS: u64 = 200;

/// Stops at the first run that goes wrong and is not accepted, and shrinks it.
pub fn run(
    loaded: &Loaded,
    options: &Options,
    is_accepted: &dyn Fn(&[Occurrence]) -> bool,
    progress: &dyn Fn(Progress),
) -> Result<Observation, Error> {
    let runs = options.runs.unwrap_or(DEFAULT_RUNS);
    if runs == 0 {
        return Ok(Observation::not_run("no random runs were asked for"));
    }
    let mut observed = Observation::default();
    while observed.runs < runs {
        let done = observed.runs as usize;
        progress(Progress::count("random runs", done, runs as usize));
        let seed = options.seed.wrapping_add(observed.runs);
        observed.runs += 1;
        let rig = loaded.rig();
        let workload = Workload::random(seed, |feature| rig.has(feature));
        drop(rig);
        let (trace, mut seen) = compare(loaded, &workload)?;
        assert_eq!(seen.not_run, None, "a workload fits its proxy");
        (seen.occurrences.iter_mut()).for_each(|it| it.seed = Some(seed));
        if !is_accepted(&seen.occurrences) {
            let shrunk = shrink(loaded, seed, workload, (trace, seen))?;
            observed.occurrences.extend(shrunk.occurrences);
            break;
        }
        let flags = ["--seed", &seed.to_string(), "--runs", "1"];
        (observed.occurrences).extend(seen.with_flags(&flags).occurrences);
    }
    Ok(observed)
}

fn shrink(
    loaded: &Loaded,
    seed: u64,
    workload: Workload,
    mut smallest: (Trace, Observation),
) -> Result<Observation, Error> {
    let unshrunk = smallest.1.occurrences.clone();
    // Shrinking keeps this kind of symptom, so that it doesn't stray to another failure.
    let kind = |observed: &Observation| observed.occurrences.first().map(|it| it.symptom.kind);
    let (original, mut error) = (kind(&smallest.1), None);
    // Each try at a hang would take the whole timeout.
    if original.is_some_and(|kind| kind != SymptomKind::Hang) {
        workload.shrink(|smaller| {
            let tried = compare(loaded, smaller).map_err(|why| error = Some(why));
            let same = tried.ok().filter(|(_, it)| kind(it) == original);
            same.map(|same| smallest = same).is_some()
        });
    }
    error.map_or(Ok(()), Err)?;

    let (trace, mut observed) = smallest;
    for occurrence in &mut observed.occurrences {
        occurrence.evidence = match &occurrence.symptom.subject {
            SymptomSubject::Difference(at) => vec![
                format!("ours:   {}", at.expected),
                format!("theirs: {}", at.actual),
            ],
            _ => Vec::new(),
        };
        let shrunk = format!("seed {seed}, shrunk to {} lines", trace.steps.len() + 1);
        occurrence.evidence.push(shrunk);
        occurrence.parts.clone_from(&unshrunk);
        occurrence.trace = Some((format!("seed-{seed}.jsonl"), trace.to_string()));
    }
    Ok(observed.with_flags(&["--seed", &seed.to_string(), "--runs", "1"]))
}

fn compare(loaded: &Loaded, workload: &Workload) -> Result<(Trace, Observation), Error> {
    let trace = workload.record(&Rig::new());
    let trace = trace.expect("our proxy carries out every workload");
    // A bug in the teardown has its own case, on any release, and would end the comparison here.
    let observed = replay::play(loaded, &trace, |_| true)?;
    Ok((trace, observed))
}
