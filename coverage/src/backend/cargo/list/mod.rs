//! The list of mutants: those of cargo-mutants, and our own.

mod own;
mod stock;
mod unseen;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::sandbox::Sandbox;
use super::syntax::TestCode;
use crate::backend::filter::{Filter, unmatched_among};
use crate::model::{Genre, Mutant, Operator, Operators, Position};
use crate::{Error, files, globs};
use own::Sources;

/// The whole list before sharding, and the keys of its equivalent mutants.
pub(crate) fn mutants(sandbox: &Sandbox) -> Result<(Vec<Mutant>, HashSet<String>), Error> {
    let (stock, operators) = (stock::mutants(sandbox)?, sandbox.options.operators);
    let (request, config) = (&sandbox.request, &sandbox.config);
    let more = [
        &config.examine_globs,
        &config.exclude_globs,
        &config.examine_re,
        &config.exclude_re,
    ];
    let filter = Filter::of(
        request.options,
        more.map(|it| &**it),
        request.diff.map(|it| &it.lines),
    )?;
    completed(sandbox, stock, request.units, operators, &filter)
}

/// Adds our mutants of `packages` to those of cargo-mutants.
fn completed(
    sandbox: &Sandbox,
    mut list: Vec<Mutant>,
    packages: &[String],
    operators: Operators,
    filter: &Filter,
) -> Result<(Vec<Mutant>, HashSet<String>), Error> {
    let copy = sandbox.workspace.copied_to(&sandbox.copy.root);
    let is_stock = operators == Operators::CARGO_MUTANTS;
    let units = sandbox
        .workspace
        .packages
        .iter()
        .filter(|it| packages.contains(&it.name));
    let visible = sandbox.with_dependencies(units);
    let is_read = |name: &String| match is_stock {
        true => list.iter().any(|mutant| mutant.package == *name),
        false => visible.contains(&**name),
    };
    let read = copy.packages.iter().filter(|it| is_read(&it.name));
    let trees: HashMap<_, _> = read.map(|it| (&it.name, TestCode::of(&copy, it))).collect();

    let mut equivalent = HashSet::new();
    if !is_stock {
        let sources = Sources::read(sandbox, packages, trees.values())?;
        let seen = list.iter().map(|it| it.file.clone()).collect();
        let own = sources.mutants(operators, filter, &seen)?;
        list.retain(|_| operators.has(Operator::CargoMutants));
        list.extend(own);
        list.sort_by(|a, b| {
            (&a.package, &a.file, a.span.start).cmp(&(&b.package, &b.file, b.span.start))
        });
        equivalent = sources.equivalent(&list);
    }
    // A library and a binary that share a module list its mutants twice.
    let mut seen = HashSet::new();
    list.retain(|it| seen.insert((it.package.clone(), it.name.clone(), it.span.end)));
    list.retain(|mutant| {
        !trees
            .get(&mutant.package)
            .is_some_and(|it| is_test_code(it, mutant))
    });
    Ok((list, equivalent))
}

/// cargo-mutants knows `#[cfg(test)]`, but not `#[cfg(all(test, unix))]` and the like.
fn is_test_code(test_code: &TestCode, mutant: &Mutant) -> bool {
    // A body may start with a statement for tests, and go on with the product's.
    let function = mutant
        .function
        .as_ref()
        .filter(|_| mutant.genre == Genre::FnValue);
    let Position { line, column } = function.map_or(mutant.span, |it| it.span).start;
    test_code.holds(&mutant.file, line, column)
}

/// A digest of the source and the settings, which is the same in every checkout.
pub(crate) fn digest(sandbox: &Sandbox) -> u64 {
    let mut hasher = DefaultHasher::new();
    (
        sandbox.config.table.to_string(),
        &sandbox.config.test_package,
        sandbox.feature_flags(None),
        sandbox.caps_lints(),
        sandbox.test_tool(),
    )
        .hash(&mut hasher);
    // Tests decide verdicts as much as the mutated files do.
    for file in sandbox.sources() {
        let text = files::read_text(&file).ok();
        (file.strip_prefix(&sandbox.copy.root).ok(), text).hash(&mut hasher);
    }
    hasher.finish()
}

