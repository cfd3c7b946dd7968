//! What a sweep found.

use ginproof_fakes::FaultMode;

use super::Aim;
use super::places::Places;
use super::trial::{Symptom, Trial};
use ginproof_hip::log::Call;

/// One kind of thing that went wrong in one run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Problem {
    /// One of [`Problem::ALLOWABLE`], or `sanitizer`.
    pub id: String,
    /// When it happened, such as `when call 5, hipMemcpy, fails`.
    pub circumstance: String,
    /// The fault that shows it, if it needs one.
    pub aim: Option<Aim>,
    /// Where the program makes the call that was failed.
    pub place: Option<String>,
    /// What happened, and the command's last output if it died.
    pub evidence: Vec<String>,
    /// Whether a user may allow it. What goes wrong with no call failed is no way of
    /// handling an error, and neither is a sanitizer's report.
    pub is_allowable: bool,
}

impl Problem {
    /// The ids that a user may allow.
    pub const ALLOWABLE: &[&str] = &[
        "leak",
        "double-free",
        "wrong-free",
        "freed-in-use",
        "use-after-free",
        "misuse",
        "not-faked",
        "idle-hook",
        "crash",
        "abort",
        "hang",
        "unchecked",
        "unsteady",
    ];
}

/// What came of [`Torture::run`](super::Torture::run).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// How many calls were failed.
    pub calls: usize,
    /// How many runs had a fault.
    pub runs: usize,
    /// Each problem once, with the simplest fault that shows it at that call.
    pub problems: Vec<Problem>,
    /// Where a call failed and the command still succeeded: a fallback, or a lost error.
    pub absorbed: Vec<String>,
    /// The calls that were not failed, and why.
    pub not_run: Vec<String>,
    /// What the command printed, if only one fault was asked for.
    pub output: Vec<String>,
}

#[derive(Default)]
pub(super) struct Reporter {
    pub report: Report,
    places: Places,
}

impl Reporter {
    /// Adds a problem for each id among `symptoms`.
    pub fn add(&mut self, trial: &Trial, fault: Option<(Aim, &Call)>, symptoms: &[Symptom]) {
        let first = self.report.problems.len();
        for symptom in symptoms {
            let mut evidence = vec![symptom.text.clone()];
            let place = self.places.of(&symptom.stack);
            evidence.extend(place.map(|place| format!("  that call is at {place}")));
            evidence.extend(symptom.quoted.iter().cloned());
            if matches!(&*symptom.id, "crash" | "abort" | "hang" | "unchecked") {
                evidence.extend(trial.last_words());
            }
            let mut of_this_run = self.report.problems[first..].iter_mut();
            match of_this_run.find(|problem| problem.id == symptom.id) {
                Some(problem) => problem.evidence.extend(evidence),
                None => self.report.problems.push(Problem {
                    id: symptom.id.clone(),
                    circumstance: circumstance(fault),
                    aim: fault.map(|(aim, _)| aim),
                    place: fault.and_then(|(_, call)| self.places.of(&call.stack)),
                    evidence,
                    // To be unsteady is to miss the call.
                    is_allowable: Problem::ALLOWABLE.contains(&&*symptom.id)
                        && (symptom.follows_a_fault || symptom.id == "unsteady"),
                }),
            }
        }
    }

    pub fn absorbed(&mut self, call: &Call) {
        let place = self.places.of(&call.stack).unwrap_or_default();
        let line = format!("{} at {place}", call.name);
        if !self.report.absorbed.contains(&line) {
            self.report.absorbed.push(line);
        }
    }
}

fn circumstance(fault: Option<(Aim, &Call)>) -> String {
    let Some((aim, Call { number, name, .. })) = fault else {
        return "with no call failed".to_owned();
    };
    let process = match aim.process {
        1 => String::new(),
        process => format!(" of process {process}"),
    };
    let rest = match aim.fault.mode {
        FaultMode::From => "and every later call fail".to_owned(),
        FaultMode::Kind => format!("and every later {name} fail"),
        _ => "fails".to_owned(),
    };
    format!("when call {number}{process}, {name}, {rest}")
}
