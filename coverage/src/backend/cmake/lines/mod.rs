//! How often each line of a unit ran and each branch was taken, over all programs.

mod gcov;
mod llvm;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::build::{Build, Family, ObjectId};
use super::survey::{Compiled, UnitFile, in_parallel};
use super::syntax::{Kind, Token};
use crate::model::FileLines;
use crate::{Error, files};

/// The counts of one file, by the lines that the compiler read.
#[derive(Default)]
struct Counts {
    lines: BTreeMap<usize, u64>,
    /// By line, and by what tells the branch from the others there.
    branches: BTreeMap<(usize, [u64; 4]), u64>,
}

/// The counts of each file in an object, under the name that the compiler had for it.
type ObjectCounts = Vec<(PathBuf, Counts)>;

pub(super) struct Counter<'a> {
    build: &'a Build,
    tools: Tools,
}

enum Tools {
    Gcov(PathBuf),
    Llvm { profdata: PathBuf, cov: PathBuf },
}

/// Removes the counts that programs have written so far.
pub(super) fn forget(build: &Build) -> Result<(), Error> {
    let mut counts = files::walk(&build.dir, &|_| true);
    counts.retain(|it| it.extension().is_some_and(|it| it == "gcda"));
    counts
        .iter()
        .chain([&build.profile_dir()])
        .try_for_each(|it| files::remove(it))
}

impl<'a> Counter<'a> {
    /// Fails if the tools that match the compiler are missing.
    pub fn of(build: &'a Build) -> Result<Self, Error> {
        let compiler = &build.model()?.compiler;
        let tools = match compiler.family {
            Family::Gcc => Tools::Gcov(compiler.tool("gcov")?),
            Family::Clang => Tools::Llvm {
                profdata: compiler.tool("llvm-profdata")?,
                cov: compiler.tool("llvm-cov")?,
            },
        };
        Ok(Self { build, tools })
    }

    pub fn count(&self, units: &[&UnitFile]) -> Result<Vec<FileLines>, Error> {
        let (build, model) = (self.build, self.build.model()?);
        let objects = BTreeSet::from_iter(
            units
                .iter()
                .flat_map(|it| &it.copies)
                .flat_map(|it| &it.objects),
        );
        let mut compiles =
            Vec::from_iter(model.compiles.iter().filter(|it| objects.contains(&it.id)));
        let has_counters = |object: &ObjectId| {
            compiles
                .iter()
                .any(|it| it.id == *object && it.compiler.family == model.compiler.family)
        };
        let is_uncounted = |copy: &Compiled| {
            !copy.functions.is_empty()
                && !copy.objects.is_empty()
                && !copy.objects.iter().any(has_counters)
        };
        if let Some(unit) = units.iter().find(|it| it.copies.iter().any(is_uncounted)) {
            return Err(Error::CannotRun(format!(
                "{} is not compiled by the family of {}, and one build can't count the lines of both: set CC and CXX alike",
                unit.path,
                model.compiler.path.display()
            )));
        }
        let is_header = |object: &Path| {
            object
                .extension()
                .is_some_and(|it| it == "gch" || it == "pch")
        };
        compiles.retain(|it| it.compiler.family == model.compiler.family && !is_header(&it.object));
        let (home, tools) = (build.home(), &self.tools);
        let profiles = build.profile_dir();
        if let Tools::Llvm { profdata, .. } = tools {
            let targets = BTreeSet::from_iter(compiles.iter().map(|it| &it.id.target));
            (targets.into_iter()).try_for_each(|it| llvm::merge(profdata, &profiles, model, it))?;
        }
        let all = in_parallel(&compiles, build.jobs, |compile| match tools {
            Tools::Gcov(gcov) => gcov::read(gcov, &home.join(&compile.object)),
            Tools::Llvm { cov, .. } => llvm::read(
                cov,
                &llvm::merged(&profiles, &compile.id.target),
                &home.join(&compile.object),
                home,
            ),
        });
        // Each object of gcc's has counts of its own, where LLVM has added up those of a function.
        let join = if matches!(tools, Tools::Gcov(_)) {
            u64::saturating_add
        } else {
            u64::max
        };
        let mut by_place = HashMap::<_, Counts>::new();
        for (compile, files) in compiles.iter().zip(all) {
            for (file, counts) in files? {
                // `-ffile-prefix-map` often makes paths start at the root.
                let mut places = [&compile.dir, &build.copy.root]
                    .into_iter()
                    .filter_map(|dir| build.place_of(dir, &file));
                if let Some(place) = places.next() {
                    let all = by_place.entry(place).or_default();
                    add(&mut all.lines, counts.lines, join);
                    add(&mut all.branches, counts.branches, join);
                }
            }
        }
        Ok(units.iter().map(|it| file_lines(it, &by_place)).collect())
    }
}

