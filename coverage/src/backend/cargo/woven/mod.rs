//! Builds many mutants as one, each behind a switch.

mod built;
mod compiler;
pub mod lints;
mod suite;
mod weave;

use super::messages::Messages;
use super::sandbox::{Sandbox, TestScope};
use crate::Error;
use crate::engine::mutator::{Fate, WovenBuild};
use crate::engine::trial::Suite;
use crate::engine::verdicts::Judgement;
use crate::error::At;
use crate::model::{Fallback, Mutant, Verdict};
use crate::process::{Output, Usage};
use built::Built;
use compiler::Compiler;
use weave::{Form, Weave, WovenMutant};

/// Each layer of packages takes a few. More than this means that the errors are not about mutants.
const MOST_ROUNDS: usize = 200;

/// See [`crate::engine::mutator::Builder::weave`].
pub(super) fn weave(
    sandbox: &Sandbox,
    scope: &TestScope,
    list: &[Mutant],
    mutants: &[usize],
) -> Result<Result<WovenBuild, Fallback>, Error> {
    if suite::needs_nextest(sandbox)? {
        return Ok(Err(Fallback::Runner));
    }
    let compiler = Compiler::prepare(sandbox)?;
    let mut weave = Weave::plan(sandbox, scope, list, mutants)?;
    // The file system's clock, which is coarser than ours.
    let stamp = sandbox.copy.write("weave-began", "")?;
    let began = stamp.metadata().and_then(|it| it.modified()).at(&stamp)?;
    let Some((run, messages, cost)) = build(sandbox, &compiler, scope, &mut weave)? else {
        return Ok(Err(Fallback::Disturbed));
    };
    let Some(suite) = suite::read(sandbox, &run) else {
        return Ok(Err(Fallback::Runner));
    };
    let built = Built::read(sandbox, began, &messages.roots());
    let fates = weave.mutants().map(|it| Ok((it.place, fate(it, &built)?)));
    let strict = weave.files.iter().filter(|file| file.denies_unused);
    let strict = strict.flat_map(|file| &file.mutants);
    let suspects = strict.filter(|it| lints::deletes_code(it.mutant));
    Ok(Ok(WovenBuild {
        fates: fates.collect::<Result<_, Error>>()?,
        partly_hidden: match sandbox.doctests_judge(scope) {
            true => weave.named_by_doctests(),
            false => Vec::new(),
        },
        lint_suspects: suspects.map(|it| it.place).collect(),
        site_units: Vec::from_iter(weave.mutants().map(|it| it.mutant.package.clone())),
        files: weave.paths().cloned().collect(),
        reach_dir: compiler.reach_dir,
        suite,
        cost,
    }))
}

/// Builds the doctests of the woven tree. `None` unless each one that should run was recorded.
pub(super) fn doctests(sandbox: &Sandbox, scope: &TestScope) -> Result<Option<Suite>, Error> {
    suite::of_doctests(sandbox, &Compiler::prepare(sandbox)?, scope)
}

/// Builds, and amends the weave, until it compiles. `None` if it never will.
fn build(
    sandbox: &Sandbox,
    compiler: &Compiler,
    scope: &TestScope,
    weave: &mut Weave,
) -> Result<Option<(Output, Messages, Usage)>, Error> {
    let mut cost = Usage::default();
    for _ in 0..MOST_ROUNDS {
        weave.write()?;
        let run = crate::process::run(&mut suite::build(sandbox, compiler, scope)?)
            .map_err(|error| Error::CannotRun(format!("cannot run cargo: {error}")))?;
        cost = cost.max(run.usage);
        let messages = Messages::of(&run);
        if messages.succeeded {
            weave.settle(&sandbox.copy.root, &messages);
            return Ok(Some((run, messages, cost)));
        }
        if !weave.amend(&sandbox.copy.root, &messages) && !weave.retreat() {
            let errors = messages.rendered() + &String::from_utf8_lossy(&run.stderr);
            sandbox.copy.write("woven-errors.txt", &errors)?;
            break;
        }
    }
    Ok(None)
}

fn fate(woven: &WovenMutant, built: &Built) -> Result<Fate, Error> {
    let judged = |verdict, why: &str| Fate::Judged(Judgement::because(verdict, why));
    Ok(match &woven.form {
        Form::Unviable(error) => judged(Verdict::Unviable, error),
        // The parser reads what a `cfg` removes, too.
        Form::Malformed if built.has_file_of(woven) => {
            judged(Verdict::Unviable, "error: it doesn't parse")
        }
        _ if built.is_configured_out(woven) => Fate::Judged(Judgement::plain(Verdict::NotBuilt)),
        _ if !built.has_file_of(woven) => Fate::Judged(Judgement {
            reached_by: Some(Vec::new()),
            ..Judgement::because(Verdict::Missed, "the tests don't build this file")
        }),
        _ if built.runs_in_build_script(woven) => Fate::Rebuild(Fallback::BuildTime),
        Form::Equivalent => Fate::Judged(Judgement {
            is_equivalent: true,
            ..Judgement::because(Verdict::Missed, "the constant keeps its value")
        }),
        Form::Rebuild(why) => Fate::Rebuild(*why),
        _ => match woven.switch {
            Some((site, arm)) => Fate::Runs { site, arm },
            None => return Err(Error::CannotRun("a woven mutant has no switch".into())),
        },
    })
}