/// The exclusions that match no file or no mutant of the whole workspace.
pub(crate) fn unmatched_exclusions(sandbox: &Sandbox) -> Result<Vec<String>, Error> {
    let mut unmatched = Vec::new();
    let sources = sandbox.sources();
    let selection = &sandbox.request.options.selection;
    for glob in selection
        .exclude_files
        .iter()
        .chain(&sandbox.config.exclude_globs)
    {
        let filter = globs::of_filter(std::slice::from_ref(glob))?;
        let matches_some = sources
            .iter()
            .flat_map(|file| file.strip_prefix(&sandbox.copy.root))
            .any(|file| filter.is_match(file));
        unmatched.extend((!matches_some).then(|| glob.clone()));
    }
    let patterns = sandbox
        .options
        .exclude_re
        .iter()
        .chain(&sandbox.config.exclude_re);
    unmatched.extend(unmatched_in_workspace(sandbox, patterns.collect())?);
    Ok(unmatched)
}

/// A mistyped `-F` would pass under a diff, which may rightly have no mutant, and beside a struct
/// field's mutant, which cargo-mutants lists whatever the pattern.
pub(crate) fn refuse_unmatched_selection(sandbox: &Sandbox, list: &[Mutant]) -> Result<(), Error> {
    if list.iter().any(|mutant| mutant.genre != Genre::StructField) {
        return Ok(());
    }
    let patterns: Vec<_> = sandbox.options.examine_re.iter().collect();
    let count = patterns.len();
    let (unmatched, among) = match sandbox.request.diff {
        Some(_) => (
            unmatched_in_workspace(sandbox, patterns)?,
            "of the workspace",
        ),
        None => (
            unmatched_among(list, patterns)?,
            "that the other filters leave",
        ),
    };
    match &unmatched[..] {
        all @ [first, ..] if all.len() == count => Err(Error::CannotRun(format!(
            "nothing to judge: `{first}` matches no mutant {among}"
        ))),
        _ => Ok(()),
    }
}

/// The patterns that match no mutant of the whole workspace.
fn unmatched_in_workspace(sandbox: &Sandbox, patterns: Vec<&String>) -> Result<Vec<String>, Error> {
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let mut command = stock::configured(sandbox, &sandbox.config.unfiltered())?;
    let stock = stock::parse(sandbox, command.arg("--workspace"))?;
    let unmatched = unmatched_among(&stock, patterns)?;
    if unmatched.is_empty() {
        return Ok(unmatched);
    }
    // Whatever operators this run has, a pattern may be meant for the others.
    let members = Vec::from_iter(sandbox.workspace.packages.iter().map(|it| it.name.clone()));
    let (all, _) = completed(sandbox, stock, &members, Operators::ALL, &Filter::default())?;
    unmatched_among(&all, unmatched.iter().collect())
}

/// cargo-mutants counts a byte order mark as a column. Editors, and our results, don't.
pub(crate) fn without_byte_order_marks(sandbox: &Sandbox, mut mutants: Vec<Mutant>) -> Vec<Mutant> {
    let mut marked = HashMap::new();
    for mutant in &mut mutants {
        let has_mark = marked.entry(mutant.file.clone()).or_insert_with(|| {
            fs::read(sandbox.copy.root.join(&mutant.file))
                .is_ok_and(|bytes| bytes.starts_with("\u{feff}".as_bytes()))
        });
        if !*has_mark {
            continue;
        }
        let place = |start: Position| format!(":{}:{}: ", start.line, start.column);
        let before = place(mutant.span.start);
        let spans = mutant
            .function
            .iter_mut()
            .map(|function| &mut function.span)
            .chain([&mut mutant.span]);
        for position in spans.flat_map(|span| [&mut span.start, &mut span.end]) {
            position.column -= usize::from(position.line == 1);
        }
        mutant.name = mutant.name.replacen(&before, &place(mutant.span.start), 1);
        mutant.diff = mutant.diff.replace('\u{feff}', "");
    }
    mutants
}
