//! Pairs survivors with entries. An entry excuses one survivor, never two.

use std::collections::{BTreeMap, BTreeSet};

use super::Comparison;
use crate::gate::results::Results;
use crate::gate::spelling::{Spellings, key, squeezed};
use crate::model::{Entry, Outcome, Verdict};

impl Comparison {
    pub(super) fn add_survivors(
        &mut self,
        results: &Results,
        spellings: &Spellings,
        entries: Vec<&Entry>,
    ) {
        let mut unused = BTreeMap::<_, Vec<_>>::new();
        for entry in entries {
            unused.entry(key(entry)).or_default().push(entry);
        }
        let old = results.mutation.iter().flat_map(|it| &it.old_survivors);
        let old = old.map(|it| (it, true));
        let all = old.chain(results.outcomes().iter().map(|it| (it, false)));
        let survivors = all.filter(|(it, _)| it.verdict == Verdict::Missed);
        let survivors = survivors.map(|(it, is_old)| (it, is_old, spellings.entry(&it.mutant)));
        let mut survivors = Vec::from_iter(survivors);

        // Where a twin may not have been tried, the entry may be that twin's, so only the place
        // can tell. A shard leaves the counting to the merge.
        let can_count = results.change_flags.is_empty()
            && (results.shard.is_some() || results.tried_all_it_lists());
        // Nor has a twin been tried that this build lacks, or that a comment skips.
        let unbuilt = results
            .outcomes()
            .iter()
            .filter(|it| it.verdict == Verdict::NotBuilt);
        let unbuilt = BTreeSet::from_iter(unbuilt.map(|it| key(&spellings.entry(&it.mutant))));
        let has_skips = |own: &Entry| results.skips.iter().any(|it| it.file == own.file);
        for is_first_pass in [true, false] {
            survivors.retain(|(outcome, _, own)| {
                let by_place =
                    is_first_pass || !can_count || unbuilt.contains(&key(own)) || has_skips(own);
                let twins = unused.entry(key(own)).or_default();
                let Some(at) = (twins.iter()).position(|it| !by_place || it.place == own.place)
                else {
                    return true;
                };
                self.excused.survivors.insert(outcome.index);
                self.next.push(Entry {
                    place: own.place.clone(),
                    ..twins.remove(at).clone()
                });
                false
            });
        }
        let new = survivors.into_iter().filter(|(_, is_old, _)| !is_old);
        self.next.extend(new.map(|it| it.2));

        let mut by_change = BTreeMap::<_, Vec<_>>::new();
        for outcome in results.outcomes() {
            let change = (&outcome.mutant.file, squeezed(outcome.mutant.change()));
            by_change.entry(change).or_default().push(outcome);
        }
        for entry in unused.into_values().flatten() {
            let alike = by_change.get(&(&entry.file, squeezed(&entry.change)));
            let alike = alike.map_or(&[][..], |it| it);
            self.unmatched(entry, could_have_shown(results, spellings, entry, alike));
        }
    }
}

/// `alike` are the outcomes of the mutants with the entry's file and change.
fn could_have_shown(
    results: &Results,
    spellings: &Spellings,
    entry: &Entry,
    alike: &[&Outcome],
) -> bool {
    let is_trusted = (results.mutation.as_ref()).is_some_and(|it| it.unreliable_tests.is_empty());
    let twins = (alike.iter()).map(|it| (it.verdict, spellings.entry(&it.mutant)));
    let twins = Vec::from_iter(twins.filter(|(_, own)| key(own) == key(entry)));
    if !is_trusted || twins.iter().any(|it| it.0 == Verdict::NotBuilt) {
        return false;
    }
    let is_caught =
        |(verdict, own): &(Verdict, Entry)| verdict.is_kill() && own.place == entry.place;
    // Other operators can have a mutant only in code that is still there.
    let is_gone = || {
        results.accepted.deleted_files.contains(&entry.file)
            || results.sources.contains_key(&entry.file)
                && !spellings.file(&entry.file).may_hold(entry)
    };
    twins.iter().any(is_caught)
        || results.spans(&entry.file)
            && results.tried_all_it_lists()
            && (!results.extent.filters_operators || !twins.is_empty() || is_gone())
}
