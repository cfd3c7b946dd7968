//! The commands: a run of the gate, the list of its mutants, and the merge of a sharded run.

use std::path::{Path, PathBuf};

use ginproof_harness::Finding;
use tempfile::TempDir;

use crate::error::At;
use crate::gate::{self, Results, accepted, iterate};
use crate::model::{Entry, Layout, Options, Stages};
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
    if options.accept && options.mutation.shard.is_some() {
        let why = "a shard sees only a part of the findings: give --accept to `merge`";
        return Err(Error::BadInput(why.into()));
    }
    let earlier = earlier_survivors(&options)?;
    let default = out_in_build_dir(layout, &options.dir);
    let launched = options.mutation.shard.filter(|_| options.launched);
    options.out = match launched {
        Some(shard) => shard_dirs::own_dir(shared, &default, shard)?,
        None => shared.clone(),
    };
    let folder = Folder::claim(&options.out, &default, note)?;
    let project = backend.open(options)?;
    let mut results = gate::run::stages(&*project, earlier.as_deref(), progress)?;
    finish(
        &mut results,
        &folder,
        project.options(),
        &project.layout().root,
    )?;
    drop(folder);
    if let Some(shard) = launched.filter(|_| results.findings().iter().any(Finding::fails)) {
        shard_dirs::wait_for_the_others(shared, shard, &note)?;
    }
    Ok(results)
}

/// The names of the mutants that [`run`] would try. It leaves the reports alone, and builds only
/// what it takes to find the units.
pub fn list(mut options: Options) -> Result<Vec<String>, Error> {
    let earlier = earlier_survivors(&options)?;
    // The list is made in a copy, which must not be the one that a run may be using.
    let home = TempDir::new().at(std::env::temp_dir())?;
    (options.out, options.stages) = (home.path().into(), Stages::Mutants);
    let project = backend::for_dir(&options.dir).open(options)?;
    let mutants = gate::list::mutants(&*project, earlier.as_deref())?;
    Ok(mutants.into_iter().map(|it| it.name).collect())
}

/// Joins the shards in `dirs`, or directly below them, and writes the reports to `options.out`. If
/// the shards judged the project at `options.dir`, that must still be their source.
pub fn merge(dirs: &[PathBuf], options: &Options) -> Result<Results, Error> {
    let (out, checkout) = (&options.out, &options.dir);
    let inputs = gate::merge::inputs(dirs, out)?;
    let layout = backend::for_dir(checkout).locate(checkout).ok();
    let folder = Folder::claim(out, &out_in_build_dir(layout, checkout), drop)?;
    let (mut results, root) = gate::merge::merge(inputs, options)?;
    finish(&mut results, &folder, options, &root)?;
    Ok(results)
}

fn earlier_survivors(options: &Options) -> Result<Option<Vec<Entry>>, Error> {
    let recall = || iterate::recall(&options.out);
    options.mutation.iterate.then(recall).transpose()
}

fn finish(
    results: &mut Results,
    folder: &Folder,
    options: &Options,
    root: &Path,
) -> Result<(), Error> {
    if options.accept {
        accepted::accept(results, root)?;
    }
    folder.publish(results)?;
    iterate::remember(results)
}
