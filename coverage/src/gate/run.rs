//! One run of the gate: the tests and their lines, then the mutants.

use ginproof_harness::Finding;

use super::accepted::{self, Accepted};
use super::plan::{NO_LINE, Plan};
use super::results::Results;
use super::{blame, build_mismatch, shards, skips};
use crate::backend::Project;
use crate::model::{Entry, Language, Stages, Status};
use crate::words::count;
use crate::{Error, Progress};

/// `earlier` are the survivors to iterate on.
pub(crate) fn stages(
    project: &dyn Project,
    earlier: Option<&[Entry]>,
    progress: &dyn Fn(Progress),
) -> Result<Results, Error> {
    let (options, layout) = (project.options(), project.layout());
    project.prepare(&|stage| progress(Progress::Stage(stage)))?;
    let plan = Plan::new(project)?;
    let accepted = Accepted::read(options, &layout.root)?;
    let changes = plan.read_change(&accepted)?;
    plan.require_sources()?;
    if options.stages != Stages::Coverage {
        project.check_mutation_setup()?;
    }
    let mut results = plan.empty_results();
    (results.accepted, results.iterated) = (accepted, earlier.map(Into::into));
    if results.shard.is_some() {
        results.settings_digest = shards::settings_digest(options, changes.as_ref());
        results.tree_digest = shards::tree_digest(&layout);
    }
    plan.measure_lines(&mut results, progress)?;
    require_tests(&results)?;
    // A failing test has decided the verdict.
    if !results.tests_fail() {
        let is_fatal = plan.is_fatal(&results, changes.as_ref());
        match plan.try_mutants(&mut results, &plan.wanted(earlier), &is_fatal, progress) {
            Err(Error::CannotRun(why)) if results.has_lines_to_show() => {
                results.no_verdict = Some(why)
            }
            tried => tried?,
        }
    }
    results.keep_sources(&layout.root, &plan.sources);
    skips::judge(&mut results, changes.as_ref());
    if let Some(changes) = &changes {
        for (path, lines) in &mut results.unparsed {
            lines.retain(|&line| changes.adds(path, line) || changes.endangers(path, line));
        }
        build_mismatch::count_as_survivors(&mut results);
        blame::narrow(project, changes, &mut results, progress);
        results.keep_sources(&layout.root, &plan.sources);
    }
    Ok(results)
}

/// The last step of a run or a merge. A pass that would rest on nothing is no verdict, and is an
/// error unless there are lines to report.
pub(crate) fn conclude(results: &mut Results) -> Result<(), Error> {
    build_mismatch::count_as_survivors(results);
    results.credit_kills();
    accepted::apply(results);
    if results.findings().iter().any(Finding::fails) {
        return Ok(());
    }
    if let Some(untried @ 1..) = results.mutation.as_ref().map(|run| run.untried) {
        let untried = count(untried, "mutant");
        let why = format!("--fail-fast left {untried} untried, and no survivor fails the gate");
        results.no_verdict.get_or_insert(why);
    } else if let Some(why) = why_mutants_are_unknown(results) {
        results.no_verdict.get_or_insert(why);
    } else if let Some(why) = why_nothing_ran(results) {
        let why = format!("nothing to judge: {why}");
        let has_report = results.has_lines_to_show() && results.mutation.is_some();
        if results.no_verdict.is_none() && !has_report {
            return Err(Error::CannotRun(why));
        }
        results.no_verdict.get_or_insert(why);
    }
    Ok(())
}

/// A shard leaves this to the merge.
fn why_mutants_are_unknown(results: &Results) -> Option<String> {
    let (path, line) = results.unparsed_lines().next()?;
    (results.shard.is_none() && results.mutation.is_some()).then(|| {
        format!(
            "{path}:{line} can't be parsed, so its mutants are not known: reword it, give it a \
             skip comment, or exclude the file"
        )
    })
}

/// A change may rightly touch no code, a shard may get no mutant, and no survivor may be left to
/// iterate on. A whole tree may not.
fn why_nothing_ran(results: &Results) -> Option<&'static str> {
    let (lines, whole_tree) = (results.measures_lines(), results.change_flags.is_empty());
    if lines && results.tests().iter().all(|it| it.status != Status::Passed) {
        return Some("no test ran");
    }
    if lines && whole_tree && results.files().iter().all(|file| file.hits.is_empty()) {
        return Some(NO_LINE);
    }
    let none_tested = !results.outcomes().iter().any(|it| it.verdict.was_tested());
    match &results.mutation {
        _ if results.stages == Stages::Coverage => None,
        None => Some("the mutants were not run"),
        _ if !whole_tree || results.iterated.is_some() => None,
        Some(run) if run.listed == 0 => Some(match results.language {
            Language::Rust => {
                "there is no mutant; check the filters, the skip comments and mutants.toml"
            }
            Language::Cpp => "there is no mutant; check the filters and the skip comments",
        }),
        _ => (results.shard.is_none() && none_tested)
            .then_some("every mutant is unviable or not built"),
    }
}

/// Fails if the tests were looked for, and there is none to run.
fn require_tests(results: &Results) -> Result<(), Error> {
    let mut tests = results.tests().iter();
    if !results.measures_lines() || tests.any(|test| !matches!(test.status, Status::NotRun(_))) {
        return Ok(());
    }
    Err(Error::CannotRun(match results.tests().len() {
        0 => "nothing to test: the packages have no tests".into(),
        all => format!("nothing to test: all {all} tests are ignored or filtered out"),
    }))
}
