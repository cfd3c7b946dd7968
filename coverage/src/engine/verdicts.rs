//! The verdicts of a mutation run in progress.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::Progress;
use crate::model::{Fallback, Unreliability, UnreliableTest, Verdict};

/// An [`crate::model::Outcome`] without its mutant.
#[derive(Clone, Debug, Default)]
pub(crate) struct Judgement {
    pub verdict: Verdict,
    pub killed_by: Option<String>,
    pub reached_by: Option<Vec<String>>,
    pub flaky_test: Option<String>,
    pub fallback: Option<Fallback>,
    pub detail: Option<String>,
    /// Whether the compiler has shown that the mutant changes nothing.
    pub is_equivalent: bool,
}

impl Judgement {
    pub fn plain(verdict: Verdict) -> Self {
        Self {
            verdict,
            ..Self::default()
        }
    }

    pub fn because(verdict: Verdict, detail: impl Into<String>) -> Self {
        Self {
            detail: Some(detail.into()),
            ..Self::plain(verdict)
        }
    }

    /// A kill by `test`, which failed or was `stopped` at a limit.
    pub fn killed(test: String, stopped: Option<String>) -> Self {
        let verdict = (stopped.as_ref()).map_or(Verdict::Caught, |_| Verdict::Timeout);
        Self {
            killed_by: Some(test),
            detail: stopped,
            ..Self::plain(verdict)
        }
    }
}

pub(crate) struct Verdicts<'a> {
    /// By index in the list.
    pub judged: BTreeMap<usize, Judgement>,
    pub unreliable: BTreeMap<String, UnreliableTest>,
    /// `None` unless the run looks for them.
    pub idle_tests: Option<Vec<String>>,
    /// Tests that failed beside others without any mutant, and never alone.
    pub crowded_tests: BTreeSet<String>,
    /// The mutants that survived the last run of the same source.
    pub doubted: HashSet<usize>,
    /// For each mutant that has one, the test to try first.
    pub last_killers: HashMap<usize, String>,
    /// The mutants whose survival ends the run.
    pub stops_at: HashSet<usize>,
    /// Whether a mutant that provably changes nothing is no survivor.
    pub takes_proofs: bool,
    /// The mutants that the list knows to change nothing, if such proofs are taken.
    pub proven: HashSet<usize>,
    reported: Cell<usize>,
    total: usize,
    progress: &'a dyn Fn(Progress),
}

impl<'a> Verdicts<'a> {
    pub fn new(total: usize, progress: &'a dyn Fn(Progress)) -> Self {
        Self {
            judged: BTreeMap::new(),
            unreliable: BTreeMap::new(),
            idle_tests: None,
            crowded_tests: BTreeSet::new(),
            doubted: HashSet::new(),
            last_killers: HashMap::new(),
            stops_at: HashSet::new(),
            takes_proofs: false,
            proven: HashSet::new(),
            reported: Cell::new(0),
            total,
            progress,
        }
    }

    pub fn stage(&self, text: String) {
        (self.progress)(Progress::Stage(text));
    }

    pub fn record(&mut self, index: usize, judgement: Judgement) {
        self.judged.insert(index, judgement);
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

    pub fn has_survived(&self, index: usize) -> bool {
        (self.judged.get(&index)).is_some_and(|it| it.verdict == Verdict::Missed)
    }

    /// Whether the run ends if this is the last word on the mutant.
    pub fn ends_the_run(&self, index: usize, judgement: &Judgement) -> bool {
        self.is_true_survivor(index, judgement) && self.stops_at.contains(&index)
    }

    /// Whether the mutant has survived, and is not equivalent.
    pub fn is_true_survivor(&self, index: usize, judgement: &Judgement) -> bool {
        judgement.verdict == Verdict::Missed
            && !(judgement.is_equivalent && self.takes_proofs)
            && !self.proven.contains(&index)
    }

    /// The judged mutants that end the run.
    pub fn ending_the_run(&self) -> impl Iterator<Item = usize> {
        let judged = self.judged.iter();
        judged.filter_map(|(&index, it)| self.ends_the_run(index, it).then_some(index))
    }

    pub fn has_ended(&self) -> bool {
        self.ending_the_run().next().is_some()
    }

    pub fn distrust(&mut self, name: &str, kind: Unreliability, output: &str) {
        let lines: Vec<_> = output.trim().lines().collect();
        let output = lines[lines.len().saturating_sub(30)..].join("\n");
        let name = name.to_owned();
        let entry = self.unreliable.entry(name.clone());
        entry.or_insert(UnreliableTest { name, kind, output });
    }
}
