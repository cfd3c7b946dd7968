//! Compares the functions before a change with those after it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::Changes;
use crate::model::Position;

/// A function of the product.
pub(crate) struct Function {
    pub name: String,
    /// Its signature, with the items round it.
    pub head: String,
    pub body: String,
    /// Where each of its tokens starts.
    pub tokens: Vec<Position>,
    /// The identifiers in its body.
    pub mentions: Vec<String>,
}

impl Function {
    pub fn lines(&self) -> RangeInclusive<usize> {
        let line = |place: Option<&Position>| place.map_or(0, |it| it.line);
        line(self.tokens.first())..=line(self.tokens.last())
    }
}

/// A function, with the path of its file.
pub(crate) type Placed = (String, Function);

/// The identifiers that the `new` functions have less often than the `old`.
pub(crate) fn no_longer_named<'a>(
    old: &'a [Placed],
    new: &'a [Placed],
) -> impl Iterator<Item = &'a String> {
    let [old, new] = [old, new].map(|all| Vec::from_iter(all.iter().flat_map(|it| &it.1.mentions)));
    Vec::from_iter(missing(&old, &new).copied()).into_iter()
}

/// Tells the functions that are the same as before, wherever they are now, from the rest.
pub(crate) fn match_functions(changes: &mut Changes, mut old: Vec<Placed>, new: &[Placed]) {
    let heads = BTreeSet::from_iter(old.iter().map(|(path, it)| (path.clone(), it.head.clone())));
    let mut unmatched = Vec::from_iter(new);
    // Those that stayed in their file go first, so that a copy of one is not taken for it.
    for in_same_file in [true, false] {
        // One that is still there, though edited, has not moved.
        old.retain(|(from, it)| {
            in_same_file || !(unmatched.iter()).any(|new| (&new.0, &new.1.head) == (from, &it.head))
        });
        unmatched.retain(|(path, function)| {
            let found = old.iter().position(|(from, it)| {
                (from == path || !in_same_file)
                    && (&it.head, &it.body) == (&function.head, &function.body)
            });
            let Some((from, before)) = found.map(|at| old.remove(at)) else {
                return true;
            };
            let file = changes.files.entry(path.clone()).or_default();
            for (&now, then) in function.tokens.iter().zip(before.tokens) {
                (file.moved).insert(now, (from.clone(), then));
            }
            if function.lines().any(|line| file.added.contains(&line)) {
                file.retried.extend(function.lines());
            }
            false
        });
    }
    for (path, function) in unmatched {
        let file = changes.files.entry(path.clone()).or_default();
        file.edited.extend(function.lines());
        if !heads.contains(&(path.clone(), function.head.clone())) {
            file.retried.extend(function.lines());
        }
    }
    for file in changes.files.values_mut() {
        let same: BTreeSet<_> = file.moved.keys().map(|place| place.line).collect();
        let is_changed = |line: &usize| !same.contains(line) || file.edited.contains(line);
        file.added.retain(is_changed);
        file.beside_deletion.retain(is_changed);
    }
}

/// The elements that `from` has more often than `to`.
pub(crate) fn missing<'a, T: Ord>(from: &'a [T], to: &'a [T]) -> impl Iterator<Item = &'a T> {
    let mut surplus = BTreeMap::<_, isize>::new();
    for (list, step) in [(from, 1), (to, -1)] {
        list.iter()
            .for_each(|it| *surplus.entry(it).or_default() += step);
    }
    surplus.retain(|_, count| *count > 0);
    surplus.into_keys()
}
