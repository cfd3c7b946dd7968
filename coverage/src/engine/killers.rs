//! The test that last killed each mutant, which runs first the next time.
//!
//! This is a cache beside the copy. It only orders tests, so a wrong entry costs time and nothing
//! else. Mutants are known by their file, function and change, which outlast edits that move lines.

use std::collections::BTreeMap;
use std::fs;

use serde::{Deserialize, Serialize};

use super::copy::tree::TreeCopy;
use super::verdicts::Judgement;
use crate::Error;
use crate::model::Mutant;

const FILE: &str = "killers.json";
/// How many entries of one change are kept beyond those of the latest run. They belong to mutants
/// that a filter left out, or to places that an edit has moved.
const OLDER: usize = 16;

/// By file, then by function and change.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Killers(BTreeMap<String, BTreeMap<String, Vec<Kill>>>);

#[derive(Serialize, Deserialize)]
struct Kill {
    /// Tells apart the mutants that make the same change in one function.
    place: Place,
    test: String,
}

/// The line, counted from the start of the function, and the column.
type Place = (usize, usize);

fn place(mutant: &Mutant) -> Place {
    let first = mutant.function.as_ref().map_or(0, |it| it.span.start.line);
    let start = mutant.span.start;
    (start.line.saturating_sub(first), start.column)
}

fn key(mutant: &Mutant) -> String {
    let function = mutant.function.as_ref().map_or("", |it| &it.function_name);
    format!("{function}: {}", mutant.change())
}

impl Killers {
    pub fn read(copy: &TreeCopy) -> Self {
        let last = fs::read(copy.home.join(FILE)).unwrap_or_default();
        serde_json::from_slice(&last).unwrap_or_default()
    }

    /// The test that killed this mutant, or else the nearest one that makes the same change.
    pub fn of(&self, mutant: &Mutant) -> Option<&str> {
        let (line, column) = place(mutant);
        let distance = |it: &&Kill| (it.place.0.abs_diff(line), it.place.1.abs_diff(column));
        let kills = self.0.get(&mutant.file)?.get(&key(mutant))?;
        Some(&kills.iter().min_by_key(distance)?.test)
    }

    /// Adds the kills among `judged`, and stores them all.
    pub fn update(
        mut self,
        copy: &TreeCopy,
        list: &[Mutant],
        judged: &BTreeMap<usize, Judgement>,
    ) -> Result<(), Error> {
        let kills = judged.iter();
        self.learn(kills.filter_map(|(&index, it)| Some((&list[index], it.killed_by.as_deref()?))));
        self.0.retain(|file, _| copy.root.join(file).exists());
        copy.write(FILE, &serde_json::json!(self).to_string())?;
        Ok(())
    }

    fn learn<'a>(&mut self, kills: impl Iterator<Item = (&'a Mutant, &'a str)>) {
        let mut latest = BTreeMap::<_, Vec<_>>::new();
        for (mutant, test) in kills {
            let (place, test) = (place(mutant), test.into());
            let entry = latest.entry((&mutant.file, key(mutant)));
            entry.or_default().push(Kill { place, test });
        }
        for ((file, key), mut kills) in latest {
            let of_file = self.0.entry(file.clone()).or_default();
            let mut older = of_file.remove(&key).unwrap_or_default();
            older.retain(|old| kills.iter().all(|new| new.place != old.place));
            kills.extend(older.into_iter().take(OLDER));
            of_file.insert(key, kills);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A mutant on `line` of the function `name`, which starts on the line `first`.
    fn mutant(name: &str, first: usize, line: usize) -> Mutant {
        let span = |line| {
            let start = json!({"line": line, "column": 5});
            json!({"start": start, "end": start})
        };
        let function = json!({"function_name": name, "return_type": "", "span": span(first)});
        let mutant = json!({
            "name": format!("a.rs:{line}:5: replace + with -"), "package": "p", "file": "a.rs",
            "function": function, "span": span(line), "replacement": "-", "genre": "BinaryOperator",
        });
        serde_json::from_value(mutant).unwrap()
    }

    #[test]
    fn like_mutants_keep_their_own_killers_through_edits_and_filtered_runs() {
        let (mut killers, upper, lower) =
            (Killers::default(), mutant("f", 1, 2), mutant("f", 1, 9));
        killers.learn([(&upper, "old"), (&lower, "of lower")].into_iter());
        killers.learn([(&upper, "of upper")].into_iter());
        let moved = [("f", 52), ("f", 53), ("f", 60), ("g", 52)];
        let found = moved.map(|(name, line)| killers.of(&mutant(name, 51, line)));
        let expected = [Some("of upper"), Some("of upper"), Some("of lower"), None];
        assert_eq!(found, expected);
    }

    #[test]
    fn places_that_edits_have_left_behind_do_not_pile_up() {
        let mut killers = Killers::default();
        for line in 1..100 {
            killers.learn([(&mutant("f", 1, line), "t")].into_iter());
        }
        assert_eq!(killers.0["a.rs"]["f: replace + with -"].len(), OLDER + 1);
    }
}
