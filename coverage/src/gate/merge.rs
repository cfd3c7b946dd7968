//! Joins the shards of one run.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::Results;
use super::shards::tree_digest;
use crate::Error;
use crate::backend::cargo::workspace::Workspace;
use crate::model::{MutationRun, Shard};
use crate::report::Folder;

/// How many missing shards an error lists.
const NAMED_SHARDS: usize = 10;

/// Joins the shards in `dirs`, or directly below them, and writes the reports to `out`.
///
/// Every shard of the run must be there exactly once, from the same source and settings. If they
/// judged the workspace at `checkout`, that must still be their source.
pub fn merge(dirs: &[PathBuf], out: &Path, checkout: &Path) -> Result<Results, Error> {
    let found: Vec<_> = dirs.iter().map(|dir| (dir, result_files(dir))).collect();
    let replaced = fs::canonicalize(out.join(Results::FILE)).ok();
    let mut inputs = found.iter().flat_map(|(_, files)| files);
    if replaced.is_some() && inputs.any(|file| fs::canonicalize(file).ok() == replaced) {
        return Err(Error::BadInput(format!(
            "{} holds results that the merge would replace: name another directory with --out",
            out.display()
        )));
    }
    let default = super::out_in_target(Workspace::load(checkout).ok().as_ref(), checkout);
    let folder = Folder::claim(out, &default, drop)?;

    let mut shards = Vec::new();
    for (dir, files) in found {
        if files.is_empty() {
            return Err(Error::BadInput(format!(
                "{} holds no {}: its shard did not finish, or was never run",
                dir.display(),
                Results::FILE
            )));
        }
        for file in files {
            shards.push((Results::read(&file)?, file));
        }
    }
    let mut results = join(shards).map_err(Error::BadInput)?;
    refuse_stale(&results, checkout)?;
    results.publish(&folder)?;
    Ok(results)
}

/// A launch in which no rank started leaves the shards of the last one, and they agree.
fn refuse_stale(results: &Results, checkout: &Path) -> Result<(), Error> {
    let is_theirs = |workspace: &Workspace| {
        let mut units = results.units.iter();
        units.any(|unit| workspace.packages.iter().any(|it| it.name == *unit))
    };
    let workspace = match Workspace::load(checkout) {
        // A mistyped path or a broken manifest must not turn the check off.
        Err(error @ Error::BadInput(_))
            if !checkout.is_dir() || checkout.join("Cargo.toml").exists() =>
        {
            return Err(error);
        }
        loaded => loaded.ok(),
    };
    match workspace.filter(is_theirs) {
        Some(workspace) if tree_digest(&workspace) != results.tree_digest => {
            Err(Error::BadInput(format!(
                "stale shards: they did not run on the source that is now in {}. Run them again, \
                 or merge them outside the workspace",
                workspace.root.display()
            )))
        }
        _ => Ok(()),
    }
}

/// The results in `dir` and directly below it, without those that an earlier merge left in it.
fn result_files(dir: &Path) -> Vec<PathBuf> {
    let below = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut files: Vec<_> = below
        .map(|entry| entry.path().join(Results::FILE))
        .filter(|file| file.is_file())
        .collect();
    let own = dir.join(Results::FILE);
    // A run without shards has no digest, and may be newer than the shards below it.
    let is_merged = |it: Results| it.shard.is_none() && !it.tree_digest.is_empty();
    if own.is_file() && (files.is_empty() || !Results::read(&own).is_ok_and(is_merged)) {
        files.push(own);
    }
    files.sort();
    files
}

