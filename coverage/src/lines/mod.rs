//! The first stage: runs the tests once, instrumented, and says which lines they ran.

mod build;
mod cfg;
mod file;
mod nextest;
mod outline;
mod source;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::tools::{Found, Tool, Toolchain, rustc};
use crate::workspace::Workspace;
use crate::{Error, files, step};
use build::{Artifacts, Build};
pub(crate) use file::FileLines;
pub use file::Share;
pub(crate) use nextest::{Status, Test};
pub(crate) use source::{Source, sources};

/// What one run of the tests showed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Measurement {
    pub tests: Vec<Test>,
    pub files: Vec<FileLines>,
}

struct Tools {
    nextest: Found,
    cargo_llvm_cov: Found,
    profdata: Found,
    cov: Found,
}

/// For each file, how often each of its lines ran.
type Counts = HashMap<String, BTreeMap<usize, u64>>;

/// Runs the tests that `cargo_args` select, and measures `sources`.
pub(crate) fn measure(
    workspace: &Workspace,
    cargo_args: &[String],
    sources: &[Source],
    say: &dyn Fn(String),
) -> Result<Measurement, Error> {
    let toolchain = Toolchain::of(&workspace.root)?;
    let tools = Tools {
        nextest: toolchain.find(Tool::Nextest)?,
        cargo_llvm_cov: toolchain.find(Tool::CargoLlvmCov)?,
        profdata: toolchain.find(Tool::LlvmProfdata)?,
        cov: toolchain.find(Tool::LlvmCov)?,
    };

    let dir = workspace.target_directory.join("ginproof-coverage");
    let _lock = files::lock(&dir, say)?;
    say("building the tests, instrumented".into());
    let build = Build::prepare(workspace, &dir, cargo_args, &tools)?;
    let artifacts = build.compile()?;
    say("running the tests".into());
    let profiles = dir.join("profiles");
    let tests = build.test(&tools.nextest, &profiles)?;
    let mut counts = parse_lcov(workspace, &export(&tools, &profiles, &artifacts)?);

    let target = step::run(rustc(&workspace.root).args(["--print", "cfg"]))?;
    let files = sources.iter().map(|source| {
        let features = artifacts.features.get(&source.unit);
        let is_set = |name: &str| match name.strip_prefix("feature=") {
            Some(feature) => features.is_some_and(|on| on.contains(feature.trim_matches('"'))),
            None => target.lines().any(|set| set == name),
        };
        source.measure(counts.remove(&source.path).unwrap_or_default(), &is_set)
    });
    Ok(Measurement {
        tests,
        files: files.collect::<Result<_, _>>()?,
    })
}

/// The run's counts in lcov's format.
///
/// `cargo llvm-cov report` would read every binary that earlier builds left, and drop any source
/// under a directory called `tests` or `examples`. So this names the binaries to LLVM itself.
fn export(tools: &Tools, profiles: &Path, artifacts: &Artifacts) -> Result<String, Error> {
    if files::walk(profiles, &|_| true).is_empty() {
        return Ok(String::new()); // Every test died before it wrote its counts.
    }
    let merged = profiles.with_extension("profdata");
    let mut merge = tools.profdata.command(Tool::LlvmProfdata);
    // A killed process may leave a torn file. Doing without it can only lower the figures.
    merge.args(["merge", "--sparse", "--failure-mode=all", "-o"]);
    step::run(merge.arg(&merged).arg(profiles))?;

    let mut export = tools.cov.command(Tool::LlvmCov);
    export
        .args([
            "export",
            "--format=lcov",
            "--skip-functions",
            "--instr-profile",
        ])
        .arg(&merged);
    for object in &artifacts.objects {
        export.arg("--object").arg(object);
    }
    step::run(&mut export)
}

fn parse_lcov(workspace: &Workspace, lcov: &str) -> Counts {
    let mut counts = Counts::new();
    for record in lcov.split("\nend_of_record") {
        let field = |name| {
            record
                .lines()
                .filter_map(move |line| line.strip_prefix(name))
        };
        let Some(path) = field("SF:")
            .next()
            .and_then(|path| workspace.relative(path.as_ref()))
        else {
            continue;
        };
        let file = counts.entry(path).or_default();
        for (line, hits) in field("DA:").filter_map(|pair| pair.split_once(',')) {
            // LLVM derives some counts by subtraction. A thread that is still running at exit
            // can take one below zero, where it wraps and would look covered.
            let hits = hits.parse::<i64>().map_or(0, |n| n.max(0).cast_unsigned());
            if let Ok(line) = line.parse() {
                let all = file.entry(line).or_default();
                *all = all.saturating_add(hits);
            }
        }
    }
    counts
}
