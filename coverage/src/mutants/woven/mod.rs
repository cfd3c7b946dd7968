//! The woven engine: one build for all the mutants of a scope.

mod built;
mod compiler;
mod lints;
mod suite;
mod trial;
mod weave;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::lab::{Lab, Scope};
use super::limits::Usage;
use super::messages::Messages;
use super::rebuild::{self, Cost, Tool};
use super::verdicts::{Judgement, Verdicts};
use super::{Fallback, Mutant, Unreliability, Verdict};
use crate::Error;
use crate::cargo_test::doctests::is_doctest;
use crate::error::At;
use crate::process::Finished;
use crate::words::count;
use built::Built;
use compiler::Compiler;
use suite::Suite;
use trial::{Processes, Target, Trial};
use weave::{Form, Strand, Weave};

/// Each layer of packages takes a few. More than this means that the errors are not about mutants.
const MOST_ROUNDS: usize = 200;

/// What the woven engine leaves to the rebuild engine. The copy is unmutated again.
#[derive(Default)]
pub(super) struct Leftovers {
    /// By place in the list.
    pub mutants: BTreeMap<usize, Fallback>,
    /// Known if the tests ran.
    pub cost: Option<Cost>,
}

impl Leftovers {
    fn everything(lab: &Lab, scope: &Scope, why: Fallback) -> Result<Self, Error> {
        lab.clean(&HashSet::new())?;
        Ok(Self {
            mutants: scope.mutants.iter().map(|&place| (place, why)).collect(),
            ..Self::default()
        })
    }
}

pub(super) fn judge(
    lab: &Lab,
    list: &[Mutant],
    scope: &Scope,
    verdicts: &mut Verdicts,
) -> Result<Leftovers, Error> {
    if suite::needs_nextest(lab) {
        return Leftovers::everything(lab, scope, Fallback::Runner);
    }
    verdicts.stage(format!("building {} mutants as one", scope.mutants.len()));
    let compiler = Compiler::prepare(lab)?;
    let mut weave = Weave::plan(lab, list, scope)?;
    // The file system's clock, which is coarser than ours.
    let stamp = lab.write("weave-began", "")?;
    let began = fs::metadata(&stamp)
        .and_then(|file| file.modified())
        .at(&stamp)?;
    let Some((run, messages, build_cost)) = build(lab, &compiler, scope, &mut weave)? else {
        return Leftovers::everything(lab, scope, Fallback::Disturbed);
    };
    let Some(suite) = Suite::read(lab, &run.output) else {
        return Leftovers::everything(lab, scope, Fallback::Runner);
    };

    let built = Built::read(lab, began, &messages.roots);
    let mut leftovers = Leftovers::default();
    let mut runnable = Vec::new();
    for strand in weave.strands() {
        match sort_out(strand, &built) {
            Fate::Judged(judgement) => verdicts.record(strand.place, judgement),
            Fate::Left(why) => drop(leftovers.mutants.insert(strand.place, why)),
            Fate::Runs => runnable.push(strand),
        }
    }
    // The tests that always fail in the woven tree, and whether the doctests could not be had.
    let (mut failing, mut lacks_doctests) = (Vec::new(), false);
    if !runnable.is_empty() {
        let tried = try_mutants(
            lab,
            &compiler,
            &suite,
            Tool::Nextest,
            &weave,
            &runnable,
            verdicts,
        )?;
        verdicts.idle_tests.extend(tried.idle);
        failing = tried.failing;
        leftovers.cost = Some(Cost {
            build: build_cost,
            ..tried.cost
        });
    }
    runnable.retain(|strand| verdicts.judged[&strand.place].verdict == Verdict::Missed);
    if !runnable.is_empty() && lab.doctests_judge(scope) {
        verdicts.stage("compiling the doctests".into());
        match Suite::of_doctests(lab, &compiler, scope)? {
            Some(suite) if suite.tests.is_empty() => {}
            Some(suite) => {
                let tool = Tool::Doctests;
                let tried = try_mutants(lab, &compiler, &suite, tool, &weave, &runnable, verdicts)?;
                failing.extend(tried.failing);
            }
            None => lacks_doctests = true,
        }
    }
    lab.clean(&HashSet::new())?;

    // If the weave is the cause, no finding will name them.
    for test in &failing {
        verdicts.stage(format!("fails in the woven tree without a mutant: {test}"));
    }
    if failing.iter().any(|test| !is_doctest(test)) {
        leftovers.cost = rebuild::measure(lab, list, scope, Tool::Nextest, verdicts)?;
    }
    if failing.iter().any(|test| is_doctest(test)) {
        rebuild::measure(lab, list, scope, Tool::Doctests, verdicts)?;
    }
    // A test that only the weave breaks might have caught any survivor.
    if lacks_doctests || (failing.iter()).any(|test| !verdicts.unreliable.contains_key(test)) {
        for &place in &scope.mutants {
            let judged = verdicts.judged.get(&place);
            if judged.is_some_and(|judged| judged.verdict == Verdict::Missed) {
                verdicts.judged.remove(&place);
                leftovers.mutants.insert(place, Fallback::Disturbed);
            }
        }
    }
    apply_denied_lints(lab, list, scope, &weave, verdicts)?;
    Ok(leftovers)
}