fn join(shards: Vec<(Results, PathBuf)>) -> Result<Results, String> {
    let mut shards = in_order(shards)?.into_iter();
    let mut all = shards.next().ok_or("there is no shard to merge")?;
    for shard in shards {
        all.sources.extend(shard.sources);
        all.unjudged_base = all.unjudged_base.or(shard.unjudged_base);
        // A shard has no sweep only where tests fail, and then the others' kills mean nothing.
        all.sweep = match (all.sweep, shard.sweep) {
            (Some(ours), Some(theirs)) => Some(join_sweeps(ours, theirs)?),
            _ => None,
        };
    }
    if let Some(sweep) = &mut all.sweep {
        sweep.shard = None;
        sweep.outcomes.sort_by_key(|outcome| outcome.index);
        let judged = sweep.outcomes.iter().chain(&sweep.old_survivors);
        let mut places: Vec<_> = judged.map(|outcome| outcome.index).collect();
        places.sort_unstable();
        if !places.iter().copied().eq(0..sweep.listed) {
            let (found, listed) = (places.len(), sweep.listed);
            return Err(format!(
                "the shards hold {found} verdicts, not one for each of {listed} mutants"
            ));
        }
    }
    all.shard = None;
    Ok(all)
}

/// Shards 0 to N-1 of one run, or why these are not.
fn in_order(shards: Vec<(Results, PathBuf)>) -> Result<Vec<Results>, String> {
    let mut by_index: BTreeMap<usize, (Results, String)> = BTreeMap::new();
    let mut count = 0;
    for (results, file) in shards {
        let file = file.display().to_string();
        let shard = results.shard.filter(|shard| shard.index < shard.count);
        let shard =
            shard.ok_or_else(|| format!("{file} is not a shard: it was run without --shard"))?;
        if let Some((other, other_file)) = by_index.values().next() {
            let why = match () {
                _ if shard.count != count => Some(format!(
                    "one is among {} shards, one among {count}",
                    shard.count
                )),
                _ if results.tree_digest != other.tree_digest => {
                    Some("their source differs".into())
                }
                _ if results.settings_digest != other.settings_digest => {
                    Some("their command or filters differ".into())
                }
                _ => None,
            };
            if let Some(why) = why {
                return Err(format!("mismatched shards {file} and {other_file}: {why}"));
            }
        }
        count = shard.count;
        if let Some((_, first)) = by_index.insert(shard.index, (results, file.clone())) {
            return Err(format!("repeated shard {shard}: in {first} and in {file}"));
        }
    }
    let missing = (0..count)
        .filter(|index| !by_index.contains_key(index))
        .take(NAMED_SHARDS);
    let missing: Vec<_> = missing
        .map(|index| Shard { index, count }.to_string())
        .collect();
    if !missing.is_empty() {
        return Err(format!(
            "missing shard {}: found {} of {count}",
            missing.join(", "),
            by_index.len()
        ));
    }
    Ok(by_index.into_values().map(|(results, _)| results).collect())
}

fn join_sweeps(mut all: MutationRun, other: MutationRun) -> Result<MutationRun, String> {
    if (&all.fingerprint, all.listed) != (&other.fingerprint, other.listed) {
        return Err(
            "mismatched shards: their lists of mutants or their sweep settings differ".into(),
        );
    }
    // A shard without mutants runs no test, so it knows nothing of idle ones.
    if all.outcomes.is_empty() {
        all.idle_tests = other.idle_tests;
    } else if !other.outcomes.is_empty() {
        all.idle_tests
            .retain(|test| other.idle_tests.contains(test));
    }
    all.outcomes.extend(other.outcomes);
    all.unmatched_exclusions.extend(other.unmatched_exclusions);
    all.unmatched_exclusions.sort();
    all.unmatched_exclusions.dedup();
    all.unreliable_tests.extend(other.unreliable_tests);
    all.unreliable_tests.sort();
    all.unreliable_tests.dedup_by(|a, b| a.name == b.name);
    all.old_survivors.extend(other.old_survivors);
    all.changed_verdicts.extend(other.changed_verdicts);
    for (ours, theirs) in [
        (&mut all.crowded_tests, other.crowded_tests),
        (&mut all.left_out, other.left_out),
    ] {
        ours.extend(theirs);
        ours.sort();
        ours.dedup();
    }
    all.differences.extend(other.differences);
    all.verified = all.verified.saturating_add(other.verified);
    all.started = all.started.min(other.started);
    all.seconds = all.seconds.max(other.seconds);
    Ok(all)
}
