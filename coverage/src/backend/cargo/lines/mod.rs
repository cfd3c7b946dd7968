//! The first stage: runs the tests once, instrumented, and says which lines they ran.

mod build;
mod counts;
mod doctests;

use std::fs;

use super::syntax::SourceFile;
use super::test_arguments::TestArguments;
use super::tools::rustc;
use super::workspace::{Package, Workspace};
use crate::engine::turns::Turns;
use crate::error::At;
use crate::model::Measurement;
use crate::{Error, files, step};
use build::{Build, Tools};
use counts::Counts;

/// The tests to run.
#[derive(Clone, Copy)]
pub(crate) struct Tests<'a> {
    pub cargo_args: &'a [String],
    pub arguments: &'a TestArguments,
    /// False if `cargo_args` select other targets.
    pub has_doctests: bool,
}

/// Runs the `selected` tests, and measures `sources`.
pub(crate) fn measure(
    workspace: &Workspace,
    selected: Tests,
    sources: &[&SourceFile],
    turns: &Turns,
    progress: &dyn Fn(String),
) -> Result<Measurement, Error> {
    let tools = Tools::find(&workspace.root)?;

    let dir = workspace.target_directory.join("ginproof-coverage");
    let _lock = files::lock(&dir, progress)?;
    progress("building the tests, instrumented".into());
    let build = Build::prepare(workspace, &dir, selected, &tools)?;
    let profiles = dir.join("profiles");
    files::remove(&profiles)?;
    let [of_build, of_tests, of_doctests] =
        ["build", "tests", "doctests"].map(|it| profiles.join(it));
    for dir in [&of_build, &of_tests, &of_doctests] {
        fs::create_dir_all(dir).at(dir)?;
    }
    let macros = measured_macros(workspace, sources);
    let artifacts = build.compile(&macros, &of_build)?;
    progress("running the tests".into());
    let turn = turns.alone();
    let mut tests = build.test(&of_tests)?;
    let doctests = doctests::run(&build, &of_doctests)?;
    drop(turn);
    tests.extend(doctests.tests);

    // Each kind of program is read with its own profiles: a build script runs only in a cold
    // build, and no figure may depend on that.
    let mut counts = Counts::default();
    for (profiles, objects, are_doctests) in [
        (&[&*of_tests][..], &artifacts.objects, false),
        (&[&of_doctests], &doctests.programs, true),
        (&[&of_build, &of_doctests], &artifacts.macros, false),
    ] {
        let more = Counts::read(workspace, &tools, profiles, objects, are_doctests)?;
        counts.merge(more, u64::saturating_add);
    }

    let target = step::run(rustc(&workspace.root).args(["--print", "cfg"]))?;
    let files = sources.iter().map(|source| {
        let features = artifacts.features.get(&source.unit);
        let features = features.into_iter().flatten();
        let features = Vec::from_iter(features.map(|name| format!("feature=\"{name}\"")));
        let options = target.lines().chain(features.iter().map(String::as_str));
        source.measure(counts.take(&source.path), &Vec::from_iter(options))
    });
    Ok(Measurement {
        tests,
        files: files.collect::<Result<_, _>>()?,
        uncounted_doctests: doctests.uncounted,
    })
}

/// The procedural macros that run some of `sources`.
fn measured_macros<'a>(workspace: &'a Workspace, sources: &[&SourceFile]) -> Vec<&'a Package> {
    let is_measured = |package: &&Package| sources.iter().any(|it| it.unit == package.name);
    let measured: Vec<_> = workspace.packages.iter().filter(is_measured).collect();
    let runs_one = |package: &&Package| {
        is_measured(package) || measured.iter().any(|unit| package.depends_on(unit))
    };
    let macros = workspace.packages.iter().filter(|it| it.is_proc_macro());
    macros.filter(runs_one).collect()
}
