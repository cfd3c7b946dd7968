//! The project as it was before a change, and what the gate finds in it.

use std::collections::HashSet;

use tempfile::TempDir;

use super::build_mismatch;
use super::plan::Plan;
use super::results::Results;
use crate::backend::Project;
use crate::engine::changes::Changes;
use crate::engine::out_dir;
use crate::error::At;
use crate::model::{Mutant, Stages, Test};
use crate::{Error, Progress};

/// Measures the base's lines if `lines` is set, and tries its mutants that have these `keys`.
/// `None` if the base has none of the code that `head` judges.
pub(super) fn judge(
    head: &dyn Project,
    changes: &Changes,
    lines: bool,
    keys: &HashSet<String>,
    progress: &dyn Fn(Progress),
) -> Result<Option<Results>, Error> {
    let progress = &|event| {
        if let Progress::Stage(stage) = event {
            progress(Progress::Stage(format!("the base: {stage}")));
        }
    };
    progress(Progress::Stage("undoing the change in a copy".into()));
    // A copy inside the project would inherit the changed settings.
    let mut paths = changes.edits.iter().flat_map(|edit| &edit.path);
    let apart = paths.any(|path| head.is_inherited(path)).then(TempDir::new);
    let apart = apart.transpose().at(std::env::temp_dir())?;
    let mut options = head.options().clone();
    let home = out_dir::work_dir(apart.as_ref().map_or(&options.out, TempDir::path))?.join("base");
    std::fs::create_dir_all(&home).at(&home)?;

    options.out = home.clone();
    options.stages = match (lines, keys.is_empty()) {
        (true, true) => Stages::Coverage,
        (true, false) => Stages::All,
        (false, _) => Stages::Mutants,
    };
    (options.mutation.shard, options.mutation.verify) = (None, 0);
    options.mutation.examine_re.clear();
    let Some(base) = head.open_base(changes, &home.join("tree"), options)? else {
        return Ok(None);
    };
    base.prepare(&|stage| progress(Progress::Stage(stage)))?;
    let plan = Plan::new(&*base)?;
    let mut results = plan.empty_results();
    plan.measure_lines(&mut results, progress)?;
    let wanted = |it: &Mutant| keys.contains(&it.key());
    plan.try_mutants(&mut results, &wanted, &|_| false, progress)?;
    // What a failing test would have caught looks like an old survivor, and it may fail only
    // because our copy is not exact.
    let failed = results.tests().iter().find(|it| it.has_failed());
    let unreliable = (results.mutation.iter()).find_map(|it| it.unreliable_tests.first());
    if let Some(test) = (failed.map(Test::full_name)).or(unreliable.map(|it| it.name.clone())) {
        return Err(Error::CannotRun(format!("{test} fails in it")));
    }
    results.keep_sources(&base.layout().root, &plan.sources);
    build_mismatch::count_as_survivors(&mut results);
    Ok(Some(results))
}
