//! The tree as it was before a change, and what the gate finds in it.

use std::collections::HashSet;
use std::path::Path;

use tempfile::TempDir;

use super::plan::Plan;
use super::stages::Run;
use super::{Results, Stages};
use crate::backend::cargo::workspace::Workspace;
use crate::backend::cargo::{manifest, mutants_toml};
use crate::engine::changes::{Changes, undo};
use crate::engine::copy::{Contents, Mirror};
use crate::engine::out_dir;
use crate::error::At;
use crate::model::{Status, Test};
use crate::{Error, Progress, files};

/// Measures the base's lines if `lines` is set, and tries its mutants that have these `keys`.
/// `None` if the base has none of the code that `head` judges.
pub(super) fn judge(
    head: &Run,
    changes: &Changes,
    lines: bool,
    keys: HashSet<String>,
) -> Result<Option<Results>, Error> {
    let say = |stage| (head.progress)(Progress::Stage(format!("the base: {stage}")));
    say("undoing the change in a copy".into());
    // Cargo and rustup also read the settings above a directory, which would be the changed ones.
    let is_inherited = |path: &Path| {
        path.iter().any(|it| it == ".cargo") || path.with_extension("").ends_with("rust-toolchain")
    };
    let mut paths = (changes.edits.iter()).flat_map(|edit| edit.path.iter());
    let apart = paths.any(|path| is_inherited(path)).then(TempDir::new);
    let apart = apart.transpose().at(std::env::temp_dir())?;
    let home = out_dir::work_dir(apart.as_ref().map_or(head.out, TempDir::path))?.join("base");
    std::fs::create_dir_all(&home).at(&home)?;

    let tree = home.join("tree");
    let mut contents = undone(head, changes)?;
    manifest::relocate(&mut contents, &tree);
    let config = head
        .options
        .scope
        .config
        .as_ref()
        .and_then(|file| file.canonicalize().ok());
    let config = config.and_then(|file| Some(tree.join(file.strip_prefix(&contents.top).ok()?)));
    let root = contents.root_in(&tree);
    Mirror::new(tree.clone(), contents).update(&|_| false)?;
    let mut workspace = Workspace::load(&root)?;
    if workspace.root != root {
        return Err(Error::CannotRun("its workspace is in another place".into()));
    }
    // A variable may name one target directory for both, where Cargo would confuse their builds.
    workspace.target_directory = root.join("target");

    let mut options = head.options.clone();
    options.stages = match (lines, keys.is_empty()) {
        (true, true) => Stages::Coverage,
        (true, false) => Stages::All,
        (false, _) => Stages::Mutants,
    };
    let scope = &mut options.scope;
    (scope.shard, scope.verify, scope.keys) = (None, 0, Some(keys));
    scope.examine_re.clear();
    scope.config = config.or(scope.config.take());
    let is_known = |name: &&str| workspace.packages.iter().any(|it| it.takes_feature(name));
    let features = scope
        .features
        .iter()
        .flat_map(|list| list.split([',', ' ']));
    scope.features = features.filter(is_known).map(Into::into).collect();
    // All of it has been chosen already.
    scope.copy = vec![tree];
    let units = head.plan.units.iter().map(|unit| &unit.name);
    let is_old = |name: &&String| workspace.packages.iter().any(|it| it.name == **name);
    if !scope.packages.is_empty() {
        scope.packages = units.clone().filter(is_old).cloned().collect();
    }
    if !units.clone().any(|name| is_old(&name)) {
        return Ok(None);
    }
    let plan = Plan::new(&workspace, &options)?;
    let progress = |progress| {
        if let Progress::Stage(stage) = progress {
            say(stage);
        }
    };
    let run = Run {
        options: &options,
        workspace: &workspace,
        plan: &plan,
        out: &home,
        progress: &progress,
    };
    let mut results = Results::begin(&options, &workspace, &plan);
    run.measure_lines(&mut results)?;
    run.sweep(&mut results, None)?;
    // What a failing test would have caught looks like an old survivor, and it may fail only
    // because our copy is not exact.
    let failed = results
        .tests()
        .iter()
        .filter(|it| matches!(it.status, Status::Failed(_)));
    let unreliable = results.sweep.iter().flat_map(|it| &it.unreliable_tests);
    let mut failing = failed
        .map(Test::full_name)
        .chain(unreliable.map(|it| it.name.clone()));
    if let Some(test) = failing.next() {
        return Err(Error::CannotRun(format!("{test} fails in it")));
    }
    results.keep_sources(&root, &plan.sources);
    results.count_unswept();
    Ok(Some(results))
}

/// The contents of a copy of the tree, with the change taken back.
fn undone(head: &Run, changes: &Changes) -> Result<Contents, Error> {
    let config = head.options.scope.config.as_deref();
    let config = mutants_toml::Config::load(&head.workspace.root, config)?;
    let mut contents = config.contents(head.workspace, &head.plan.config.copy, head.out)?;
    let is_needed = |file: &Path| files::is_rust(file) || file.ends_with("Cargo.toml");
    undo::undo(&mut contents, &changes.edits, is_needed)?;
    Ok(contents)
}
