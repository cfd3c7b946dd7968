//! The commands: a run of the gate, and the merge of a sharded run.

use std::path::{Path, PathBuf};

use crate::gate::{self, Results};
use crate::model::{Layout, Options};
use crate::report::{Folder, shard_dirs};
use crate::{Error, Progress, backend};

/// Where the reports of the project at `dir` go without `--out`: where its settings say, or else
/// into its build directory. `config` is the value of `--config`.
pub fn default_out(dir: &Path, config: Option<&Path>) -> PathBuf {
    let backend = backend::for_dir(dir);
    let layout = backend.locate(dir).ok();
    let configured = (layout.as_ref()).and_then(|it| backend.configured_out(&it.root, config));
    configured.unwrap_or_else(|| out_in_build_dir(layout, dir))
}

fn out_in_build_dir(layout: Option<Layout>, dir: &Path) -> PathBuf {
    // A broken manifest must not leave the last run's reports standing.
    let guess = || backend::for_dir(dir).guess_build_dir(dir);
    layout
        .map_or_else(guess, |it| it.build_dir)
        .join("ginproof")
}

/// Runs the stages and writes the reports. [`Results::report`] has the verdict.
///
/// The reports of an earlier run are removed first, so none outlives an error or a signal.
pub fn run(mut options: Options, progress: &dyn Fn(Progress)) -> Result<Results, Error> {
    let note = |line| progress(Progress::Stage(line));
    let shared = &std::path::absolute(&options.out)
        .map_err(|error| Error::BadInput(format!("--out: {error}")))?;
    let backend = backend::for_dir(&options.dir);
    let layout = match backend.locate(&options.dir) {
        Err(error) if !shared.exists() => return Err(error),
        layout => layout.ok(),
    };
    let default = out_in_build_dir(layout, &options.dir);
    let launched = options.mutation.shard.filter(|_| options.launched);
    options.out = match launched {
        Some(shard) => shard_dirs::own_dir(shared, &default, shard)?,
        None => shared.clone(),
    };
    let folder = Folder::claim(&options.out, &default, note)?;
    let mut results = gate::run::stages(&*backend.open(options)?, progress)?;
    folder.publish(&mut results)?;
    drop(folder);
    if let Some(shard) = launched.filter(|_| !results.findings().is_empty()) {
        shard_dirs::wait_for_the_others(shared, shard, &note)?;
    }
    Ok(results)
}

/// Joins the shards in `dirs`, or directly below them, and writes the reports to `out`. If the
/// shards judged the project at `checkout`, that must still be their source.
pub fn merge(dirs: &[PathBuf], out: &Path, checkout: &Path) -> Result<Results, Error> {
    let inputs = gate::merge::inputs(dirs, out)?;
    let layout = backend::for_dir(checkout).locate(checkout).ok();
    let folder = Folder::claim(out, &out_in_build_dir(layout, checkout), drop)?;
    let mut results = gate::merge::merge(inputs, checkout)?;
    folder.publish(&mut results)?;
    Ok(results)
}