/// Builds, and amends the weave, until it compiles. `None` if it never will.
fn build(
    lab: &Lab,
    compiler: &Compiler,
    scope: &Scope,
    weave: &mut Weave,
) -> Result<Option<(Finished, Messages, Usage)>, Error> {
    let mut cost = Usage::default();
    for _ in 0..MOST_ROUNDS {
        weave.write()?;
        let run = crate::process::run(&mut suite::build(lab, compiler, scope)?)
            .map_err(|error| Error::CannotRun(format!("cannot run cargo: {error}")))?;
        cost = cost.max(Usage {
            cpu: run.cpu,
            memory: run.peak_memory,
            ..cost
        });
        let messages = Messages::of(&run.output);
        if messages.succeeded {
            weave.settle(&lab.copy.root, &messages);
            return Ok(Some((run, messages, cost)));
        }
        if !weave.amend(&lab.copy.root, &messages) && !weave.retreat() {
            let errors = messages.rendered();
            lab.write(
                "woven-errors.txt",
                &(errors + &String::from_utf8_lossy(&run.output.stderr)),
            )?;
            break;
        }
    }
    Ok(None)
}

enum Fate {
    Judged(Judgement),
    Left(Fallback),
    Runs,
}

fn sort_out(strand: &Strand, built: &Built) -> Fate {
    let judged = |verdict, why: &str| Fate::Judged(Judgement::because(verdict, why));
    match &strand.form {
        Form::Unviable(error) => judged(Verdict::Unviable, error),
        // The parser reads what a `cfg` removes, too.
        Form::Malformed if built.has_file_of(strand) => {
            judged(Verdict::Unviable, "error: it doesn't parse")
        }
        _ if built.is_configured_out(strand) => Fate::Judged(Judgement::plain(Verdict::NotBuilt)),
        _ if !built.has_file_of(strand) => Fate::Judged(Judgement {
            reached_by: Some(Vec::new()),
            ..Judgement::because(Verdict::Missed, "the tests don't build this file")
        }),
        _ if built.runs_in_build_script(strand) => Fate::Left(Fallback::BuildTime),
        Form::Equivalent => judged(Verdict::Missed, "the constant keeps its value"),
        Form::Out(why) => Fate::Left(*why),
        _ => Fate::Runs,
    }
}

/// What a suite showed of itself.
struct Tried {
    /// The tests that always fail in the woven tree.
    failing: Vec<String>,
    /// The tests that notice no mutant.
    idle: Vec<String>,
    cost: Cost,
}

