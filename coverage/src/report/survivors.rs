//! Survivors as findings: which mutant each is about, and a short form for when there are many.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ginproof_harness::Finding;

use crate::gate::{Results, Rule};
use crate::model::{Mutant, Outcome, Verdict};
use crate::words::count;

/// Up to this many findings of a rule are each shown in full.
pub(super) const FEW: usize = 10;

/// Each of `findings`, with its mutant if it is a survivor's.
pub(super) fn paired<'a>(
    results: &'a Results,
    findings: &'a [Finding],
) -> Vec<(&'a Finding, Option<&'a Outcome>)> {
    // Not every survivor is a finding, so each is looked up by the finding that it would have.
    let key = |it: Finding| (it.id, it.location, it.message, it.replay);
    let mut missed = HashMap::<_, Vec<_>>::new();
    let outcomes = results.outcomes().iter().rev();
    for outcome in outcomes.filter(|it| it.verdict == Verdict::Missed) {
        let alike = missed.entry(key(results.survivor(outcome))).or_default();
        alike.push(outcome);
    }
    let mut outcome = |it: &Finding| missed.get_mut(&key(it.clone()))?.pop();
    findings.iter().map(|it| (it, outcome(it))).collect()
}

/// Findings for people to read, with the survivors of each file joined into one.
pub(super) struct Condensed {
    pub findings: Vec<Finding>,
    /// The command that shows one survivor in full.
    pub example: String,
}

impl Condensed {
    /// `None` if the survivors are few.
    pub fn of(results: &Results, findings: &[Finding]) -> Option<Self> {
        let pairs = paired(results, findings).into_iter();
        let (survivors, others): (Vec<_>, Vec<_>) = pairs.partition(|it| it.1.is_some());
        if survivors.len() <= FEW {
            return None;
        }
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for outcome in survivors.iter().filter_map(|it| it.1) {
            files.entry(&outcome.mutant.file).or_default().push(outcome);
        }
        // Under a floor on the mutants, they are all warnings.
        let severity = survivors[0].0.severity;
        let files = (files.iter()).map(|(path, it)| Finding {
            severity,
            ..of_file(results, path, it)
        });
        Some(Self {
            findings: others.iter().map(|it| it.0.clone()).chain(files).collect(),
            example: survivors[0].0.replay.clone(),
        })
    }
}

fn of_file(results: &Results, path: &str, survivors: &[&Outcome]) -> Finding {
    // Two functions can have one name, under different `#[cfg]`s or in different functions.
    let mut functions = BTreeMap::<_, Vec<_>>::new();
    for &outcome in survivors {
        let function = outcome.mutant.function.as_ref();
        let function = function.map(|it| (it.span.start, &*it.function_name));
        functions.entry(function).or_default().push(outcome);
    }
    let lines = (functions.into_iter()).flat_map(|(it, outcomes)| {
        of_function(it.map_or("(outside functions)", |it| it.1), outcomes)
    });
    let unbuilt = survivors.iter().filter(|it| it.only_in_lines_build);
    let causes = BTreeSet::from_iter(unbuilt.map(|it| it.detail.as_deref().unwrap_or_default()));
    // Only a run that also measures the lines finds those again.
    let command = if causes.is_empty() { "mutants" } else { "gate" };
    let replay = results.replay(command, &results.mutation_flags);
    let replay = replay.flag("-F", format!("^{}:", regex::escape(path)));
    let message = format!("{} not caught", count(survivors.len(), "mutant"));
    Finding::new(Rule::MUTANT_SURVIVED, message, replay)
        .in_file(path, None)
        .with_detail(lines)
        .with_detail(causes)
}

fn of_function(name: &str, mut survivors: Vec<&Outcome>) -> Vec<String> {
    survivors.sort_by_key(|it| it.mutant.span.start);
    let (unreached, reached): (Vec<_>, Vec<_>) =
        survivors.into_iter().partition(|it| is_unreached(it));
    let mut lines = vec![name.to_owned()];
    lines.extend(reached.iter().map(|it| of_mutant(it)));
    if let (Some(first), Some(last)) = (unreached.first(), unreached.last()) {
        let place = match [first, last].map(|it| it.mutant.span.start.line) {
            [first, last] if first == last => format!("line {first}"),
            [first, last] => format!("lines {first}-{last}"),
        };
        let many = count(unreached.len(), "mutant");
        let line = format!("{many} never reached, in {place}");
        match reached.is_empty() {
            true => lines[0] += &format!(": {line}"),
            false => lines.push(format!("  {line}")),
        }
    }
    lines
}

/// A mutant's change, for a place where its function is plain to see.
pub(super) fn short_change(mutant: &Mutant) -> &str {
    let function = mutant.function.as_ref();
    let suffix = function.map(|it| format!(" in {}", it.function_name));
    let change = mutant.change();
    (suffix.and_then(|it| change.strip_suffix(&it))).unwrap_or(change)
}

fn of_mutant(outcome: &Outcome) -> String {
    let (start, change) = (outcome.mutant.span.start, short_change(&outcome.mutant));
    let remark = match &outcome.flaky_test {
        Some(test) => format!(" (flaky: {test} fails only sometimes)"),
        None if outcome.only_in_lines_build => " (not built; see below)".into(),
        None => String::new(),
    };
    let place = format!("{}:{}", start.line, start.column);
    format!("  {place:<7} {change}{remark}")
}

/// Whether it survived only because no test runs its code.
pub(super) fn is_unreached(outcome: &Outcome) -> bool {
    outcome.verdict == Verdict::Missed
        && outcome.reached_by.as_ref().is_some_and(Vec::is_empty)
        && outcome.flaky_test.is_none()
        && !outcome.only_in_lines_build
}
