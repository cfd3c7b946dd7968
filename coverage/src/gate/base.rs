//! The tree as it was before a change, and what the gate finds in it.

use std::collections::HashSet;
use std::path::Path;

use tempfile::TempDir;

use super::plan::Plan;
use super::stages::Run;
use super::{Results, Stages};
use crate::changes::Changes;
use crate::copy::{Contents, Entry, Mirror, Selection};
use crate::error::At;
use crate::mutants::{self, Progress};
use crate::workspace::Workspace;
use crate::{Error, report};

/// Measures the base's lines if `lines` is set, and tries its mutants that have these `names`.
/// `None` if the base has none of the code that `head` judges.
pub(super) fn judge(
    head: &Run,
    changes: &Changes,
    lines: bool,
    names: HashSet<String>,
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
    let home = report::work_dir(apart.as_ref().map_or(head.out, TempDir::path))?.join("base");
    std::fs::create_dir_all(&home).at(&home)?;

    let tree = home.join("tree");
    let mut contents = undone(head, changes)?;
    contents.relocate(&tree, Path::new(""));
    let root = contents.root_in(&tree);
    Mirror::new(tree.clone(), contents).update(&|_| false)?;
    let mut workspace = Workspace::load(&root)?;
    // A variable may name one target directory for both, where Cargo would confuse their builds.
    workspace.target_directory = root.join("target");

    let mut options = head.options.clone();
    options.stages = match (lines, names.is_empty()) {
        (true, true) => Stages::Coverage,
        (true, false) => Stages::All,
        (false, _) => Stages::Mutants,
    };
    let scope = &mut options.scope;
    (scope.shard, scope.verify, scope.names) = (None, 0, Some(names));
    scope.examine_re.clear();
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
    // What such a test would have caught looks like an old survivor.
    let mut unreliable = results.sweep.iter().flat_map(|it| &it.unreliable_tests);
    if results.tests_fail() || unreliable.next().is_some() {
        return Err(Error::CannotRun("some of its tests fail".into()));
    }
    results.keep_sources(&root, &plan.sources);
    results.count_unswept();
    Ok(Some(results))
}

/// The contents of a copy of the tree, with the change taken back.
fn undone(head: &Run, changes: &Changes) -> Result<Contents, Error> {
    let config = head.options.scope.config.as_deref();
    let config = mutants::Config::load(&head.workspace.root, config)?;
    let selection = Selection {
        wanted: &head.plan.config.copy,
        gitignore: config.gitignore,
        version_control: config.copy_vcs,
        out: head.out,
    };
    let mut contents = selection.contents(head.workspace)?;
    let top = contents.top.clone();
    for edit in &changes.edits {
        if let Some(Ok(place)) = edit.path.as_ref().map(|path| path.strip_prefix(&top)) {
            contents.remove(place);
        }
    }
    for old in changes.edits.iter().filter_map(|edit| edit.old.as_ref()) {
        let lost = || {
            let path = old.path.strip_prefix(&top).unwrap_or(&old.path);
            Error::CannotRun(format!("{} cannot be restored", path.display()))
        };
        let place = old.path.strip_prefix(&top).map_err(|_| lost())?;
        contents.insert(place, Entry::Bytes(old.bytes().ok_or_else(lost)?, old.mode));
    }
    Ok(contents)
}
