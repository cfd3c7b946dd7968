//! What is worth knowing of a run, and does not fail the gate.

use std::collections::BTreeMap;

use crate::gate::{Function, Results, State};
use crate::model::{DEVICE_CODE, MutationRun, Role, Status, Verdict};
use crate::words::count;

/// How many names a note lists. `results.json` has them all.
const NAMED: usize = 10;

/// Each note's title, with its items.
pub(super) fn notes(results: &Results) -> Vec<(&'static str, Vec<String>)> {
    let first_line = |why: &Option<String>| {
        Vec::from_iter(why.iter().flat_map(|it| it.lines().next().map(Into::into)))
    };
    let mut notes = vec![("No verdict", first_line(&results.no_verdict))];
    let title = "The base could not be judged, so findings count even if it has them too";
    notes.push((title, first_line(&results.unjudged_base)));
    for (role, files) in &results.roles {
        notes.push((title_of(*role), wrapped_few(files)));
    }
    let unparsed = Vec::from_iter(results.unparsed_lines());
    let unparsed = unparsed
        .chunk_by(|a, b| a.0 == b.0)
        .filter_map(|it| listed(it[0].0, it.iter().map(|it| it.1)));
    notes.push((
        "Lines that can't be parsed, and have no mutants",
        unparsed.collect(),
    ));
    let uncounted = results.measured.iter().filter(|it| it.uncounted_doctests);
    let why = "their lines can't be counted on this toolchain; that takes Rust 1.89";
    notes.push(("Doctests", uncounted.map(|_| why.into()).collect()));
    let not_run = results.tests().iter().filter_map(|it| match &it.status {
        Status::NotRun(why) => Some(format!("{} ({why})", it.full_name())),
        _ => None,
    });
    notes.push(("Tests not run", first_few(&Vec::from_iter(not_run))));
    if results.measures_lines() {
        let title = "Unit floors not applied, because a filter leaves out files";
        notes.push((title, first_few(&results.waived_floors)));
    }
    let (mut uncovered, mut not_built) = (Vec::new(), Vec::new());
    for file in results.files() {
        // A file below its floor has a finding, which shows the lines.
        uncovered
            .extend(listed(&file.path, file.uncovered()).filter(|_| file.missed_floor().is_none()));
        not_built.extend(listed(&file.path, file.not_built.iter().copied()));
    }
    notes.push(("Uncovered lines that no file's floor forbids", uncovered));
    let title = "Lines not built in this configuration, and not counted";
    notes.push((title, not_built));
    let uncounted = labels(results.functions_that_are(State::Uncounted));
    notes.push((
        "Functions with no line counts of their own",
        first_few(&uncounted),
    ));
    let unmutated = labels(results.unmutated_functions());
    notes.push(("Functions with no viable mutant", first_few(&unmutated)));
    notes.push(("Skipped by comments", first_few(&skips(results))));
    let stale = Vec::from_iter(results.accepted.stale.iter().map(ToString::to_string));
    let title = "Accepted findings that no longer show, which --accept drops";
    notes.push((title, first_few(&stale)));
    notes.push((
        "Accepted findings",
        Vec::from_iter(results.accepted.written.clone()),
    ));
    let lost = Vec::from_iter(results.not_retried().iter().map(ToString::to_string));
    let title = "Earlier survivors that are now filtered, skipped, not built or gone";
    notes.push((title, first_few(&lost)));
    if let Some(run) = &results.mutation {
        notes.push(("Mutants", mutant_counts(results, run)));
        let title = "Mutants caught only under AddressSanitizer";
        notes.push((title, first_few(&only_under_sanitizer(results))));
        notes.push(("AddressSanitizer", first_few(&run.sanitizer_limits)));
        let title = "Verdicts that changed since the last run, though no source file did";
        notes.push((title, first_few(&run.changed_verdicts)));
        let title = "Tests that failed beside others without any mutant, but never alone";
        notes.push((title, first_few(&run.crowded_tests)));
        // In a part of the mutants, most tests have nothing to kill.
        if results.tried_all_it_lists() && results.change_flags.is_empty() && !results.filtered {
            notes.push(("Tests that notice no mutant", first_few(&run.idle_tests)));
        }
    }
    notes.retain(|(_, items)| !items.is_empty());
    notes
}

