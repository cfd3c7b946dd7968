//! The verdict on made-up results, with no tool run. The `ginproof` package tests it end to end.

mod accepting;
mod excusing;
mod findings;
mod folder;
mod layers;
mod marked;
mod merging;
mod page;
mod planning;
mod publishing;
mod reporting;
mod sarif;
mod stored;
mod survivors;

use std::path::Path;

use serde_json::json;

use crate::backend::cargo::project::CargoProject;
use crate::backend::cargo::sample::Sample;
use crate::gate::plan::Plan;
use crate::model::{
    FileLines, Measurement, MutationRun, Options, Outcome, Stages, Status, Test, Verdict,
};
use crate::report::Folder;
use crate::{Error, Results};

fn options(stages: Stages) -> Options {
    Options {
        dir: ".".into(),
        stages,
        ..Options::default()
    }
}

fn merging(out: &Path, checkout: &Path) -> Options {
    Options {
        dir: checkout.into(),
        out: out.into(),
        ..Options::default()
    }
}

fn project(sample: &Sample, options: &Options) -> Result<CargoProject, Error> {
    CargoProject::new(sample.workspace.clone(), options.clone())
}

/// A run in the one package `p` that has measured nothing yet.
fn begun(options: &Options) -> Results {
    let sample = Sample::with_packages(&["p"]);
    let project = project(&sample, options).unwrap();
    Plan::new(&project).unwrap().empty_results()
}

/// One test, two lines and one mutant, with nothing wrong.
fn passing(options: &Options) -> Results {
    let mut results = begun(options);
    let (tests, files) = (
        vec![test("good", Status::Passed)],
        vec![file(&[1, 1], Some(100.0))],
    );
    results.measured = measurement(tests, files).filter(|_| results.measures_lines());
    results.mutation =
        (options.stages != Stages::Coverage).then(|| mutation_run(&[Verdict::Caught]));
    results
}

fn measurement(tests: Vec<Test>, files: Vec<FileLines>) -> Option<Measurement> {
    let mut measured = Measurement::default();
    (measured.tests, measured.files) = (tests, files);
    Some(measured)
}

fn test(name: &str, status: Status) -> Test {
    Test {
        unit: "p".into(),
        package: "p".into(),
        binary_id: "p::suite".into(),
        target: "suite".into(),
        name: name.into(),
        status,
        seconds: 0.0,
    }
}

/// `p/src/lib.rs`, whose lines ran this often.
fn file(hits: &[u64], floor: Option<f64>) -> FileLines {
    FileLines {
        path: "p/src/lib.rs".into(),
        unit: "p".into(),
        hits: (1..).zip(hits.iter().copied()).collect(),
        floor,
        ..FileLines::default()
    }
}

fn mutation_run(verdicts: &[Verdict]) -> MutationRun {
    let outcomes = verdicts.iter().enumerate();
    MutationRun {
        version: MutationRun::VERSION,
        listed: verdicts.len(),
        outcomes: outcomes.map(|(index, &it)| outcome(index, it)).collect(),
        ..MutationRun::default()
    }
}

fn outcome(index: usize, verdict: Verdict) -> Outcome {
    let place = json!({"line": 2, "column": 7});
    let mutant = json!({
        "name": "p/src/lib.rs:2:7: replace * with + in f",
        "package": "p", "file": "p/src/lib.rs", "span": {"start": place, "end": place},
        "replacement": "+", "genre": "BinaryOperator",
        "diff": "--- a\n+++ b\n@@ -1,7 +1,7 @@\n 1\n 2\n 3\n-x * 2\n+x + 2\n 5\n 6\n 7\n",
    });
    serde_json::from_value(json!({"index": index, "mutant": mutant, "verdict": verdict})).unwrap()
}

fn publish(results: &mut Results, out: &Path) -> Result<(), Error> {
    Folder::claim(out, Path::new("no/such/target"), drop)?.publish(results)
}

fn ids(results: &Results) -> Vec<String> {
    results.findings().into_iter().map(|it| it.id).collect()
}
