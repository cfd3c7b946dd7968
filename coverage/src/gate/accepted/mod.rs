//! Accepted findings: which of a run's findings the file excuses, and what `--accept` writes.

mod branches;
pub mod file;
mod lines;
mod survivors;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ginproof_harness::accepted::{FILE, resolved};
use serde::{Deserialize, Serialize};

use super::functions::State;
use super::results::Results;
use super::run;
use super::spelling::{Spellings, squeezed};
use crate::Error;
use crate::model::{Entry, EntryKind, Options, Outcome};

/// The file as a run read it, so that a merge needs no checkout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Accepted {
    /// The file that `--accepted` named: from the root, if it is inside the project.
    pub named: Option<PathBuf>,
    pub entries: Vec<Entry>,
    /// The files that entries name, and that the project no longer has.
    pub deleted_files: BTreeSet<String>,
    pub excused: Excused,
    /// The entries that this run could have shown, and did not.
    pub stale: Vec<Entry>,
    /// What `--accept` did, for a note.
    pub written: Option<String>,
}

/// What some entries excuse.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Excused {
    /// By their index in the list of mutants.
    pub survivors: BTreeSet<usize>,
    /// By their index among the functions.
    pub functions: BTreeSet<usize>,
    pub lines: BTreeMap<String, BTreeSet<usize>>,
    /// By file, the lines all of whose untaken branches are excused.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub branches: BTreeMap<String, BTreeSet<usize>>,
}

impl Excused {
    pub fn has_line(&self, file: &str, line: usize) -> bool {
        self.lines.get(file).is_some_and(|it| it.contains(&line))
    }
}

impl Accepted {
    /// Reads the file that the `options` name, or else the one in the project's `root`.
    pub fn read(options: &Options, root: &Path) -> Result<Self, Error> {
        let named = options.accepted.as_deref().map(resolved);
        let named = named.map(|it| it.strip_prefix(root).unwrap_or(&it).into());
        // A mistyped name must not look like a file that accepts nothing.
        Self::read_named(named, root, options.accepted.is_some() && !options.accept)
    }

    pub fn read_named(named: Option<PathBuf>, root: &Path, is_needed: bool) -> Result<Self, Error> {
        let mut accepted = Self {
            named,
            ..Self::default()
        };
        accepted.entries = file::read(&accepted.path(root), is_needed)?;
        let files = accepted.entries.iter().map(|it| it.file.clone());
        accepted.deleted_files = files.filter(|it| !root.join(it).exists()).collect();
        Ok(accepted)
    }

    pub fn name(&self) -> &Path {
        self.named.as_deref().unwrap_or(FILE.as_ref())
    }

    pub fn path(&self, root: &Path) -> PathBuf {
        root.join(self.name())
    }
}

/// Some entries, set against a run.
#[derive(Default)]
struct Comparison {
    excused: Excused,
    stale: Vec<Entry>,
    /// The entries that accept all that the run found, and all that it could not have shown.
    next: Vec<Entry>,
}

impl Comparison {
    /// Without entries there is nothing to excuse, and no source has to be read.
    fn of(results: &Results, entries: &[Entry]) -> Self {
        match entries {
            [] => Self::default(),
            _ => Self::in_full(results, entries),
        }
    }

    fn in_full(results: &Results, entries: &[Entry]) -> Self {
        let (mut comparison, spellings) = (Self::default(), Spellings::of(results));
        let of_kind = |kind| Vec::from_iter(entries.iter().filter(|it| it.id == kind));
        comparison.add_functions(results, of_kind(EntryKind::FunctionNotRun));
        comparison.add_lines(results, &spellings, of_kind(EntryKind::FloorMissed));
        comparison.add_branches(results, &spellings, of_kind(EntryKind::BranchFloorMissed));
        comparison.add_survivors(results, &spellings, of_kind(EntryKind::MutantSurvived));
        comparison
    }

