//! `--iterate`: the survivors that runs remember, and the mutants that stand for them now.
//!
//! They are kept apart from the reports, which a run removes even if its build is broken.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::results::Results;
use super::spelling::{Spellings, key, squeezed};
use crate::model::{Entry, Mutant, Verdict};
use crate::{Error, files};

const FILE: &str = ".ginproof.survivors";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Memory {
    version: u32,
    survivors: Vec<Entry>,
}

/// The survivors that the runs with this `out` have left.
pub(crate) fn recall(out: &Path) -> Result<Vec<Entry>, Error> {
    let refuse = |why: &str| {
        Error::BadInput(format!(
            "--iterate needs the survivors of an earlier run, but {why} in {}: run once without it",
            out.display()
        ))
    };
    let text = files::read_text(&out.join(FILE)).map_err(|_| refuse("no run has left any"))?;
    let memory = serde_json::from_str::<Memory>(&text).ok();
    let memory = memory.filter(|it| it.version == VERSION);
    Ok((memory.ok_or_else(|| refuse("their list can't be read"))?).survivors)
}

/// Keeps the run's survivors, and the earlier ones that it did not try, so that a replay of one
/// loses none of the others. The caller holds the lock of `results.out`.
pub(crate) fn remember(results: &Results) -> Result<(), Error> {
    // The shards of an iterating run must all start from the same list.
    let is_shared = results.shard.is_some() && results.iterated.is_some();
    let Some(run) = results.mutation.as_ref().filter(|_| !is_shared) else {
        return Ok(());
    };
    let earlier = recall(&results.out).unwrap_or_default();
    let is_whole = results.tried_all_it_lists()
        && results.change_flags.is_empty()
        && !(results.filtered || results.extent.filters_operators);
    let mut survivors = if run.untried > 0 || !run.unreliable_tests.is_empty() {
        earlier
    } else if is_whole {
        Vec::new()
    } else {
        not_tried(results, &earlier).into_iter().cloned().collect()
    };
    let spellings = Spellings::of(results);
    let own = run
        .with(Verdict::Missed)
        .filter(|it| !results.is_accepted(it));
    survivors.extend(own.map(|it| spellings.entry(&it.mutant)));
    survivors.sort();
    survivors.dedup();
    let memory = serde_json::json!(Memory {
        version: VERSION,
        survivors
    });
    files::write_atomic(&results.out.join(FILE), &memory.to_string())
}

/// Those of the `earlier` survivors that no mutant of the run stands for.
pub(super) fn not_tried<'a>(results: &Results, earlier: &'a [Entry]) -> Vec<&'a Entry> {
    let (spellings, index) = (Spellings::of(results), Earlier::new(earlier));
    let old = results.mutation.iter().flat_map(|it| &it.old_survivors);
    let judged = results.outcomes().iter().chain(old);
    let judged = judged.filter(|it| it.verdict != Verdict::NotBuilt);
    let mut tried = Vec::new();
    for outcome in judged {
        let mut found = index.like(&outcome.mutant, &spellings);
        // Only an iterating run is sure to try all twins.
        if results.iterated.is_none() && !found.is_empty() {
            let place = spellings.entry(&outcome.mutant).place;
            found.retain(|it| it.place == place);
        }
        tried.extend(found);
    }
    tried.sort();
    let is_left = |entry: &&Entry| tried.binary_search(entry).is_err();
    earlier.iter().filter(is_left).collect()
}

/// Earlier survivors, by file and change.
pub(super) struct Earlier<'a>(BTreeMap<(String, String), Vec<&'a Entry>>);

impl<'a> Earlier<'a> {
    pub fn new(survivors: &'a [Entry]) -> Self {
        let mut index = BTreeMap::<_, Vec<_>>::new();
        for entry in survivors {
            let change = (entry.file.clone(), squeezed(&entry.change));
            index.entry(change).or_default().push(entry);
        }
        Self(index)
    }

    /// The survivors that `mutant` may be. One whose code was edited may be any mutant that makes
    /// the same change in its function.
    pub fn like(&self, mutant: &Mutant, spellings: &Spellings) -> Vec<&'a Entry> {
        let Some(alike) = (self.0).get(&(mutant.file.clone(), squeezed(mutant.change()))) else {
            return Vec::new();
        };
        let (own, present) = (key(&spellings.entry(mutant)), spellings.lookalikes(mutant));
        let is_edited = |entry: &Entry| present.iter().all(|it| it.1 != squeezed(&entry.code));
        let found = alike.iter().filter(|it| key(it) == own || is_edited(it));
        found.copied().collect()
    }
}
