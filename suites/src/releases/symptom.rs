//! What a run did wrong, without anything that changes from run to run.

use std::collections::BTreeMap;

use ginproof_fakes::FindingKind;
use serde::{Deserialize, Serialize};

use crate::trace::Difference;

/// What a run or a sweep did wrong. A known bug matches only an equal symptom.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symptom {
    /// Its class.
    pub kind: SymptomKind,
    /// What it is about.
    pub subject: SymptomSubject,
}

/// The class of a [`Symptom`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SymptomKind {
    /// The rig had findings of this kind.
    Rig(FindingKind),
    /// The process ended without a result.
    Crash,
    /// The process was killed at its timeout.
    Hang,
    /// The proxy did not do what a trace has.
    Differs,
}

/// What a [`Symptom`] is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SymptomSubject {
    /// The subject of a rig's finding, or what ended the process if no signal did.
    Text(String),
    /// How many resources of each kind, such as `heap`. These have no names but their numbers.
    Resources(BTreeMap<String, usize>),
    /// The process, which hung.
    Process,
    /// The signal that ended the process.
    Signal(i32),
    /// The first difference from a trace.
    Difference(Difference),
    /// The faults of a sweep that show it.
    Faults {
        /// How many calls the sweep fails.
        points: usize,
        /// How many faults of each of [`FaultMode::ALL`](ginproof_fakes::FaultMode::ALL) show it.
        by_mode: [usize; 3],
        /// How many findings those faults have together.
        findings: usize,
    },
}

impl Symptom {
    /// A symptom of a rig's findings.
    pub fn of_rig(kind: FindingKind, subject: SymptomSubject) -> Self {
        let kind = SymptomKind::Rig(kind);
        Self { kind, subject }
    }

    /// Whether the library made a call that no fake stands for.
    pub fn is_not_faked(&self) -> bool {
        self.kind == SymptomKind::Rig(FindingKind::NotFaked)
    }

    /// Whether a sweep counts it with the others of its kind. A call that is not faked, and a
    /// resource that is named for its role, such as `staging`, are symptoms of their own.
    pub fn is_counted_by_sweeps(&self) -> bool {
        match (self.kind, &self.subject) {
            (SymptomKind::Rig(kind), SymptomSubject::Text(_)) => {
                matches!(kind, FindingKind::Misuse | FindingKind::Failure)
            }
            _ => true,
        }
    }
}
