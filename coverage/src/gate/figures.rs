//! The figures of each unit, and of the whole run.

use serde::Serialize;

use super::functions::State;
use super::results::Results;
use super::{branches, iterate};
use crate::model::{Entry, Share, Stages, Status, Verdict};
use crate::words::count;

/// One row of the report. A stage that did not run is `None`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct UnitFigures {
    pub name: String,
    /// The tests that count as its own.
    pub tests: Option<TestCounts>,
    pub lines: Option<Share>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branches: Option<Share>,
    pub mutants: Option<MutantCounts>,
}

/// How some tests went without any mutant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct TestCounts {
    pub passed: usize,
    pub failed: usize,
    pub not_run: usize,
}

/// How many mutants got each verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct MutantCounts {
    pub caught: usize,
    pub timeout: usize,
    pub missed: usize,
    pub unviable: usize,
    pub not_built: usize,
    pub equivalent: usize,
}

impl MutantCounts {
    pub(crate) fn killed(&self) -> usize {
        self.caught + self.timeout
    }

    pub(crate) fn tested(&self) -> usize {
        self.killed() + self.missed
    }
}

impl Results {
    /// A row for each unit, then one for each other package that has tests of its own.
    pub(crate) fn units(&self) -> Vec<UnitFigures> {
        let mut names: Vec<_> = self.units.iter().collect();
        for test in self.tests() {
            if !names.contains(&&test.unit) {
                names.push(&test.unit);
            }
        }
        let row = |name: &String| self.figures(name, &|unit| unit == name);
        names.into_iter().map(row).collect()
    }

    /// The sum of the rows.
    pub(crate) fn total(&self) -> UnitFigures {
        self.figures("total", &|_| true)
    }

    fn figures(&self, name: &str, counts: &dyn Fn(&str) -> bool) -> UnitFigures {
        let mut tests = TestCounts::default();
        for test in self.tests().iter().filter(|test| counts(&test.unit)) {
            *match test.status {
                Status::Passed => &mut tests.passed,
                Status::Failed(_) => &mut tests.failed,
                Status::NotRun(_) => &mut tests.not_run,
            } += 1;
        }
        let mut mutants = MutantCounts::default();
        for outcome in (self.outcomes().iter()).filter(|it| counts(&it.mutant.package)) {
            *match outcome.verdict {
                Verdict::Caught => &mut mutants.caught,
                Verdict::Timeout => &mut mutants.timeout,
                Verdict::Missed => &mut mutants.missed,
                Verdict::Unviable => &mut mutants.unviable,
                Verdict::NotBuilt => &mut mutants.not_built,
                Verdict::Equivalent => &mut mutants.equivalent,
            } += 1;
        }
        let files = self.files().iter().filter(|file| counts(&file.unit));
        UnitFigures {
            name: name.to_owned(),
            tests: self.measured.is_some().then_some(tests),
            lines: (self.measured.is_some()).then(|| files.clone().map(|file| file.share()).sum()),
            branches: (self.measured.is_some() && self.has_branches())
                .then(|| files.map(|file| file.branch_share()).sum()),
            mutants: self.mutation.is_some().then_some(mutants),
        }
    }

    pub(super) fn lines_covered(&self, lines: Share) -> String {
        let noun = match self.change_flags.is_empty() {
            true => "line",
            false => "changed line",
        };
        format!("{} of {} covered", lines.covered, count(lines.total, noun))
    }

    /// The totals in one line, which also says if only a shard or a change was judged.
    pub(crate) fn summary(&self) -> String {
        let total = self.total();
        let mut parts = Vec::new();
        if let Some(TestCounts { passed, failed, .. }) = total.tests {
            let all = count(passed + failed, "test");
            parts.push(format!("{passed} of {all} passed"));
        }
        parts.extend(total.lines.map(|lines| self.lines_covered(lines)));
        let branches = total.branches.filter(|it| it.total > 0);
        parts.extend(branches.map(branches::taken));
        if let Some(it) = total.mutants {
            let all = count(it.tested(), "mutant");
            parts.push(format!("{} of {all} caught", it.killed()));
        } else if self.stages != Stages::Coverage {
            parts.push("mutants not run".into());
        }
        parts.extend(self.counted_apart());
        let part = match (self.shard, self.change_flags.is_empty()) {
            (Some(shard), _) => format!("shard {shard} only: "),
            (None, false) => "the change only: ".into(),
            (None, true) => String::new(),
        };
        let iterated = self.iterated.as_ref().map(|_| "earlier survivors only: ");
        part + iterated.unwrap_or_default() + &parts.join(", ")
    }

    /// What the totals leave out, or hold against nobody.
    fn counted_apart(&self) -> impl Iterator<Item = String> {
        let (skipped_mutants, skipped_lines) = self.skipped();
        let equivalent = self.total().mutants.unwrap_or_default().equivalent;
        let untried = self.mutation.as_ref().map_or(0, |run| run.untried);
        let uncounted = self.functions_that_are(State::Uncounted).count();
        let parts = [
            (untried, "mutant", "not tried"),
            (self.not_retried().len(), "earlier survivor", "not tried"),
            (equivalent, "mutant", "equivalent"),
            (self.accepted_findings().len(), "finding", "accepted"),
            (self.unparsed_lines().count(), "line", "not parsed"),
            (skipped_mutants, "mutant", "skipped"),
            (skipped_lines, "line", "skipped"),
            (
                self.unmutated_functions().len(),
                "function",
                "with no viable mutant",
            ),
            (uncounted, "function", "with no line counts"),
        ];
        let parts = parts.into_iter().filter(|it| it.0 > 0);
        parts.map(|(many, noun, what)| format!("{} {what}", count(many, noun)))
    }

    /// Under `--iterate`, the earlier survivors that are filtered, skipped, not built or gone.
    pub(crate) fn not_retried(&self) -> Vec<&Entry> {
        let is_done =
            self.shard.is_none() && self.mutation.as_ref().is_some_and(|it| it.untried == 0);
        let earlier = self.iterated.as_deref().filter(|_| is_done);
        earlier.map_or(Vec::new(), |it| iterate::not_tried(self, it))
    }
}
