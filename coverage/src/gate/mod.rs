//! One run of the gate, or of one of its stages, and the merge of a sharded run.

mod config;
mod judge;
mod merge;
mod plan;
mod results;
mod shards;
#[cfg(test)]
mod tests;
mod units;
mod unswept;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::changes::Changes;
pub use crate::lines::Share;
use crate::mutants::{self, Progress};
use crate::tools::{Tool, Toolchain};
use crate::workspace::Workspace;
use crate::{Error, files, lines, report};
pub use judge::Finding;
pub(crate) use judge::{Rule, line_ranges, why_it_survived};
pub use merge::merge;
use plan::Plan;
use results::NO_LINE;
pub use results::Results;
pub(crate) use units::count;
pub use units::{MutantCounts, TestCounts, Unit};

/// Which parts of the gate run.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stages {
    /// Tests, lines and mutants.
    All,
    /// Tests and lines.
    Coverage,
    /// Mutants.
    Mutants,
}

/// What to judge.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Which parts run.
    pub stages: Stages,
    /// The workspace, the directory for reports and the filters. Packages, files, features and
    /// the diff narrow the lines as well as the mutants.
    pub scope: mutants::Options,
    /// The table under `profiles` that takes the place of `[workspace.metadata.ginproof]`.
    pub profile: Option<String>,
    /// Judge every member in place of the configured units, unless `scope` names packages.
    pub every_member: bool,
    /// Judge only what changed since this Git revision, in place of `scope.in_diff`.
    pub base: Option<String>,
    /// The other shards were launched with this one and share its `scope.out`, so each writes
    /// to a directory of its own in there.
    pub launched: bool,
}

impl Options {
    /// These stages, on all that `scope` selects.
    pub fn new(stages: Stages, scope: mutants::Options) -> Self {
        Self {
            stages,
            scope,
            profile: None,
            every_member: false,
            base: None,
            launched: false,
        }
    }
}

/// Where the reports of the workspace at `dir` go by default: `ginproof` in its target directory.
pub fn default_out(dir: &Path) -> PathBuf {
    let target = Workspace::load(dir).map(|workspace| workspace.target_directory);
    // A broken manifest must not leave the last run's reports standing.
    let guess = || dir.join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
    target.unwrap_or_else(|_| guess()).join("ginproof")
}

/// Runs the stages and writes the reports. The run passes if it has no [`Results::findings`].
///
/// The reports of an earlier run are removed first, so none outlives an error or a signal.
pub fn run(options: &Options, progress: &dyn Fn(Progress)) -> Result<Results, Error> {
    let say = |line| progress(Progress::Stage(line));
    let shared = &std::path::absolute(&options.scope.out)
        .map_err(|error| Error::BadInput(format!("--out: {error}")))?;
    let workspace = match Workspace::load(&options.scope.dir) {
        Err(error) if !shared.exists() => return Err(error),
        workspace => workspace,
    };
    let launched = options.scope.shard.filter(|_| options.launched);
    let out = match launched {
        Some(shard) => shards::own_dir(shared, shard)?,
        None => shared.clone(),
    };
    let lock = files::lock(&out, say)?;
    report::clear(&out)?;
    let mut results = measure(options, &workspace?, &out, progress)?;
    results.publish(&out)?;
    drop(lock);
    if let Some(shard) = launched.filter(|_| !results.findings().is_empty()) {
        shards::wait_for_the_others(shared, shard, &say)?;
    }
    Ok(results)
}

fn measure(
    options: &Options,
    workspace: &Workspace,
    out: &Path,
    progress: &dyn Fn(Progress),
) -> Result<Results, Error> {
    let scope = &options.scope;
    let plan = Plan::new(workspace, options)?;
    let changes = match (&options.base, &scope.in_diff) {
        (Some(base), _) => Some(Changes::since(workspace, base)?),
        (None, Some(file)) => Some(Changes::in_diff(workspace, file)?),
        (None, None) => None,
    };
    // A change may rightly leave nothing to judge, so afterwards a mistyped filter would pass.
    if plan.sources.is_empty() {
        return Err(Error::CannotRun(format!("nothing to judge: {NO_LINE}")));
    }
    // Cargo would run any release of these, and would miss them only after the tests.
    if options.stages != Stages::Coverage {
        let toolchain = Toolchain::of(&workspace.root)?;
        toolchain.find(Tool::CargoMutants)?;
        toolchain.find(Tool::Nextest)?;
    }
    let mut results = Results::begin(options, workspace, &plan);
    if scope.shard.is_some() {
        results.settings_digest = shards::settings_digest(options, changes.as_ref());
        results.tree_digest = shards::tree_digest(workspace);
    }
    // Made before the tests run: after an edit its line numbers would name other code.
    let diff = changes
        .as_ref()
        .map(|changes| changes.for_cargo_mutants(&workspace.root));

    if results.owes_lines() {
        let say = |line| progress(Progress::Stage(line));
        let mut measured = lines::measure(workspace, &plan.cargo_args(), &plan.sources, &say)?;
        plan.settle(&mut measured, changes.as_ref());
        if changes.is_none() {
            results.idle_floors = plan.idle_floors(&measured);
        }
        results.measured = Some(measured);
    }

    // With a failing test, every mutant would look caught.
    if options.stages != Stages::Coverage && !results.tests_fail() {
        let mut scope = scope.clone();
        (scope.dir, scope.out) = (workspace.root.clone(), out.to_owned());
        scope.packages = results.units.clone();
        if let Some(diff) = &diff {
            let file = out.join(".ginproof.diff");
            files::write_atomic(&file, diff)?;
            scope.in_diff = Some(file);
        }
        results.sweep = Some(mutants::sweep(&scope, progress)?);
    }
    results.keep_sources(&workspace.root, &plan.sources);
    Ok(results)
}