    fn add_functions(&mut self, results: &Results, mut entries: Vec<&Entry>) {
        let mut unrun = Vec::from_iter(results.functions.iter().enumerate());
        unrun.retain(|(_, it)| it.state == State::NotRun);
        // Old code takes its entry first, so that the entry can't excuse a new namesake.
        unrun.sort_by_key(|(_, it)| !it.is_old);
        let names = |entry: &Entry, file: &str, name: &str| {
            entry.file == file && squeezed(&entry.function) == squeezed(name)
        };
        // Namesakes lie under different `cfg`s, and the entry of one must not excuse another.
        let place = |index: usize| {
            let (all, own) = (&results.functions, &results.functions[index]);
            let twins = Vec::from_iter(
                (0..all.len()).filter(|&it| all[it].file == own.file && all[it].name == own.name),
            );
            let number = twins.partition_point(|&it| it <= index);
            match twins.len() {
                1 => String::new(),
                count => format!("{number} of {count}"),
            }
        };
        for (index, function) in unrun {
            let (file, name) = (&function.file, &function.name);
            if let Some(at) = entries
                .iter()
                .position(|it| names(it, file, name) && it.place == place(index))
            {
                self.excused.functions.insert(index);
                self.next.push(entries.remove(at).clone());
            } else if !function.is_old {
                self.next.push(Entry {
                    place: place(index),
                    ..Entry::new(EntryKind::FunctionNotRun, file, name)
                });
            }
        }
        for entry in entries {
            let mut own = (results.functions.iter()).filter(|it| names(entry, &it.file, &it.name));
            let is_unknown = own.any(|it| matches!(it.state, State::Unknown | State::Uncounted));
            self.unmatched(entry, results.measured_all_of(&entry.file) && !is_unknown);
        }
    }

    fn unmatched(&mut self, entry: &Entry, could_have_shown: bool) {
        match could_have_shown {
            true => self.stale.push(entry.clone()),
            false => self.next.push(entry.clone()),
        }
    }
}

pub(super) fn excused(results: &Results, entries: &[Entry]) -> Excused {
    Comparison::of(results, entries).excused
}

/// Works out what the run's entries excuse.
pub(super) fn apply(results: &mut Results) {
    let comparison = Comparison::of(results, &results.accepted.entries);
    (results.accepted.excused, results.accepted.stale) = (comparison.excused, comparison.stale);
}

/// `--accept`. It leaves the file alone if the run can't be trusted to have found the truth.
pub(crate) fn accept(results: &mut Results, root: &Path) -> Result<(), Error> {
    // The user may have edited the file while we ran.
    let path = results.accepted.path(root);
    let before = file::read(&path, false)?;
    let mut after = results.clone();
    super::build_mismatch::count_as_survivors(&mut after);
    after.accepted.entries = Comparison::in_full(&after, &before).next;
    // A new entry for a line may take the place of an old one for a part of it.
    after.accepted.entries = Comparison::of(&after, &after.accepted.entries).next;
    after.accepted.entries.sort();
    run::conclude(&mut after)?;

    let name = results.accepted.name().display().to_string();
    let run = after.mutation.as_ref();
    let obstacle = if after.tests_fail() || run.is_some_and(|it| !it.unreliable_tests.is_empty()) {
        Some("a test fails or flakes")
    } else if run.is_some_and(|it| !it.differences.is_empty()) {
        Some("the engines differ")
    } else {
        after.no_verdict.as_ref().map(|_| "the run has no verdict")
    };
    if let Some(why) = obstacle {
        results.accepted.written = Some(format!("{name} is not written, because {why}"));
        return Ok(());
    }
    let entries = &after.accepted.entries;
    let (added, dropped) = (
        missing(entries, &before).len(),
        missing(&before, entries).len(),
    );
    if added + dropped > 0 || !path.exists() {
        file::write(&path, entries)?;
    }
    after.accepted.written = Some(format!("{name}: {added} added, {dropped} dropped"));
    *results = after;
    Ok(())
}

/// Those of `entries` that `others` lacks, or has fewer of.
pub(super) fn missing<'a>(entries: &'a [Entry], others: &[Entry]) -> Vec<&'a Entry> {
    let mut left = BTreeMap::new();
    for entry in others {
        *left.entry(entry).or_insert(0) += 1;
    }
    let is_missing = |entry: &&Entry| match left.get_mut(*entry) {
        Some(count @ 1..) => {
            *count -= 1;
            false
        }
        _ => true,
    };
    entries.iter().filter(is_missing).collect()
}

impl Results {
    pub(crate) fn is_accepted(&self, survivor: &Outcome) -> bool {
        self.accepted.excused.survivors.contains(&survivor.index)
    }

    /// Whether the run is about all of `file`, or would be if that were still there.
    fn spans(&self, file: &str) -> bool {
        let is_deleted = !self.filtered && self.accepted.deleted_files.contains(file);
        self.change_flags.is_empty() && (self.extent.files.contains(file) || is_deleted)
    }

    fn measured_all_of(&self, file: &str) -> bool {
        self.spans(file) && self.measured.is_some() && !self.tests_fail()
    }
}
