//! Which symptoms of a proxy's case the file of accepted findings excuses.

use ginproof_fakes::{FindingKind, KnownBug};
use ginproof_suites::releases::Symptom;

use crate::accepted::{Comparison, Entry, Totals};
use crate::occurrence::Occurrence;

/// How many of the entries that are not accepted one occurrence spells out.
const EXCESS_SHOWN: usize = 4;

/// All that the `occurrences` of `case` stand for.
pub fn entries(case: &str, occurrences: &[Occurrence]) -> Vec<Entry> {
    let runs = occurrences.iter().flat_map(Occurrence::runs);
    runs.map(|run| Entry::of_run(case, run)).collect()
}

/// Records that the subject lacks a known `bug` of its release.
pub fn fixed(case: &str, bug: &KnownBug<Symptom>) -> Entry {
    Entry::new(case, FindingKind::StaleKnownBug.id(), &bug.id)
}

/// `None` if the file excuses all of `occurrence`, given all that its case has `found`. Otherwise
/// the occurrence, with a run that is not excused as its example.
pub fn unexcused(
    comparison: &Comparison,
    case: &str,
    occurrence: &Occurrence,
    found: &Totals,
) -> Option<Occurrence> {
    let total = |run| found.get(&Entry::of_run(case, run));
    let runs = occurrence.runs().iter();
    let mut new = Vec::from_iter(runs.filter_map(|run| Some((total(run)?, run))));
    new.retain(|(total, _)| !comparison.excuses(total));
    let (_, example) = *new.first()?;
    let mut shown = occurrence.clone();
    if !comparison.knows_subject() {
        return Some(shown);
    }
    if !example.failed_call.is_empty() {
        (shown.evidence, shown.flags) = (example.evidence.clone(), example.flags.clone());
    }
    let totals = Totals::most(new.iter().map(|(total, _)| *total));
    let excess = totals.entries().take(EXCESS_SHOWN);
    (shown.evidence).extend(excess.flat_map(|it| comparison.excess(it)));
    Some(shown)
}
