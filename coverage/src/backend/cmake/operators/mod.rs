//! Finds the mutants of a file, as one compile reads it.

mod constants;
mod context;
mod edit;
mod expressions;
mod flow;
mod functions;
mod names;
mod returns;
mod scalars;
mod sites;
mod statements;
#[cfg(test)]
mod tests;
mod unparsed;

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use super::syntax::{Node, Source, Tree};
use crate::model::Fallback;
use context::Context;
pub(super) use edit::{Edit, Phrase};
pub(super) use functions::Function;
pub(super) use names::Names;
pub(super) use scalars::scalar_types;
pub(super) use sites::{Form, Site};

/// A mutant in the file that the compiler reads.
pub(crate) struct Candidate {
    pub edit: Edit,
    pub function: Option<Rc<Function>>,
    /// Where its switch goes, or why it has none.
    pub site: Result<Site, Fallback>,
    /// Whether the compiler may run it.
    pub is_constexpr: bool,
    pub is_device: bool,
    /// The `const` variable to which it gives a value.
    pub constant: Option<Rc<str>>,
}

/// All that one reading of a file shows. Ranges are of the file's tokens.
#[derive(Default)]
pub(crate) struct Found {
    pub candidates: Vec<Candidate>,
    pub functions: Vec<Rc<Function>>,
    /// The first token of each statement.
    pub statements: BTreeSet<usize>,
    /// The conditions and labels at which the code branches.
    pub decisions: Vec<Range<usize>>,
    /// The first token of each macro call that declares a variable, which braces would hide.
    pub declaring: BTreeSet<usize>,
    pub unparsed: Vec<Range<usize>>,
}

/// What is known of the code round a file.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings<'a> {
    pub names: &'a Names,
    /// Whether a name is that of an enum, or another name for a number or a pointer.
    pub is_scalar: &'a dyn Fn(&str) -> bool,
}

pub(crate) fn find(source: &Source, live: &[bool], tree: &Tree, around: Surroundings) -> Found {
    let mut finder = Finder {
        source,
        live,
        tree,
        around,
        context: Context::default(),
        found: Found::default(),
    };
    let mut contexts = Vec::<Context>::new();
    for node in tree.nodes() {
        finder.context = node
            .parent()
            .map(|it| contexts[it.id].clone())
            .unwrap_or_default();
        finder.enter(node);
        finder.note_unparsed(node);
        if finder.context.is_mutated && !node.pieces().is_empty() {
            finder.statement(node);
            finder.expression(node);
            finder.constant(node);
        }
        contexts.push(finder.context.clone());
    }
    finder.found
}

struct Finder<'a> {
    source: &'a Source,
    live: &'a [bool],
    tree: &'a Tree,
    around: Surroundings<'a>,
    /// Of the node that is being visited.
    context: Context<'a>,
    found: Found,
}

impl Finder<'_> {
    /// Adds an edit of `node`. If the edit replaces all of it, `form` is the switch that fits.
    fn add(&mut self, node: Node, edit: Edit, form: Option<Form>) {
        if sites::has_whole_groups(self.source, &edit.tokens) {
            self.found.candidates.push(Candidate {
                site: self.site(node, &edit, form).ok_or(Fallback::Syntax),
                edit,
                function: self.context.function.clone(),
                is_constexpr: self.context.is_constexpr,
                is_device: self.context.is_device,
                constant: self.context.constant.clone(),
            });
        }
    }
}
