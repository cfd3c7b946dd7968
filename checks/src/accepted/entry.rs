//! How the file of accepted findings names what a case showed, and how much of it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use ginproof_suites::releases::{SymptomKind, SymptomSubject};
use serde::{Deserialize, Serialize};

use crate::occurrence::{Occurrence, label};
use crate::plugin::FailedRound;

/// A number in this range is taken for an address, which differs from run to run.
const ADDRESSES: Range<u64> = 1 << 40..1 << 48;

/// One symptom of one case. It excuses that much of it, or less.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub case: String,
    /// The class of a symptom, or a plugin's rule.
    pub id: String,
    /// The call that a sweep failed. Its number would change with every edit of the library.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    failed: String,
    /// The seed of a random run. TOML has no unsigned numbers, so the largest are negative.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seed: Option<i64>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    what: String,
    /// How often it shows, over all the faults of a sweep.
    #[serde(default = "once", skip_serializing_if = "is_once")]
    times: usize,
    /// How many resources of each kind it is about, over all those times.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    resources: BTreeMap<String, usize>,
}

fn once() -> usize {
    1
}

fn is_once(times: &usize) -> bool {
    *times == 1
}

impl Entry {
    pub fn new(case: &str, id: &str, what: &str) -> Self {
        Self {
            case: case.to_owned(),
            id: id.to_owned(),
            failed: String::new(),
            seed: None,
            what: steady(what),
            times: 1,
            resources: BTreeMap::new(),
        }
    }

    /// A plugin's random run counts its failed rounds. Which rule a round breaks first is a race.
    pub fn of_round(case: &str, round: &FailedRound) -> Self {
        Self {
            seed: Some(round.seed.cast_signed()),
            ..Self::new(case, "R32", if round.crashed { "crash" } else { "" })
        }
    }

    /// What one run of `case` showed.
    pub fn of_run(case: &str, occurrence: &Occurrence) -> Self {
        let id = match occurrence.symptom.kind {
            SymptomKind::Rig(kind) => kind.id().to_owned(),
            other => label(other),
        };
        let named = |what: &str| Self::new(case, &id, what);
        let entry = match &occurrence.symptom.subject {
            SymptomSubject::Text(text) => Self {
                times: occurrence.findings,
                ..named(text)
            },
            SymptomSubject::Resources(counts) => Self {
                resources: counts.clone(),
                ..named("")
            },
            SymptomSubject::Process => named(""),
            SymptomSubject::Signal(signal) => named(&format!("signal {signal}")),
            SymptomSubject::Difference(at) => {
                named(&format!("line {}, {}: {}", at.line, at.field, at.actual))
            }
            SymptomSubject::Faults { .. } => unreachable!("only a sweep has totals"),
        };
        Self {
            failed: occurrence.failed_call.clone(),
            seed: occurrence.seed.map(u64::cast_signed),
            ..entry
        }
    }

    pub fn seed(&self) -> Option<u64> {
        self.seed.map(i64::cast_unsigned)
    }

    /// The entry without its amounts.
    fn name(&self) -> Self {
        Self {
            times: 0,
            resources: BTreeMap::new(),
            ..self.clone()
        }
    }

    fn combine(&mut self, other: &Self, how: fn(usize, usize) -> usize) {
        self.times = how(self.times, other.times);
        for (kind, count) in &other.resources {
            let own = self.resources.entry(kind.clone()).or_default();
            *own = how(*own, *count);
        }
    }
}

/// Entries, with one for each name.
#[derive(Clone, Debug, Default)]
pub struct Totals(BTreeMap<Entry, Entry>);

impl Totals {
    /// For what one run found.
    pub fn sum<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        Self::of(entries, usize::saturating_add)
    }

    /// For what a file holds. A sum would let a line that a merge has doubled excuse more.
    pub fn most<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        Self::of(entries, usize::max)
    }

    fn of<'a>(
        entries: impl IntoIterator<Item = &'a Entry>,
        how: fn(usize, usize) -> usize,
    ) -> Self {
        let mut totals = BTreeMap::new();
        for entry in entries {
            let total = totals.entry(entry.name()).or_insert_with(|| entry.name());
            total.combine(entry, how);
        }
        Self(totals)
    }

    /// The one that has the name of `entry`.
    pub fn get(&self, entry: &Entry) -> Option<&Entry> {
        self.0.get(&entry.name())
    }

    /// Whether this has as much of each amount as `entry`.
    pub fn covers(&self, entry: &Entry) -> bool {
        self.get(entry).is_some_and(|own| {
            let mut raised = own.clone();
            raised.combine(entry, usize::max);
            raised == *own
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.values()
    }
}

/// On one line, without addresses, and without the numbers of resources such as `heap#3`, which
/// change when a library makes one more.
fn steady(text: &str) -> String {
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    let is_gap = |c: char| !c.is_ascii_alphanumeric();
    let mut steady = String::new();
    for piece in text.split_inclusive(is_gap) {
        let (word, gap) = piece.split_at(piece.trim_end_matches(is_gap).len());
        let number = match word.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => word.parse(),
        };
        steady += match number {
            Ok(_) if steady.ends_with(['#', '?']) => "N",
            Ok(number) if ADDRESSES.contains(&number) => "ADDRESS",
            _ => word,
        };
        steady += gap;
    }
    steady
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = vec![self.id.clone()];
        parts.extend((!self.failed.is_empty()).then(|| format!("when {} fails", self.failed)));
        parts.extend(self.seed().map(|seed| format!("seed {seed}")));
        parts.extend((!self.what.is_empty()).then(|| self.what.clone()));
        parts.extend((self.times != 1).then(|| format!("{} times", self.times)));
        let resources = self.resources.iter();
        parts.extend(resources.map(|(kind, count)| format!("{count} {kind}")));
        f.write_str(&parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("9 B at mr#1+760\n overrun", "9 B at mr#N+760 overrun")]
    #[case("(0x7f12345678a0, 0x20) «addr?3»", "(ADDRESS, 0x20) «addr?N»")]
    #[case("got 139716164221088, not 4294967264", "got ADDRESS, not 4294967264")]
    fn a_name_keeps_values_but_no_address(#[case] text: &str, #[case] expected: &str) {
        assert_eq!(steady(text), expected);
    }

    fn leak(times: usize, resources: &[(&str, usize)]) -> Entry {
        let resources = resources.iter().map(|&(kind, count)| (kind.into(), count));
        Entry {
            times,
            resources: resources.collect(),
            ..Entry::new("case", "leak", "")
        }
    }

    #[rstest]
    #[case(leak(2, &[("heap", 4), ("fd", 1)]), true)]
    #[case(leak(1, &[("heap", 3)]), true)]
    #[case(leak(3, &[("heap", 3)]), false)]
    #[case(leak(1, &[("fd", 2)]), false)]
    #[case(leak(1, &[("dev", 1)]), false)]
    #[case(Entry::new("other", "leak", ""), false)]
    #[case(Entry::new("case", "crash", ""), false)]
    fn an_entry_covers_no_more_of_anything_even_if_it_is_doubled(
        #[case] found: Entry,
        #[case] is_covered: bool,
    ) {
        let accepted = leak(2, &[("heap", 4), ("fd", 1)]);
        let totals = Totals::most([&accepted, &accepted]);
        assert_eq!(totals.covers(&found), is_covered);
    }
}
