//! Accepted findings: which of a sweep's findings the file excuses, and what `--accept` writes.

mod entry;

use std::path::{Path, PathBuf};

use ginproof_harness::Error;
use ginproof_harness::accepted::{self, Command};
use ginproof_hip::source::Sources;
use serde::{Deserialize, Serialize};

use self::entry::{Counts, Entry, counts};
use super::causes::Occurrence;
use super::options::{Depth, Options};
use super::symptom::Kind;
use super::trial::Trial;

/// The findings of one command. They excuse those of any, since programs share code.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Table {
    command: String,
    /// Where it runs, from the file's folder.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    folder: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    hip: String,
    /// The flag that chose which calls to fail.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    calls: String,
    findings: Vec<Entry>,
}

impl Table {
    fn key(&self) -> (&str, &str, &str) {
        (&self.folder, &self.command, &self.hip)
    }
}

/// The file, as it was before the first run.
pub struct Accepted<'a> {
    options: &'a Options,
    path: PathBuf,
    /// The path as the report gives it.
    name: String,
    tables: Vec<Table>,
    /// This command's table, with no findings.
    blank: Table,
}

/// A sweep, set against the file.
#[derive(Default)]
pub struct Comparison {
    /// What the file doesn't excuse.
    pub new: Vec<Occurrence>,
    pub accepted: Vec<Occurrence>,
    /// This command's entries that the sweep could have shown, and did not.
    pub stale: Vec<Entry>,
    /// What `--accept` did.
    pub written: Option<String>,
}

impl<'a> Accepted<'a> {
    pub fn read(options: &'a Options) -> Result<Self, Error> {
        let here = accepted::resolved(Path::new("."));
        let path = (options.accepted.clone()).unwrap_or_else(|| accepted::default_path(&here));
        // A mistyped name must not look like a file that accepts nothing.
        let is_needed = options.accepted.is_some() && !options.accept;
        let real = accepted::resolved(&path);
        let folder = real.parent().and_then(|it| here.strip_prefix(it).ok());
        let words = std::iter::once(&options.program).chain(&options.arguments);
        let command = shell_words::join(words.map(|it| it.to_string_lossy()));
        // The file has each value on one line.
        let one_line = |text: &str| text.replace('\n', " ");
        let blank = Table {
            command: one_line(&command),
            folder: one_line(&folder.unwrap_or(Path::new("")).to_string_lossy()),
            hip: one_line(options.settings.as_deref().unwrap_or_default()),
            calls: match options.depth {
                Depth::Ends => String::new(),
                Depth::First(count) => format!("--per-site {count}"),
                Depth::EveryCall => "--every-call".to_owned(),
            },
            findings: Vec::new(),
        };
        Ok(Self {
            options,
            name: path
                .strip_prefix(&here)
                .unwrap_or(&path)
                .display()
                .to_string(),
            tables: accepted::read(&path, Command::Torture, is_needed)?,
            path,
            blank,
        })
    }

    /// Also writes the file, under `--accept`. The sweep `is_whole` if it failed every call that
    /// it would by its depth.
    pub fn compare(
        &self,
        occurrences: Vec<Occurrence>,
        trials: &[Trial],
        is_whole: bool,
        sources: &mut Sources,
    ) -> Result<Comparison, Error> {
        let mut comparison = Comparison::default();
        if self.options.accept {
            let (_, found) = entry::of(&occurrences, trials, sources);
            comparison.written = Some(self.write(&found, is_whole)?);
            comparison.accepted = occurrences;
            return Ok(comparison);
        }
        // Without entries there is nothing to excuse, and no debug information has to be read.
        if self.tables.is_empty() {
            comparison.new = occurrences;
            return Ok(comparison);
        }
        let (entries, found) = entry::of(&occurrences, trials, sources);
        let allowed = most(&self.tables);
        for (entry, mut occurrence) in entries.iter().zip(occurrences) {
            let (count, allowed) = (found[entry], allowed.get(entry).copied().unwrap_or(0));
            if count <= allowed {
                comparison.accepted.push(occurrence);
                continue;
            }
            // Nothing says which of them is the new one, so all are shown.
            occurrence.symptom.quoted.extend((allowed > 0).then(|| {
                format!(
                    "  there are {count} like this, and {} accepts {allowed}",
                    self.name
                )
            }));
            comparison.new.push(occurrence);
        }
        let own = self.own(&self.tables);
        let next = self.next_table(&own, &found, is_whole);
        comparison.stale = missing(&most(own), &counts(&next.findings));
        Ok(comparison)
    }

    /// There may be several after a merge of two branches.
    fn own<'t>(&self, tables: &'t [Table]) -> Vec<&'t Table> {
        Vec::from_iter(tables.iter().filter(|it| it.key() == self.blank.key()))
    }

    /// All that the sweep found, and all of the `old` entries that it could not have shown.
    fn next_table(&self, old: &[&Table], found: &Counts, is_whole: bool) -> Table {
        let (mut table, mut entries) = (self.blank.clone(), found.clone());
        for old in old {
            let is_as_deep =
                self.options.depth == Depth::EveryCall || old.calls == self.blank.calls;
            if !(is_whole && is_as_deep) {
                table.calls.clone_from(&old.calls);
            }
            let mut kept = counts(&old.findings);
            kept.retain(|entry, _| {
                let is_sought = self.options.fails_ignored || entry.id != Kind::IgnoredError.id();
                !(is_whole && is_as_deep && is_sought)
            });
            raise(&mut entries, kept);
        }
        table.findings = missing(&entries, &Counts::new());
        table
    }

    /// Reads the file again, since the user or another command may have changed it meanwhile.
    fn write(&self, found: &Counts, is_whole: bool) -> Result<String, Error> {
        let (mut added, mut dropped) = (0, 0);
        accepted::update(&self.path, Command::Torture, |tables: &mut Vec<Table>| {
            let old = self.own(tables);
            let table = self.next_table(&old, found, is_whole);
            let is_as_deep = old.iter().all(|it| it.calls == table.calls);
            let (before, after) = (most(old), counts(&table.findings));
            (added, dropped) = (
                missing(&after, &before).len(),
                missing(&before, &after).len(),
            );
            tables.retain(|it| it.key() != table.key());
            tables.extend(Some(table).filter(|it| !it.findings.is_empty()));
            tables.sort_by(|a, b| a.key().cmp(&b.key()));
            added + dropped > 0 || !is_as_deep
        })?;
        Ok(format!("{}: {added} added, {dropped} dropped", self.name))
    }
}

/// The highest count of each entry. A sum would let two commands that share a leak excuse a
/// second one in either.
fn most<'a>(tables: impl IntoIterator<Item = &'a Table>) -> Counts {
    let mut most = Counts::new();
    (tables.into_iter()).for_each(|table| raise(&mut most, counts(&table.findings)));
    most
}

fn raise(counts: &mut Counts, others: Counts) {
    for (entry, other) in others {
        let count = counts.entry(entry).or_default();
        *count = other.max(*count);
    }
}

/// Those of `entries` that `others` lacks, or has fewer of.
fn missing(entries: &Counts, others: &Counts) -> Vec<Entry> {
    let surplus = |(entry, count): (&Entry, &usize)| {
        vec![entry.clone(); count.saturating_sub(others.get(entry).copied().unwrap_or(0))]
    };
    entries.iter().flat_map(surplus).collect()
}
