//! Seeded random runs, recorded on our proxy and replayed on another.

use ginproof_fakes::Rig;

use super::replay::{self, Replayed};
use super::symptom::Symptom;
use super::target::Target;
use super::trial::Trial;
use super::{Error, Options, Tell};
use ginproof_suites::proxy::ProxyRig;
use ginproof_suites::trace::{Trace, Workload};

pub(super) const NAME: &str = "random_runs_match_our_proxy";
pub(super) const RULES: &[&str] = &["trace-differs"];

/// Stops at the first difference, and shrinks it.
pub(super) fn trial(target: &Target, options: &Options, tell: Tell) -> Result<Trial, Error> {
    let mut trial = Trial::named(NAME, RULES);
    trial.not_run = (options.runs == 0).then(|| "no random runs were asked for".to_owned());
    for done in 0..options.runs {
        tell("random runs", done, options.runs);
        let seed = options.seed.wrapping_add(done);
        let rig = target.rig();
        let script = Workload::random(seed, |feature| rig.has(feature));
        drop(rig);
        trial.runs += 1;
        let (trace, replayed) = compare(target, &script)?;
        if replayed != Replayed::Matches {
            trial.symptoms = shrunk(target, seed, script, (trace, replayed))?;
            break;
        }
    }
    Ok(trial)
}

fn compare(target: &Target, script: &Workload) -> Result<(Trace, Replayed), Error> {
    let trace = script.record(&Rig::new());
    let trace = trace.expect("our proxy carries out every script");
    // A teardown's bug has its own case, on any release, and would end the comparison here.
    let replayed = replay::in_child(target, &trace, &|_| true)?;
    Ok((trace, replayed))
}

/// What shrinking must keep, so that it doesn't stray to another failure.
fn kind(replayed: &Replayed) -> &str {
    match replayed {
        Replayed::Differs(_) => "differs",
        Replayed::Misbehaves(symptoms) => &symptoms[0].0,
        _ => "none",
    }
}

fn shrunk(
    target: &Target,
    seed: u64,
    script: Workload,
    mut least: (Trace, Replayed),
) -> Result<Vec<Symptom>, Error> {
    let (original, mut tried) = (kind(&least.1).to_owned(), Ok(()));
    // Each try at a hang would cost a whole watchdog's time.
    if original != "hang" {
        script.shrink(|smaller| {
            let outcome = compare(target, smaller).map_err(|error| tried = Err(error));
            let outcome = outcome.ok().filter(|(_, it)| kind(it) == original);
            outcome.map(|outcome| least = outcome).is_some()
        });
    }
    tried?;
    let (trace, replayed) = least;
    let mut symptoms = match replayed {
        Replayed::Misbehaves(how) => Vec::from_iter(how.into_iter().map(|(kind, text)| Symptom {
            kind,
            text,
            ..Symptom::default()
        })),
        Replayed::Differs(at) => vec![Symptom {
            evidence: vec![
                format!("ours:   {}", at.expected),
                format!("theirs: {}", at.actual),
            ],
            ..Symptom::new(
                "differs",
                &format!("{}, on line {} of the trace", at.field, at.line),
            )
        }],
        other => unreachable!("a script uses only what the proxy has, and gave {other:?}"),
    };
    for symptom in &mut symptoms {
        let lines = trace.steps.len() + 1;
        symptom
            .evidence
            .push(format!("seed {seed}, shrunk to {lines} lines"));
        symptom.flags = ["--seed", &seed.to_string(), "--runs", "1"]
            .map(String::from)
            .into();
        symptom.trace = Some((format!("seed-{seed}.jsonl"), trace.to_string()));
    }
    Ok(symptoms)
}
