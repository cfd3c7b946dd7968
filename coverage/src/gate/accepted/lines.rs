//! Pairs uncovered lines with entries.
//!
//! An entry marks its words where they stand in the source, and a line is excused if all its words
//! are marked. So a formatter may break an accepted line, or join several.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Comparison;
use crate::gate::results::Results;
use crate::gate::skips;
use crate::gate::spelling::{Code, Spellings, squeezed};
use crate::model::{Entry, EntryKind, FileLines};

impl Comparison {
    pub(super) fn add_lines(
        &mut self,
        results: &Results,
        spellings: &Spellings,
        entries: Vec<&Entry>,
    ) {
        let mut by_file = BTreeMap::<_, Vec<_>>::new();
        for entry in entries {
            by_file.entry(&entry.file).or_default().push(entry);
        }
        let at_fault = results.lines_below_floors();
        for path in at_fault.keys() {
            by_file.entry(path).or_default();
        }
        for (path, entries) in by_file {
            let whole = results.before_narrowing.iter().find(|it| it.path == *path);
            let (code, none) = (spellings.file(path), BTreeSet::new());
            let mut file = File {
                results,
                path,
                code: &code,
                lines: whole.or(results.file(path)),
                at_fault: at_fault.get(path).unwrap_or(&none),
                marked: BTreeSet::new(),
            };
            file.compare(entries, self);
        }
    }
}

struct File<'a> {
    results: &'a Results,
    path: &'a str,
    code: &'a Code,
    lines: Option<&'a FileLines>,
    /// The uncovered lines that a missed floor shows.
    at_fault: &'a BTreeSet<usize>,
    marked: BTreeSet<usize>,
}

impl File<'_> {
    fn compare(&mut self, mut entries: Vec<&Entry>, comparison: &mut Comparison) {
        // A short entry could take a part of a longer one's words.
        entries.sort_by_cached_key(|it| Reverse(squeezed(&it.code).len()));
        let (mut wordless, mut unmatched) = (Vec::new(), Vec::new());
        for entry in entries {
            if squeezed(&entry.code).is_empty() {
                wordless.push(entry);
            } else if self.mark(entry) && !self.at_fault.is_empty() {
                comparison.next.push(entry.clone());
            } else {
                unmatched.push(entry);
            }
        }

        let mut uncovered = Vec::from_iter(self.lines.iter().flat_map(|it| it.uncovered()));
        uncovered.sort_by_key(|line| self.at_fault.contains(line));
        let mut added = BTreeSet::new();
        for line in uncovered.into_iter().filter(|_| !self.at_fault.is_empty()) {
            let (words, function) = (self.code.words_on(line), self.function(line));
            // A line that only closes a block goes with the word before it.
            let words = words.start.min(words.end.saturating_sub(1))..words.end;
            let is_wordless = self.code.words_on(line).is_empty();
            let is_own = |it: &&Entry| is_wordless && squeezed(&it.function) == squeezed(function);
            if words.is_empty() || !words.clone().all(|it| self.marked.contains(&it)) {
                let Some(at) = wordless.iter().position(is_own) else {
                    let goes_with_last = is_wordless && added.contains(&words.end);
                    if self.at_fault.contains(&line) && !goes_with_last {
                        let mut entry = Entry::new(EntryKind::FloorMissed, self.path, function);
                        let last = if is_wordless {
                            line
                        } else {
                            self.continued_to(line)
                        };
                        entry.code = self.code.text_of(line..=last);
                        added.extend((!is_wordless).then(|| self.code.words_on(last).end));
                        comparison.next.push(entry);
                    }
                    continue;
                };
                comparison.next.push(wordless.remove(at).clone());
            }
            let excused = comparison.excused.lines.entry(self.path.into());
            excused.or_default().insert(line);
        }
        for entry in unmatched.into_iter().chain(wordless) {
            comparison.unmatched(entry, self.could_have_shown(entry));
        }
    }

    /// The last of the lines without counts that go on with the statement on `line`, as a macro's
    /// arguments do. They belong to its entry, since a formatter may join them to it.
    fn continued_to(&self, line: usize) -> usize {
        let goes_on = |&next: &usize| {
            self.count(next).is_none()
                && !self.code.words_on(next).is_empty()
                && !self
                    .code
                    .text_of(next - 1..=next - 1)
                    .ends_with([';', '{', '}'])
        };
        (line + 1..).take_while(goes_on).last().unwrap_or(line)
    }

    /// Marks the words of `entry` in one place where they are uncovered, if there is one.
    fn mark(&mut self, entry: &Entry) -> bool {
        let mut places = self.places(entry);
        places.retain(|it| self.marked.range(it.clone()).next().is_none());
        places.retain(|it| self.lines_of(it).any(|line| self.count(line) == Some(0)));
        let rank = |it: &Range<usize>| {
            let [first, last] = [it.start, it.end - 1].map(|word| self.code.line_of(word));
            let whole_lines = self.code.words_on(first).start..self.code.words_on(last).end;
            // Under a change, old code takes its entry before a new copy of it can.
            (*it != whole_lines, self.at_fault.contains(&first))
        };
        let place = places.into_iter().min_by_key(rank);
        place.map(|it| self.marked.extend(it)).is_some()
    }

    /// Where the entry's function has its words.
    fn places(&self, entry: &Entry) -> Vec<Range<usize>> {
        let (mut places, name) = (
            self.code.occurrences(&entry.code),
            squeezed(&entry.function),
        );
        places.retain(|it| (self.lines_of(it)).any(|line| squeezed(self.function(line)) == name));
        places
    }

    fn could_have_shown(&self, entry: &Entry) -> bool {
        let results = self.results;
        let is_waived = (self.lines).is_some_and(|it| results.waived_floors.contains(&it.unit));
        // This build may lack the code.
        let is_measured = |line| {
            self.count(line).is_some() || skips::covers_line(&results.skips, self.path, line)
        };
        let is_unbuilt = |it: &Range<usize>| !self.lines_of(it).any(is_measured);
        results.measured_all_of(self.path)
            && !is_waived
            && !self.places(entry).iter().any(is_unbuilt)
    }

    fn lines_of(&self, words: &Range<usize>) -> impl Iterator<Item = usize> + use<> {
        self.code.line_of(words.start)..=self.code.line_of(words.end - 1)
    }

    fn count(&self, line: usize) -> Option<u64> {
        self.lines?.hits.get(&line).copied()
    }

    fn function(&self, line: usize) -> &str {
        let index = self.results.function_at(self.path, line);
        index.map_or("", |it| &self.results.functions[it].name)
    }
}
