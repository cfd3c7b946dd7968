//! `--list`: the mutants that a run would try.

use super::accepted::Accepted;
use super::plan::Plan;
use crate::Error;
use crate::backend::Project;
use crate::engine::mutation;
use crate::model::{Entry, Mutant};

/// `earlier` are the survivors to iterate on.
pub(crate) fn mutants(
    project: &dyn Project,
    earlier: Option<&[Entry]>,
) -> Result<Vec<Mutant>, Error> {
    let (plan, options) = (Plan::new(project)?, project.options());
    plan.read_change(&Accepted::read(options, &project.layout().root)?)?;
    plan.require_sources()?;
    project.check_mutation_setup()?;
    let listed = project.mutator()?.list()?;
    let (mut list, mut skips) = (listed.shown, plan.skips.clone());
    let is_wanted = plan.wanted(earlier);
    list.retain(|it| !super::skips::take_mutant(&mut skips, it) && is_wanted(it));
    let own = mutation::indices_of(options.mutation.shard, list.len(), listed.round_robin);
    Ok(own.into_iter().map(|index| list[index].clone()).collect())
}
