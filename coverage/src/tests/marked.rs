//! Results that are made from marks in the source of the package `p`.
//!
//! A line of a function is covered unless it has `/*0*/`, and has no count if it has `/*-*/`. Each
//! `+` is a mutant, which survives unless `/*k*/` follows it.

use std::path::PathBuf;

use serde_json::Value;

use super::*;
use crate::backend::Project;
use crate::gate::accepted::{self, Accepted};
use crate::gate::{blame, iterate, run};
use crate::model::Mutant;

pub(super) const PATH: &str = "p/src/lib.rs";

pub(super) struct Marked {
    pub sample: Sample,
    pub options: Options,
}

impl Marked {
    pub fn new(settings: Value) -> Self {
        let mut sample = Sample::with_packages(&["p"]);
        sample.workspace.metadata = json!({ "ginproof": settings });
        let mut options = options(Stages::All);
        options.out = sample.workspace.target_directory.join("ginproof");
        Self { sample, options }
    }

    pub fn root(&self) -> &Path {
        &self.sample.workspace.root
    }

    pub fn file(&self) -> PathBuf {
        self.root().join(ginproof_harness::accepted::FILE)
    }

    pub fn text(&self) -> String {
        std::fs::read_to_string(self.file()).unwrap()
    }

    /// A run as far as its stages go, with only the mutants that are `wanted`.
    pub fn stages(&self, source: &str, wanted: &dyn Fn(&Mutant) -> bool) -> Results {
        self.sample.write(PATH, source);
        let project = project(&self.sample, &self.options).unwrap();
        let plan = Plan::new(&project).unwrap();
        let mut results = plan.empty_results();
        results.accepted = Accepted::read(&self.options, self.root()).unwrap();
        let changes = plan.read_change(&results.accepted).unwrap();

        let (mut lines, mut run) = (file(&[], None), mutation_run(&[]));
        let earlier =
            (self.options.mutation.iterate).then(|| iterate::recall(self.root()).unwrap());
        let is_earlier = plan.wanted(earlier.as_deref());
        for (line, text) in (1..).zip(source.lines()) {
            let mut functions = results.functions.iter();
            let Some(function) = functions.rfind(|it| it.has_line(line)) else {
                continue;
            };
            if !text.contains("/*-*/") {
                lines.hits.insert(line, u64::from(!text.contains("/*0*/")));
            }
            for (at, _) in text.match_indices('+') {
                let verdict = match text[at..].starts_with("+/*k*/") {
                    true => Verdict::Caught,
                    false => Verdict::Missed,
                };
                let mut outcome = outcome(run.outcomes.len(), verdict);
                outcome.mutant = plus(&function.name, function.first..function.last, line, at + 1);
                if wanted(&outcome.mutant) && is_earlier(&outcome.mutant) {
                    run.outcomes.push(outcome);
                }
            }
        }
        if results.measures_lines() {
            let measured = measurement(vec![test("good", Status::Passed)], vec![lines]);
            plan.record_lines(&mut results, measured.unwrap());
        }
        run.listed = run.outcomes.len();
        results.mutation = (results.stages != Stages::Coverage).then_some(run);
        results.iterated = earlier.clone();
        results.keep_sources(&project.layout().root, &plan.sources);
        if let Some(changes) = &changes {
            blame::narrow(&project, changes, &mut results, &drop);
        }
        results
    }

    pub fn run_only(&self, source: &str, wanted: &dyn Fn(&Mutant) -> bool) -> Results {
        let mut results = self.stages(source, wanted);
        run::conclude(&mut results).unwrap();
        results.out = self.root().into();
        iterate::remember(&results).unwrap();
        results
    }

    pub fn run(&self, source: &str) -> Results {
        self.run_only(source, &|_| true)
    }

    pub fn accept(&self, source: &str) -> Results {
        let mut results = self.stages(source, &|_| true);
        accepted::accept(&mut results, self.root()).unwrap();
        results
    }
}

fn plus(function: &str, lines: std::ops::Range<usize>, line: usize, column: usize) -> Mutant {
    let at = |line, column| json!({"line": line, "column": column});
    let whole = json!({"start": at(lines.start, 1), "end": at(lines.end, 99)});
    let mutant = json!({
        "name": format!("{PATH}:{line}:{column}: replace + with - in {function}"),
        "package": "p", "file": PATH, "replacement": "-", "genre": "BinaryOperator",
        "span": {"start": at(line, column), "end": at(line, column + 1)},
        "function": {"function_name": function, "return_type": "", "span": whole},
    });
    serde_json::from_value(mutant).unwrap()
}

/// `ID LINE` for each finding that fails the gate.
pub(super) fn failures(results: &Results) -> Vec<String> {
    let findings = results.findings().into_iter().filter(|it| it.fails());
    Vec::from_iter(findings.map(|it| {
        let place = it.location.map(|it| it.to_string()).unwrap_or_default();
        format!("{} {}", it.id, place.replace("p/src/lib.rs:", ""))
    }))
}
