//! Replays traces, each in a process of its own.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::symptom::Symptom;
use super::target::{Identity, Source, Target};
use super::trial::PATIENCE;
use super::{Error, Tell};
use ginproof_harness::process::{Child, Timeouts};
use ginproof_suites::releases::pins::{PINS, Pin};
use ginproof_suites::trace::{self, Difference, Line, ReplayError, Trace};

/// What came of one trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Replayed {
    /// Every tick was as the trace has it.
    Matches,
    /// One was not.
    Differs(Difference),
    /// The process crashed or hung, or the ledger was not clean: each symptom's kind and text.
    Misbehaves(Vec<(String, String)>),
    /// The trace uses something that this proxy lacks.
    NotRun(String),
}

/// Replays each of `traces` on `source`.
///
/// The known bugs that show in every teardown of its release are left to [`check`](super::check).
pub fn replay(source: &Source, traces: &[Trace]) -> Result<(Identity, Vec<Replayed>), Error> {
    let work = |target: &Target, _: Tell| {
        let is_known = |pin: &Pin| {
            target
                .tested_version()
                .is_some_and(|it| pin.releases.contains(&it))
        };
        let each = traces
            .iter()
            .map(|trace| in_child(target, trace, &is_known));
        Ok((target.identity.clone(), each.collect::<Result<_, _>>()?))
    };
    source.host(work, |_| ())
}

/// Of the bugs that show in every teardown, `is_excused` picks those to leave out.
pub(super) fn in_child(
    target: &Target,
    trace: &Trace,
    is_excused: &dyn Fn(&Pin) -> bool,
) -> Result<Replayed, Error> {
    let child = Child::fork(|parent| parent.send(&here(target, trace, is_excused)));
    let mut child = child.map_err(Error::Worker)?;
    child.receive(patience(trace)).or_else(|lost| {
        let Symptom { kind, text, .. } = Symptom::of_lost(lost, "")?;
        Ok(Replayed::Misbehaves(vec![(kind, text)]))
    })
}

fn here(target: &Target, trace: &Trace, is_excused: &dyn Fn(&Pin) -> bool) -> Replayed {
    let mut outcome = Ok(());
    let verdict = target.rig().run(|rig| outcome = trace::replay(rig, trace));
    let mut symptoms = Symptom::of_findings(&verdict.findings);
    symptoms.retain(|it| {
        !PINS
            .iter()
            .any(|pin| pin.everywhere && pin.symptom == it.text && is_excused(pin))
    });
    let is_blocked = symptoms.iter().any(|it| it.kind == Symptom::UNFAKED);
    match outcome {
        Err(ReplayError::Differs(at)) if !is_blocked => Replayed::Differs(at),
        Err(needs @ ReplayError::Needs(_)) => Replayed::NotRun(needs.to_string()),
        Ok(()) if symptoms.is_empty() => Replayed::Matches,
        _ => Replayed::Misbehaves(symptoms.into_iter().map(|it| (it.kind, it.text)).collect()),
    }
}

/// Some fifty times what an unoptimised build takes.
fn patience(trace: &Trace) -> Timeouts {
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
        cpu: PATIENCE.cpu + extra,
        wall: PATIENCE.wall + 10 * extra,
    }
}