/// Records a verdict on each of `strands`. For one that has survived another suite, it adds to that.
fn try_mutants(
    lab: &Lab,
    compiler: &Compiler,
    suite: &Suite,
    tool: Tool,
    weave: &Weave,
    strands: &[&Strand],
    verdicts: &mut Verdicts,
) -> Result<Tried, Error> {
    verdicts.stage(format!(
        "running {} against {}",
        count(suite.tests.len(), "test"),
        count(strands.len(), "mutant")
    ));
    let packages = Vec::from_iter(weave.strands().map(|strand| &*strand.mutant.package));
    let runner = Processes::start(suite, &compiler.reach_dir, packages.len())?;
    let mut trial = Trial::begin(lab.rules(Duration::ZERO), suite, &runner, &packages)?;
    let mut functions = HashMap::new();
    let target = |strand: &&Strand| {
        let (site, arm) = strand.switch?;
        let start = strand
            .mutant
            .function
            .as_ref()
            .map(|function| function.span.start.line);
        let function = *functions
            .entry((strand.mutant.file.clone(), start))
            .or_insert(strand.place);
        Some(Target {
            site,
            arm,
            function,
            doubted: verdicts.doubted.contains(&strand.place),
        })
    };
    let targets: Vec<_> = strands
        .iter()
        .map(target)
        .collect::<Option<_>>()
        .ok_or_else(|| Error::CannotRun("a woven mutant has no switch".into()))?;
    let mut findings = trial.screen_all(&targets, &|done| verdicts.advance(done))?;
    verdicts.stage("confirming each kill, with one test running at a time".into());
    let woven: HashSet<PathBuf> = weave.paths().cloned().collect();
    trial.decide_all(&targets, &mut findings, &|| lab.clean(&woven))?;
    let idle = match tool {
        Tool::Nextest => trial.idle_tests(&targets, &findings)?,
        // Doctests meet only the survivors, so one that notices none may still be of use.
        Tool::Doctests => Vec::new(),
    };

    for ((strand, target), finding) in strands.iter().zip(&targets).zip(&findings) {
        let mut judgement = trial.judgement(target, finding);
        if let (Some(earlier), Some(reached_by)) = (
            verdicts.judged.remove(&strand.place),
            &mut judgement.reached_by,
        ) {
            reached_by.splice(..0, earlier.reached_by.unwrap_or_default());
            judgement.flaky_test = earlier.flaky_test.or(judgement.flaky_test);
        }
        verdicts.record(strand.place, judgement);
    }
    let name = |test: usize| suite.tests[test].name.clone();
    (verdicts.crowded_tests).extend(trial.crowded.iter().map(|&test| name(test)));
    let mut failing = Vec::new();
    for (&test, (kind, output)) in &trial.unreliable {
        match kind {
            Unreliability::Fails => failing.push(name(test)),
            Unreliability::Flakes => verdicts.distrust(&name(test), *kind, output),
        }
    }
    Ok(Tried {
        failing,
        idle: idle.into_iter().map(name).collect(),
        cost: Cost {
            test: trial.dearest(),
            suite_time: trial.suite_time(),
            ..Cost::default()
        },
    })
}

fn apply_denied_lints(
    lab: &Lab,
    list: &[Mutant],
    scope: &Scope,
    weave: &Weave,
    verdicts: &mut Verdicts,
) -> Result<(), Error> {
    let strands = weave
        .files
        .iter()
        .filter(|file| file.denies_unused)
        .flat_map(|file| &file.strands);
    let viable = |place| {
        verdicts
            .judged
            .get(&place)
            .is_some_and(|judged| !matches!(judged.verdict, Verdict::Unviable | Verdict::NotBuilt))
    };
    let mutants: Vec<_> = strands
        .filter(|strand| lints::deletes_code(strand.mutant) && viable(strand.place))
        .map(|strand| strand.place)
        .collect();
    if mutants.is_empty() {
        return Ok(());
    }
    verdicts.stage(format!(
        "checking {} mutants against denied lints",
        mutants.len()
    ));
    // Otherwise an error of the original's own would refuse them all.
    rebuild::build(lab, scope)?;
    for (place, error) in lints::refused(lab, list, &scope.with(mutants))? {
        verdicts.record(place, Judgement::because(Verdict::Unviable, error));
    }
    Ok(())
}
