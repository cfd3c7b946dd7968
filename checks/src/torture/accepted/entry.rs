//! How the file of accepted findings names what a sweep found.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use ginproof_fakes::FaultMode;
use ginproof_fakes::FindingKind::Leak;
use ginproof_hip::source::{Place, Sources};
use ginproof_hip::stack::Frame;
use serde::{Deserialize, Serialize};

use crate::torture::causes::Occurrence;
use crate::torture::symptom::{Kind, Symptom};
use crate::torture::trial::Trial;

/// Descriptors have no site, so they are told apart by their count. Beyond this it is a loop.
const MOST_WITHOUT_A_SITE: usize = 8;

/// Stands for the failed call where that depends on the timing of threads.
const ANY_CALL: &str = "a call on any thread";

/// A failed call's site and a symptom's, named without the numbers of lines or calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub id: String,
    /// Empty for what goes wrong with no call failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    failed: String,
    /// Such as the call that made what leaked, or where the crash was.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    what: String,
    /// The earlier call of a race.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    earlier: String,
}

/// How many distinct pairs of sites have each name.
pub type Counts = BTreeMap<Entry, usize>;

/// The name of each occurrence, and their counts.
pub fn of(
    occurrences: &[Occurrence],
    trials: &[Trial],
    sources: &mut Sources,
) -> (Vec<Entry>, Counts) {
    let mut entries = Vec::new();
    let (mut pairs, mut in_run, mut by_symptom) = (HashSet::new(), HashMap::new(), HashMap::new());
    let mut in_order = Vec::from_iter(occurrences.iter().enumerate());
    in_order.sort_by_key(|(_, it)| depends_on_timing(it, trials));
    for (index, occurrence @ Occurrence { trial, symptom }) in in_order {
        let unplaced = Entry {
            id: symptom.kind.id().to_owned(),
            failed: ANY_CALL.to_owned(),
            what: what(symptom, sources),
            earlier: name("", &symptom.earlier_stack, sources),
        };
        let is_counted = symptom.stack.is_empty() && !symptom.source.is_empty();
        let identity = symptom.identity().filter(|_| !is_counted);
        let first = by_symptom.entry((unplaced.clone(), identity.clone()));
        if depends_on_timing(occurrence, trials) {
            // It is a pair of its own only if no steady run has shown the symptom.
            let entry = first.or_insert_with(|| {
                pairs.insert((unplaced.clone(), None, identity, 0));
                unplaced
            });
            entries.push((index, entry.clone()));
            continue;
        }
        let site = trials[*trial].failure.as_ref().map(|it| &it.call.site);
        let failed = site.map_or(String::new(), |it| name(&it.function, &it.stack, sources));
        let (entry, site) = (Entry { failed, ..unplaced }, site.map(|it| it.id));
        // A second leak from the site of one that needs no fault is another symptom.
        if site.is_some() {
            first.or_insert_with(|| entry.clone());
        }
        let seen = in_run.entry((trial, entry.clone())).or_insert(0);
        *seen += symptom.count;
        let places = if is_counted {
            MOST_WITHOUT_A_SITE.min(*seen)
        } else {
            1
        };
        pairs.extend((0..places).map(|place| (entry.clone(), site, identity.clone(), place)));
        entries.push((index, entry));
    }
    entries.sort();
    let entries = entries.into_iter().map(|(_, entry)| entry).collect();
    (entries, counts(pairs.iter().map(|it| &it.0)))
}

/// Whether the failed call may have nothing to do with the symptom. A lasting fault also strikes
/// other threads, wherever they happen to be, and so does a thread's `exit`.
fn depends_on_timing(Occurrence { trial, symptom }: &Occurrence, trials: &[Trial]) -> bool {
    let (baseline, trial) = (&trials[0], &trials[*trial]);
    let is_lasting = (trial.failure.iter()).any(|it| it.target.fault.mode != FaultMode::Once);
    let is_cut_short = trial.worker_called_exit && symptom.kind == Kind::Rig(Leak);
    baseline.has_threads && (is_lasting || is_cut_short)
}

pub fn counts<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Counts {
    let mut counts = Counts::new();
    for entry in entries {
        *counts.entry(entry.clone()).or_default() += 1;
    }
    counts
}

fn what(symptom: &Symptom, sources: &mut Sources) -> String {
    match symptom.kind {
        // Their text has a time limit, or only repeats the failed call.
        Kind::Hang | Kind::Unsteady | Kind::IgnoredError => String::new(),
        _ if symptom.stack.is_empty() && symptom.source.is_empty() => {
            without_numbers(&symptom.subject)
        }
        _ => name(&symptom.source, &symptom.stack, sources),
    }
}

/// As in `hipMalloc in create (staging.cpp), from main`.
fn name(source: &str, stack: &[Frame], sources: &mut Sources) -> String {
    let Some(frame) = stack.first() else {
        return source.to_owned();
    };
    let mut places = sources.places(stack);
    let (inner, caller) = (places.next(), places.next());
    let file = inner.as_ref().and_then(|it| it.line.as_ref());
    let file = file.map_or(&frame.file, |(file, _)| file);
    let file = file.rsplit('/').next().unwrap_or(file);
    let place = match (
        inner.as_ref().and_then(function),
        caller.as_ref().and_then(function),
    ) {
        (Some(inner), Some(caller)) => format!("{inner} ({file}), from {caller}"),
        (Some(inner), None) => format!("{inner} ({file})"),
        (None, _) => file.to_owned(),
    };
    format!("{source} in {place}").trim_start().to_owned()
}

/// Without its parameters, which a static function has only when it is not inlined, and without
/// the suffix of an optimized copy.
fn function(place: &Place) -> Option<String> {
    let name = place
        .function
        .as_ref()?
        .replace("(anonymous namespace)::", "");
    let name = name.split(['(', '.']).next()?;
    (name != "_start").then(|| name.to_owned())
}

/// A sanitizer's headline has lines, sizes and folders, and the text of an ending has a process.
fn without_numbers(text: &str) -> String {
    let words = text
        .split(' ')
        .map(|it| it.rsplit('/').next().unwrap_or(it));
    let mut text = Vec::from_iter(words).join(" ");
    while let Some(start) = text.find(|c: char| c.is_ascii_digit()) {
        let is_digit = |c: char| c.is_ascii_hexdigit() || c == 'x';
        let length = text[start..].find(|c| !is_digit(c));
        text.replace_range(start..length.map_or(text.len(), |it| start + it), "N");
    }
    text
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.failed.as_str() {
            "" => write!(f, "{}: with no call failed", self.id)?,
            call => write!(f, "{}: when {call} fails", self.id)?,
        }
        let mut places = [&self.earlier, &self.what].into_iter();
        places.try_for_each(|it| {
            if it.is_empty() {
                Ok(())
            } else {
                write!(f, ": {it}")
            }
        })
    }
}
