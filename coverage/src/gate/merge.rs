//! Joins the shards of one run.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::accepted::Accepted;
use super::results::Results;
use super::shards::tree_digest;
use crate::model::{MutationRun, Options, Shard};
use crate::{Error, backend};

/// How many missing shards an error lists.
const NAMED_SHARDS: usize = 10;

/// Each directory that the user named, with the results in it.
type Inputs<'a> = Vec<(&'a PathBuf, Vec<PathBuf>)>;

/// Finds the results in `dirs`, or directly below them. None of them may be in `out`.
pub(crate) fn inputs<'a>(dirs: &'a [PathBuf], out: &Path) -> Result<Inputs<'a>, Error> {
    let found: Vec<_> = dirs.iter().map(|dir| (dir, result_files(dir))).collect();
    let replaced = fs::canonicalize(out.join(Results::FILE)).ok();
    let mut inputs = found.iter().flat_map(|(_, files)| files);
    if replaced.is_some() && inputs.any(|file| fs::canonicalize(file).ok() == replaced) {
        return Err(Error::BadInput(format!(
            "{} holds results that the merge would replace: name another directory with --out",
            out.display()
        )));
    }
    Ok(found)
}

/// Every shard of the run must be there exactly once, from the same source and settings. If they
/// judged the project at `options.dir`, that must still be their source.
///
/// Also gives the directory that the file of accepted findings is looked for in.
pub(crate) fn merge(found: Inputs, options: &Options) -> Result<(Results, PathBuf), Error> {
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
    let checkout = their_checkout(&results, &options.dir)?;
    let root = checkout.clone().unwrap_or(options.dir.clone());
    // The file may be newer than the shards. One outside the project may be on another machine.
    let is_here = checkout.is_some() && results.accepted.name().is_relative();
    let mut accepted = match &options.accepted {
        Some(_) => Accepted::read(options, &root)?,
        None if is_here => Accepted::read_named(results.accepted.named.clone(), &root, false)?,
        None => results.accepted.clone(),
    };
    if checkout.is_none() {
        accepted.deleted_files = results.accepted.deleted_files;
    }
    results.accepted = accepted;
    Ok((results, root))
}

/// The root of the project at `checkout`, if that is the one that the shards judged.
///
/// If no rank of a launch started, the last launch's shards are still there, and agree with each
/// other. So shards of an older source are refused.
fn their_checkout(results: &Results, checkout: &Path) -> Result<Option<PathBuf>, Error> {
    let backend = backend::for_language(results.language);
    let layout = match backend.locate(checkout) {
        Ok(layout) => layout,
        // A mistyped path or a broken manifest must not turn the check off.
        Err(error @ Error::BadInput(_)) if !checkout.is_dir() || backend.has_manifest(checkout) => {
            return Err(error);
        }
        Err(_) => return Ok(None),
    };
    let is_theirs = results.units.iter().any(|it| layout.members.contains(it));
    if is_theirs && tree_digest(&layout) != results.tree_digest {
        return Err(Error::BadInput(format!(
            "stale shards: they did not run on the source that is now in {}. Run them again, or \
             merge them outside the workspace",
            layout.root.display()
        )));
    }
    Ok(is_theirs.then_some(layout.root))
}

/// The results in `dir` and directly below it, without those that an earlier merge left in it.
fn result_files(dir: &Path) -> Vec<PathBuf> {
    let below = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut files = Vec::from_iter(below.map(|entry| entry.path().join(Results::FILE)));
    files.retain(|file| file.is_file());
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
        // A shard has no mutation run only where tests fail, and then the others' kills mean nothing.
        all.mutation = match (all.mutation, shard.mutation) {
            (Some(ours), Some(theirs)) => Some(join_runs(ours, theirs)?),
            _ => None,
        };
    }
    if let Some(run) = &mut all.mutation {
        run.shard = None;
        run.outcomes.sort_by_key(|outcome| outcome.index);
        let judged = run.outcomes.iter().chain(&run.old_survivors);
        let mut indices: Vec<_> = judged.map(|outcome| outcome.index).collect();
        indices.sort_unstable();
        let is_sound = indices.is_sorted_by(|a, b| a < b)
            && indices.last().is_none_or(|&last| last < run.listed)
            && indices.len().checked_add(run.untried) == Some(run.listed);
        if !is_sound {
            let (found, listed) = (indices.len(), run.listed);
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
            let mismatch =
                |why: &str| Err(format!("mismatched shards {file} and {other_file}: {why}"));
            if shard.count != count {
                let own = shard.count;
                return mismatch(&format!("one is among {own} shards, one among {count}"));
            } else if results.tree_digest != other.tree_digest {
                return mismatch("their source differs");
            } else if results.settings_digest != other.settings_digest {
                return mismatch("their command or filters differ");
            } else if results.accepted.entries != other.accepted.entries {
                return mismatch("their accepted findings differ");
            } else if results.iterated != other.iterated {
                return mismatch("they iterate on different survivors");
            }
        }
        count = shard.count;
        if let Some((_, first)) = by_index.insert(shard.index, (results, file.clone())) {
            return Err(format!("repeated shard {shard}: in {first} and in {file}"));
        }
    }
    let missing = (0..count).filter(|index| !by_index.contains_key(index));
    let missing = missing.map(|index| Shard { index, count }.to_string());
    let missing = Vec::from_iter(missing.take(NAMED_SHARDS)).join(", ");
    if !missing.is_empty() {
        let found = by_index.len();
        return Err(format!("missing shard {missing}: found {found} of {count}"));
    }
    Ok(by_index.into_values().map(|(results, _)| results).collect())
}

fn join_runs(mut all: MutationRun, other: MutationRun) -> Result<MutationRun, String> {
    if (&all.fingerprint, all.listed) != (&other.fingerprint, other.listed) {
        return Err(
            "mismatched shards: their lists of mutants or their settings for them differ".into(),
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
    all.untried = all.untried.saturating_add(other.untried);
    all.unreliable_tests.extend(other.unreliable_tests);
    all.unreliable_tests.sort();
    all.unreliable_tests.dedup_by(|a, b| a.name == b.name);
    all.old_survivors.extend(other.old_survivors);
    all.changed_verdicts.extend(other.changed_verdicts);
    for (ours, theirs) in [
        (&mut all.crowded_tests, other.crowded_tests),
        (&mut all.left_out, other.left_out),
        (&mut all.sanitizer_limits, other.sanitizer_limits),
        (&mut all.unmatched_exclusions, other.unmatched_exclusions),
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
