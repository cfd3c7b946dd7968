//! One run of the gate, or of one of its stages, and the merge of a sharded run.

mod base;
mod blame;
mod config;
mod judge;
mod merge;
mod plan;
mod replay;
mod results;
mod shards;
mod stages;
#[cfg(test)]
mod tests;
mod units;
mod unswept;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::backend::cargo::tools::{Tool, Toolchain};
use crate::backend::cargo::workspace::Workspace;
use crate::backend::cargo::{changes, mutants_toml};
use crate::engine::turns::Turns;
pub use crate::model::Share;
use crate::report::Folder;
use crate::{Error, Progress, model};
pub use judge::Finding;
pub(crate) use judge::{Rule, line_ranges, why_it_survived};
pub use merge::merge;
use plan::Plan;
use results::NO_LINE;
pub use results::Results;
use stages::Run;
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
    pub scope: model::Options,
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
    pub fn new(stages: Stages, scope: model::Options) -> Self {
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

/// Where the reports of the workspace at `dir` go without `--out`: where `output` in
/// `mutants.toml` says, or else into its target directory. `config` is the value of `--config`.
pub fn default_out(dir: &Path, config: Option<&Path>) -> PathBuf {
    let workspace = Workspace::load(dir).ok();
    let configured = workspace.as_ref().and_then(|workspace| {
        let output = mutants_toml::Config::load(&workspace.root, config)
            .ok()?
            .output?;
        Some(workspace.root.join(output))
    });
    configured.unwrap_or_else(|| out_in_target(workspace.as_ref(), dir))
}

fn out_in_target(workspace: Option<&Workspace>, dir: &Path) -> PathBuf {
    // A broken manifest must not leave the last run's reports standing.
    let guess = || dir.join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
    let target = workspace.map_or_else(guess, |it| it.target_directory.clone());
    target.join("ginproof")
}

/// Runs the stages and writes the reports. The run passes if it has no [`Results::findings`]
/// and no [`Results::no_verdict`].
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
    let default = out_in_target(workspace.as_ref().ok(), &options.scope.dir);
    let out = match launched {
        Some(shard) => shards::own_dir(shared, &default, shard)?,
        None => shared.clone(),
    };
    let folder = Folder::claim(&out, &default, say)?;
    let (workspace, mut options) = (workspace?, options.clone());
    // Not the root, which a user's `flock . make` may hold.
    let first = workspace.packages.iter().flat_map(|it| &it.targets).next();
    options.scope.turns = Turns::at(first.map(|it| it.src_path.with_file_name("")));
    let mut results = measure(&options, &workspace, &out, progress)?;
    results.publish(&folder)?;
    drop(folder);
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
        (Some(base), _) => Some(changes::since(workspace, &plan.product(), base)?),
        (None, Some(file)) => Some(changes::in_diff(workspace, &plan.product(), file)?),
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
        mutants_toml::Config::load(&workspace.root, scope.config.as_deref())?;
    }
    let mut results = Results::begin(options, workspace, &plan);
    if scope.shard.is_some() {
        results.settings_digest = shards::settings_digest(options, changes.as_ref());
        results.tree_digest = shards::tree_digest(workspace);
    }
    // Made before the tests run: after an edit its line numbers would name other code.
    let diff = changes.as_ref().filter(|changes| !changes.is_wide);
    let diff = diff.map(changes::for_cargo_mutants);

    let run = Run {
        options,
        workspace,
        plan: &plan,
        out,
        progress,
    };
    run.measure_lines(&mut results)?;
    stages::require_tests(&results)?;
    // A failing test has decided the verdict.
    if !results.tests_fail() {
        match run.sweep(&mut results, diff.as_deref()) {
            Err(Error::CannotRun(why)) if results.has_lines_to_show() => {
                results.no_verdict = Some(why)
            }
            swept => swept?,
        }
    }
    results.keep_sources(&workspace.root, &plan.sources);
    if let Some(changes) = &changes {
        results.count_unswept();
        blame::narrow(&run, changes, &mut results);
        results.keep_sources(&workspace.root, &plan.sources);
    }
    Ok(results)
}
