//! Sets what the cases showed against the release's pins.

use serde::{Deserialize, Serialize};

use super::symptom::Symptom;
use super::target::{Identity, Target};
use super::trial::Trial;
use ginproof_suites::releases::pins::{PINS, Pin};

/// The result of [`check`](super::check).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checked {
    /// What was checked.
    pub subject: Identity,
    /// Every selected case, in the order that they ran.
    pub cases: Vec<CaseResult>,
    /// What is wrong: known bugs first, by their ids.
    pub problems: Vec<Problem>,
}

/// What came of one case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CaseResult {
    /// Its name.
    pub name: String,
    /// The rules that it checks.
    pub rules: Vec<String>,
    /// How it ended.
    pub result: Standing,
    /// Why it did not run, if it didn't.
    pub reason: Option<String>,
    /// How many runs it took: one, or one for each fault or seed.
    pub runs: u64,
    /// The calls that it made and the lines that it logged, if it was run alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<String>,
}

/// How a case ended, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Standing {
    /// It showed nothing, but for known bugs that every teardown shows and another case pins.
    Passed,
    /// The subject can't do what it needs.
    NotRun,
    /// It showed just the bugs that are pinned on it.
    Known,
    /// It showed something else, or not what is pinned on it.
    Failed,
}

/// One thing that is wrong with the subject.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// A bug's or a rule's id, `unfaked`, or `stale-pin`.
    pub id: String,
    /// What happened, in one line.
    pub message: String,
    /// Whether it is pinned on this release.
    pub known: bool,
    /// Where it showed. The first is the best place to see it again.
    pub sightings: Vec<Sighting>,
}

/// A [`Problem`] in one case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sighting {
    /// The case.
    pub case: String,
    /// What it saw, in the words that a pin holds.
    pub symptom: String,
    /// Lines of evidence.
    pub evidence: Vec<String>,
    /// What `check --case` needs besides to show it again.
    pub flags: Vec<String>,
    /// A name for a trace file that shows it, and the file's text.
    pub trace: Option<(String, String)>,
}

/// `one_fault` says that sweeps were cut to one run, whose totals no pin holds.
pub(super) fn judge(target: &Target, trials: Vec<Trial>, one_fault: bool) -> Checked {
    let mut judge = Judge {
        // Another release's pins still tell which bug a symptom is.
        pins: if target.is_own() { &[] } else { PINS },
        version: target.tested_version(),
        one_fault,
        problems: Vec::new(),
    };
    let cases = trials.into_iter().map(|trial| judge.case(trial)).collect();
    let mut problems = judge.problems;
    problems.sort_by_key(|it| (!it.known, it.id.chars().next(), it.id.len(), it.id.clone()));
    Checked {
        subject: target.identity.clone(),
        cases,
        problems,
    }
}

struct Judge {
    pins: &'static [Pin],
    version: Option<u32>,
    one_fault: bool,
    problems: Vec<Problem>,
}

impl Judge {
    fn case(&mut self, trial: Trial) -> CaseResult {
        let mut result = Standing::NotRun;
        if trial.not_run.is_none() {
            let seen = trial.symptoms.iter().map(|it| self.symptom(&trial, it));
            result = seen
                .max()
                .unwrap_or(Standing::Passed)
                .max(self.stale(&trial));
        }
        CaseResult {
            rules: trial.rules.iter().map(|&rule| rule.to_owned()).collect(),
            name: trial.name,
            result,
            reason: trial.not_run,
            runs: trial.runs,
            calls: trial.calls,
        }
    }

    fn applies(&self, pin: &Pin) -> bool {
        self.version.is_some_and(|it| pin.releases.contains(&it))
    }

    fn symptom(&mut self, trial: &Trial, symptom: &Symptom) -> Standing {
        let is_part_of = |pin: &Pin| {
            let kind = pin.symptom.split_once(" at ").map(|(kind, _)| kind);
            self.one_fault && self.applies(pin) && !symptom.is_named && kind == Some(&symptom.kind)
        };
        let holds = |pin: &&Pin| match pin.case == trial.name {
            true => pin.symptom == symptom.text || is_part_of(pin),
            false => pin.symptom == symptom.text && pin.everywhere,
        };
        let pins = self.pins.iter().filter(holds);
        let pin = pins.max_by_key(|pin| (self.applies(pin), pin.case == trial.name));
        let known = pin.is_some_and(|pin| self.applies(pin));
        let is_home = pin.is_some_and(|pin| pin.case == trial.name);
        let (id, message) = match pin {
            Some(pin) => (pin.bug.0, pin.bug.1),
            None if symptom.kind == Symptom::UNFAKED => (Symptom::UNFAKED, &*symptom.text),
            None => (trial.rules[0], &*symptom.text),
        };
        let sighting = Sighting {
            case: trial.name.clone(),
            symptom: symptom.text.clone(),
            evidence: symptom.evidence.clone(),
            flags: symptom.flags.clone(),
            trace: symptom.trace.clone(),
        };
        let sightings = self.problem(id, message, known);
        let leads = is_home && pin.is_some_and(|pin| pin.everywhere);
        sightings.insert(if leads { 0 } else { sightings.len() }, sighting);
        match (known, is_home) {
            (false, _) => Standing::Failed,
            (true, true) => Standing::Known,
            (true, false) => Standing::Passed,
        }
    }

    /// Reports each pin on this case whose symptom did not show.
    fn stale(&mut self, trial: &Trial) -> Standing {
        let mut standing = Standing::Passed;
        for pin in self.pins.iter().filter(|pin| pin.case == trial.name) {
            let showed = trial.symptoms.iter().any(|it| it.text == pin.symptom);
            if self.applies(pin) && !showed && !self.one_fault {
                let message = format!("{} is pinned on this release, and did not show", pin.bug.0);
                self.problem("stale-pin", &message, false).push(Sighting {
                    case: trial.name.clone(),
                    symptom: format!("pinned: {}", pin.symptom),
                    evidence: Vec::new(),
                    flags: Vec::new(),
                    trace: None,
                });
                standing = Standing::Failed;
            }
        }
        standing
    }

    /// The sightings of that problem, which is entered if it is new. One symptom that
    /// breaks many cases is one problem, under the first case's rule.
    fn problem(&mut self, id: &str, message: &str, known: bool) -> &mut Vec<Sighting> {
        let same = |old: &Problem| old.message == message && old.known == known;
        let index = self.problems.iter().position(same).unwrap_or_else(|| {
            self.problems.push(Problem {
                id: id.to_owned(),
                message: message.to_owned(),
                known,
                sightings: Vec::new(),
            });
            self.problems.len() - 1
        });
        &mut self.problems[index].sightings
    }
}
