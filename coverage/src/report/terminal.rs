//! The order and length of what the gate prints.

use ginproof_harness::Report;

use super::survivors::Condensed;
use crate::gate::Results;

impl Results {
    /// [`Results::report`], laid out so that the end of a long output has the totals.
    pub fn for_terminal(&self) -> Report {
        let mut report = self.report();
        report.body_last = true;
        if let Some(Condensed { findings, example }) = Condensed::of(self, &report.findings) {
            report.condensed = Some(findings);
            let hint = "For a survivor's diff, see the report, or replay it by its place:";
            report.body = format!("{hint}\n  {example}\n\n{}", report.body);
        }
        report
    }
}