fn title_of(role: Role) -> &'static str {
    match role {
        Role::Unit => "Files taken for units",
        Role::Test => "Files taken for tests",
        Role::Other => "Other files that are built, and not judged",
        Role::Generated => "Generated files with no original, which are not judged",
        Role::NotBuilt => "Files that are not built, and not judged",
    }
}

pub(super) fn only_under_sanitizer(results: &Results) -> Vec<String> {
    let caught = results
        .outcomes()
        .iter()
        .filter(|it| it.only_under_sanitizer);
    caught.map(|it| it.mutant.name.clone()).collect()
}

pub(super) fn labels<'a>(functions: impl IntoIterator<Item = &'a Function>) -> Vec<String> {
    functions.into_iter().map(Function::label).collect()
}

fn skips(results: &Results) -> Vec<String> {
    let used = results.skips.iter().filter(|it| it.skips_something());
    Vec::from_iter(used.map(|it| {
        let counts = [(it.mutants.len(), "mutant"), (it.lines.len(), "line")].into_iter();
        let counts = Vec::from_iter(counts.filter(|it| it.0 > 0).map(|it| count(it.0, it.1)));
        let (line, reason) = (it.comment.line, &it.comment.reason);
        format!("{}:{line}: {}: {reason}", it.file, counts.join(" and "))
    }))
}

fn mutant_counts(results: &Results, run: &MutationRun) -> Vec<String> {
    let (all, mut items) = (results.total().mutants.unwrap_or_default(), Vec::new());
    let mut add = |many, what: &str| items.extend((many > 0).then(|| format!("{many} {what}")));
    add(all.timeout, "stopped at a limit, which counts as caught");
    let mut uncounted = |many, what| add(many, &format!("{what}, and not counted"));
    uncounted(all.unviable, "unviable");
    uncounted(all.equivalent, "provably equivalent");
    let device = run
        .with(Verdict::NotBuilt)
        .filter(|it| it.detail.as_deref() == Some(DEVICE_CODE))
        .count();
    uncounted(all.not_built - device, "not built in this configuration");
    uncounted(device, "in device code");
    uncounted(run.old_survivors.len(), "surviving in the base too");
    add(run.verified, "judged again in builds of their own");
    let mut fallbacks = BTreeMap::new();
    for why in run.outcomes.iter().filter_map(|outcome| outcome.fallback) {
        *fallbacks.entry(why).or_insert(0) += 1;
    }
    for (why, many) in fallbacks {
        add(many, &format!("built one by one: {why}"));
    }
    items
}

/// `src/lib.rs: 3-5, 9`, from ascending `lines`.
fn listed(path: &str, lines: impl Iterator<Item = usize>) -> Option<String> {
    let show = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let ranges = Vec::from_iter(Vec::from_iter(lines).chunk_by(|a, b| a + 1 == *b).map(show));
    (!ranges.is_empty()).then(|| format!("{path}: {}", ranges.join(", ")))
}

/// The first few, as one item.
fn wrapped_few(names: &[String]) -> Vec<String> {
    Vec::from_iter((!names.is_empty()).then(|| first_few(names).join(", ")))
}

fn first_few(names: &[String]) -> Vec<String> {
    let (named, rest) = names.split_at(names.len().min(NAMED));
    let rest = (!rest.is_empty()).then(|| format!("and {}", count(rest.len(), "other")));
    named.iter().cloned().chain(rest).collect()
}

#[cfg(test)]
#[test]
fn neighbouring_lines_form_a_range() {
    let ranges = listed("", [2, 3, 4, 7, 9, 10].into_iter());
    assert_eq!(ranges.unwrap(), ": 2-4, 7, 9-10");
}
