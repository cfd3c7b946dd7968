//! The verdicts of a sweep in progress.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Fallback, Progress, Unreliability, UnreliableTest, Verdict};

/// How often a test runs before it is cleared of a doubt: that it is flaky, or that it kills a
/// mutant only by chance.
pub(super) const RUNS_IN_DOUBT: usize = 12;

/// An [`super::Outcome`] without its mutant.
#[derive(Clone, Debug)]
pub(super) struct Judgement {
    pub verdict: Verdict,
    pub killed_by: Option<String>,
    pub reached_by: Option<Vec<String>>,
    pub flaky_test: Option<String>,
    pub fallback: Option<Fallback>,
    pub detail: Option<String>,
}

impl Judgement {
    pub fn plain(verdict: Verdict) -> Self {
        Self {
            verdict,
            killed_by: None,
            reached_by: None,
            flaky_test: None,
            fallback: None,
            detail: None,
        }
    }

    pub fn because(verdict: Verdict, detail: impl Into<String>) -> Self {
        Self {
            detail: Some(detail.into()),
            ..Self::plain(verdict)
        }
    }
}

pub(super) struct Verdicts<'a> {
    /// By place in the list.
    pub judged: BTreeMap<usize, Judgement>,
    pub unreliable: BTreeMap<String, UnreliableTest>,
    pub idle_tests: Vec<String>,
    /// Tests that failed beside others without any mutant, and never alone.
    pub crowded_tests: BTreeSet<String>,
    /// The mutants that survived the last sweep of the same source.
    pub doubted: HashSet<usize>,
    reported: Cell<usize>,
    total: usize,
    progress: &'a dyn Fn(Progress),
}

impl<'a> Verdicts<'a> {
    pub fn new(total: usize, progress: &'a dyn Fn(Progress)) -> Self {
        Self {
            judged: BTreeMap::new(),
            unreliable: BTreeMap::new(),
            idle_tests: Vec::new(),
            crowded_tests: BTreeSet::new(),
            doubted: HashSet::new(),
            reported: Cell::new(0),
            total,
            progress,
        }
    }

    pub fn stage(&self, text: String) {
        (self.progress)(Progress::Stage(text));
    }

    pub fn record(&mut self, place: usize, judgement: Judgement) {
        self.judged.insert(place, judgement);
        self.advance(0);
    }

    /// Reports progress, with `pending` verdicts that are reached but not yet recorded.
    pub fn advance(&self, pending: usize) {
        let done = (self.judged.len() + pending).min(self.total);
        if done > self.reported.get() {
            self.reported.set(done);
            (self.progress)(Progress::count("mutants", done, self.total));
        }
    }

    pub fn distrust(&mut self, name: &str, kind: Unreliability, output: &str) {
        let lines: Vec<_> = output.trim().lines().collect();
        let output = lines[lines.len().saturating_sub(30)..].join("\n");
        self.unreliable
            .entry(name.into())
            .or_insert(UnreliableTest {
                name: name.into(),
                kind,
                output,
            });
    }
}
