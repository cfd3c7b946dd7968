//! The order and length of what the gate prints.

use ginproof_harness::Report;

use super::repeated::joined;
use super::survivors::Condensed;
use crate::gate::Results;

impl Results {
    /// [`Results::report`], laid out so that the end of a long output has the totals.
    pub fn for_terminal(&self) -> Report {
        let mut report = self.report();
        report.body_last = true;
        let survivors = Condensed::of(self, &report.findings);
        let findings = (survivors.as_ref()).map_or(&report.findings, |it| &it.findings);
        report.condensed = Some(joined(findings)).filter(|it| *it != report.findings);
        if let Some(Condensed { example, .. }) = survivors {
            let hint = "For a survivor's diff, see the report, or replay it by its place:";
            report.body = format!("{hint}\n  {example}\n\n{}", report.body);
        }
        report
    }
}
