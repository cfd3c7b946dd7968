//! What a rig concludes from its findings and its known bugs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Finding, FindingKind, KnownBug};

/// What a rig concluded. [`Rig::run`](crate::Rig::run) catches even a panic, so a test
/// that dropped this could never fail:
///
/// ```compile_fail
/// #![deny(unused_must_use)]
/// ginproof_fakes::Rig::new().run(|_| panic!("nobody would see this"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use = "the findings are lost unless the verdict is looked at"]
#[non_exhaustive]
pub struct Verdict {
    /// What no known bug excuses. The test passed if there is none.
    pub findings: Vec<Finding>,
    /// What the known bugs excused, each with its bug's id.
    pub known: Vec<(String, Finding)>,
}

impl From<Vec<Finding>> for Verdict {
    fn from(findings: Vec<Finding>) -> Self {
        let known = Vec::new();
        Self { findings, known }
    }
}

impl Verdict {
    /// The verdict on `implementation`, which showed `findings`.
    pub(crate) fn of(
        findings: Vec<Finding>,
        bugs: &[KnownBug<Finding>],
        implementation: &str,
    ) -> Self {
        let symptoms: Vec<_> = findings.iter().map(Finding::without_detail).collect();
        let compared = KnownBug::compare(bugs, Some(implementation), None, &symptoms);
        let mut verdict = Self::default();
        for (finding, bug) in findings.into_iter().zip(compared.matches) {
            match bug.filter(|bug| bug.affects(Some(implementation))) {
                Some(bug) => verdict.known.push((bug.id.clone(), finding)),
                None => verdict.findings.push(finding),
            }
        }
        for bug in compared.stale {
            let detail = format!("excuses \"{}\", which did not happen", bug.symptom);
            let stale = Finding::new(FindingKind::StaleKnownBug, &bug.id);
            verdict.findings.push(stale.detail(detail));
        }
        verdict
    }

    /// Panics with the findings, if there are any.
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.findings.is_empty(), "\n{self}");
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings
            .iter()
            .try_for_each(|finding| writeln!(f, "{finding}"))
    }
}
