//! Runs the stages on one workspace: the tests and their lines, then the mutants.

use std::path::Path;

use super::plan::Plan;
use super::{Options, Results, Stages};
use crate::backend::cargo::lines;
use crate::backend::cargo::sandbox::Sandbox;
use crate::backend::cargo::workspace::Workspace;
use crate::engine::mutation;
use crate::model::Status;
use crate::{Error, Progress, files};

pub(super) struct Run<'a> {
    pub options: &'a Options,
    pub workspace: &'a Workspace,
    pub plan: &'a Plan<'a>,
    pub out: &'a Path,
    pub progress: &'a dyn Fn(Progress),
}

impl Run<'_> {
    pub fn measure_lines(&self, results: &mut Results) -> Result<(), Error> {
        if !results.owes_lines() {
            return Ok(());
        }
        let (plan, say) = (self.plan, |line| (self.progress)(Progress::Stage(line)));
        let (cargo_args, turns) = (plan.cargo_args(), &self.options.scope.turns);
        let mut measured = lines::measure(self.workspace, &cargo_args, &plan.sources, turns, &say)?;
        plan.settle(&mut measured);
        results.idle_floors = plan.idle_floors(&measured);
        results.measured = Some(measured);
        Ok(())
    }

    /// With a `diff`, only the mutants on its added lines.
    pub fn sweep(&self, results: &mut Results, diff: Option<&str>) -> Result<(), Error> {
        if self.options.stages == Stages::Coverage {
            return Ok(());
        }
        (self.progress)(Progress::Stage("listing the mutants".into()));
        let mut scope = self.options.scope.clone();
        (scope.dir, scope.out) = (self.workspace.root.clone(), self.out.to_owned());
        scope.packages = results.units.clone();
        scope.copy.extend(self.plan.config.copy.iter().cloned());
        scope.in_diff = diff.map(|_| self.out.join(".ginproof.diff"));
        if let Some((file, diff)) = scope.in_diff.as_ref().zip(diff) {
            files::write_atomic(file, diff)?;
        }
        results.sweep = Some(mutation::run(
            &Sandbox::open(&scope)?,
            &scope,
            scope.keys.as_ref(),
            self.progress,
        )?);
        Ok(())
    }
}

/// Fails if the tests were looked for, and there is none to run.
pub(super) fn require_tests(results: &Results) -> Result<(), Error> {
    let mut tests = results.tests().iter();
    if !results.owes_lines() || tests.any(|test| !matches!(test.status, Status::NotRun(_))) {
        return Ok(());
    }
    Err(Error::CannotRun(match results.tests().len() {
        0 => "nothing to test: the packages have no tests".into(),
        all => format!("nothing to test: all {all} tests are ignored or filtered out"),
    }))
}
