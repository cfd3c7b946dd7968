//! Which symptoms of which runs have one cause, and so make one finding.

use std::collections::HashMap;
use std::hash::Hash;

use ginproof_fakes::FaultMode;
use ginproof_fakes::FindingKind::Leak;
use ginproof_hip::source::Sources;

use super::symptom::{Identity, Kind, Symptom};
use super::trial::Trial;

/// A symptom in one run.
pub struct Occurrence {
    /// The index of the run's [`Trial`].
    pub trial: usize,
    pub symptom: Symptom,
}

/// Occurrences of one kind that share one of these have one cause.
#[derive(PartialEq, Eq, Hash)]
enum Link<'a> {
    Symptom(Identity<'a>),
    FailedSite(u64),
    /// A program that leaks with no call failed leaves its clean-up to the exit.
    NoFailedCall,
    /// The program answered the failure by ending itself, as a `CHECK` macro does.
    EndedItself,
    /// A function of a file answered it by returning, and no HIP call followed.
    GaveUpIn(&'a str, String),
}

/// The groups, and the occurrences in each, are in the order of the runs. But runs that may not
/// replay come last: with threads, timing decides which calls a lasting fault reaches.
pub fn group<'a>(
    occurrences: &'a [Occurrence],
    trials: &'a [Trial],
    sources: &mut Sources,
) -> Vec<Vec<&'a Occurrence>> {
    let links = occurrences.iter().map(|Occurrence { trial, symptom }| {
        let class = (symptom.kind, symptom.can_be_excused());
        let links = links(symptom, &trials[*trial], sources).into_iter();
        links.map(|link| (class, link)).collect()
    });
    let groups = connected(links).into_iter();
    let depends_on_timing = |trial: &Trial| {
        let mode = trial.failure.as_ref().map(|it| it.target.fault.mode);
        trial.has_threads && mode.is_some_and(|it| it != FaultMode::Once)
    };
    let members = |mut group: Vec<usize>| {
        group.sort_by_key(|&it| depends_on_timing(&trials[occurrences[it].trial]));
        group.into_iter().map(|it| &occurrences[it]).collect()
    };
    groups.map(members).collect()
}

fn links<'a>(symptom: &'a Symptom, trial: &'a Trial, sources: &mut Sources) -> Vec<Link<'a>> {
    let mut links = Vec::from_iter(symptom.identity().map(Link::Symptom));
    let Some(failure) = &trial.failure else {
        links.extend((symptom.kind == Kind::Rig(Leak)).then_some(Link::NoFailedCall));
        return links;
    };
    let site = &failure.call.site;
    links.push(Link::FailedSite(site.id));
    // A crash or a race is a mistake of its own, however the program ends.
    let has_ended_itself = match symptom.kind {
        _ if trial.went_on => return links,
        Kind::Abort | Kind::Unchecked => true,
        Kind::Rig(Leak) | Kind::Hang => trial.called_exit,
        _ => return links,
    };
    links.extend(has_ended_itself.then_some(Link::EndedItself));
    let function = sources
        .places(&site.stack)
        .next()
        .and_then(|it| it.function);
    let place = site.stack.first().zip(function);
    links.extend(place.map(|(frame, function)| Link::GaveUpIn(&frame.file, function)));
    links
}

/// The indices of the items that shared keys join, directly or through other items.
fn connected<K: Eq + Hash>(keys_of_each: impl Iterator<Item = Vec<K>>) -> Vec<Vec<usize>> {
    fn root(parents: &mut [usize], mut item: usize) -> usize {
        while parents[item] != item {
            parents[item] = parents[parents[item]];
            item = parents[item];
        }
        item
    }

    let (mut parents, mut first_with) = (Vec::new(), HashMap::new());
    for (item, keys) in keys_of_each.enumerate() {
        parents.push(item);
        for key in keys {
            let other = *first_with.entry(key).or_insert(item);
            let (a, b) = (root(&mut parents, item), root(&mut parents, other));
            parents[a.max(b)] = a.min(b);
        }
    }
    let mut groups = vec![Vec::new(); parents.len()];
    (0..parents.len()).for_each(|item| groups[root(&mut parents, item)].push(item));
    groups.retain(|group| !group.is_empty());
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_item_joins_two_groups_and_the_order_is_kept() {
        let keys = ["a", "", "b", "c", "bd", "da", "c"].map(|it| it.chars().collect());
        let expected = [vec![0, 2, 4, 5], vec![1], vec![3, 6]];
        assert_eq!(connected(keys.into_iter()), expected);
    }
}
