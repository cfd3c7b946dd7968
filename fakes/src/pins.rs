//! Strict pins: each excuses one exact finding, and fails when that goes away.

use std::fmt;

use crate::{Finding, FindingKind};

/// What a rig concluded. [`Rig::run`](crate::Rig::run) catches even a panic, so a test
/// that dropped this could never fail:
///
/// ```compile_fail
/// #![deny(unused_must_use)]
/// ginproof_fakes::Rig::new().run(|_| panic!("nobody would see this"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use = "the findings are lost unless the verdict is looked at"]
#[non_exhaustive]
pub struct Verdict {
    /// What no pin excuses. The test passed if there is none.
    pub findings: Vec<Finding>,
    /// What the pins excused, each with its pin's id.
    pub known: Vec<(String, Finding)>,
}

impl Verdict {
    /// Judges `findings` against `pins`, each a bug's id and its finding.
    #[doc(hidden)]
    pub fn judge(mut findings: Vec<Finding>, pins: Vec<(String, Finding)>) -> Self {
        let mut known = Vec::new();
        let mut stale = Vec::new();
        for (id, pinned) in pins {
            match findings
                .iter()
                .position(|finding| finding.is_same_as(&pinned))
            {
                Some(index) => known.push((id, findings.remove(index))),
                None => {
                    let detail = format!("excuses \"{pinned}\", which did not happen");
                    stale.push(Finding::new(FindingKind::StalePin, id).detail(detail));
                }
            }
        }
        findings.append(&mut stale);
        Self { findings, known }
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