fn add<K: Ord>(
    all: &mut BTreeMap<K, u64>,
    more: impl IntoIterator<Item = (K, u64)>,
    join: fn(u64, u64) -> u64,
) {
    for (key, count) in more {
        let sum = all.entry(key).or_default();
        *sum = join(*sum, count);
    }
}

/// LLVM and gcov derive some counts by subtraction, and a thread that runs at exit can take one
/// below zero, where it would look covered.
fn count(value: &serde_json::Value) -> u64 {
    value
        .as_u64()
        .filter(|&it| it < i64::MAX as u64)
        .unwrap_or(0)
}

fn file_lines(unit: &UnitFile, by_place: &HashMap<PathBuf, Counts>) -> FileLines {
    let mut file = FileLines {
        path: unit.path.clone(),
        unit: unit.unit.clone(),
        ..FileLines::default()
    };
    let (mut branches, none) = (BTreeMap::new(), Counts::default());
    for copy in &unit.copies {
        let (counts, tokens) = (
            by_place.get(&copy.place).unwrap_or(&none),
            &copy.source.tokens,
        );
        let mut is_built = copy.live.clone();
        for function in copy.functions.iter().filter(|it| it.is_device) {
            // The `__global__` before it is no part of the tree.
            let before = tokens[..function.tokens.start].iter().rev();
            let specifiers = before.take_while(|it| it.kind == Kind::Word).count();
            is_built[function.tokens.start - specifiers..function.tokens.end].fill(false);
        }
        // For each line that is built: the original's line, and whether it is more than punctuation.
        let mut lines = BTreeMap::new();
        for (index, token) in tokens.iter().enumerate() {
            match copy
                .lines_in(&unit.source, &(index..index + 1))
                .map(|it| *it.start())
            {
                Some(line) if is_built[index] => {
                    lines
                        .entry(token.span.start.line)
                        .or_insert((line, false))
                        .1 |= is_code(token)
                }
                line => file.not_built.extend(line),
            }
        }
        // A closing brace has a count for the destructors that only an exception runs.
        let counted = counts
            .lines
            .iter()
            .filter(|(line, count)| lines.get(line).is_some_and(|it| it.1 || **count > 0));
        let mut hits = BTreeMap::from_iter(counted.map(|(&line, &count)| (line, count)));
        for function in copy.functions.iter().filter(|it| !it.is_device) {
            let own = copy.source.lines_of(&function.tokens);
            let has_run = hits.range(own.clone()).any(|it| *it.1 > 0);
            if function.is_constexpr && !has_run {
                // The compiler may have run it. Its mutants will tell.
                hits.retain(|line, _| !own.contains(line));
            } else if function.is_written && hits.range(own.clone()).next().is_none() {
                // A template or an inline function that nothing uses is in no object.
                let statements = copy
                    .statements
                    .range(function.tokens.clone())
                    .map(|&it| tokens[it].span.start.line);
                hits.extend(statements.chain([*own.start()]).map(|line| (line, 0)));
            }
        }
        let original = |line| lines.get(&line).map(|it: &(usize, bool)| it.0);
        // The compiler adds branches of its own, as for destructors, on other lines too.
        let decisions = BTreeSet::from_iter(
            copy.decisions
                .iter()
                .flat_map(|it| copy.source.lines_of(it)),
        );
        let written = counts
            .branches
            .iter()
            .filter(|it| decisions.contains(&it.0.0) && hits.contains_key(&it.0.0));
        add(
            &mut branches,
            written.filter_map(|(&(line, key), &count)| Some(((original(line)?, key), count))),
            u64::saturating_add,
        );
        add(
            &mut file.hits,
            hits.into_iter()
                .filter_map(|(line, count)| Some((original(line)?, count))),
            u64::saturating_add,
        );
    }
    file.not_built.retain(|line| !file.hits.contains_key(line));
    for ((line, _), count) in branches {
        file.branches.entry(line).or_default().push(count);
    }
    file
}

fn is_code(token: &Token) -> bool {
    !matches!(&*token.text, "{" | "}" | ";" | ")" | "else")
}
