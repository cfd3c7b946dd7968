//! What the code round a node says of its mutants: whether it has any, and who runs them.

use std::rc::Rc;

use super::functions::{self, Function, Returns};
use super::{Finder, flow, names};
use crate::backend::cmake::syntax::Node;

/// In a longer list of values, only the first and the last are mutated.
const LONGEST_LIST: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Context<'a> {
    pub is_mutated: bool,
    /// Whether even the functions and lambdas in it are left alone.
    pub is_off: bool,
    /// The body of the innermost function or lambda.
    pub body: Option<Node<'a>>,
    pub returns: Returns,
    pub function: Option<Rc<Function>>,
    pub is_constexpr: bool,
    pub is_device: bool,
    /// Whether it gives the size of an allocation, which no test can see grow.
    pub is_size: bool,
    pub constant: Option<Rc<str>>,
}

impl<'a> Finder<'a> {
    /// Turns the context of its parent into that of `node`.
    pub(super) fn enter(&mut self, node: Node<'a>) {
        let Some(parent) = node.parent().filter(|_| !self.context.is_off) else {
            return;
        };
        let is_body = node.kind() == "compound_statement" || node.kind() == "try_statement";
        match (parent.kind(), node.kind()) {
            (_, "function_definition") => self.enter_function(node),
            ("function_definition", "field_initializer_list") => self.context.is_mutated = true,
            ("function_definition" | "lambda_expression", _) if is_body => {
                self.enter_body(parent, node)
            }
            ("function_definition" | "lambda_expression", _) => self.context.is_mutated = false,
            ("field_declaration", _) => {
                self.context.is_mutated = node.role() == "default_value" && is_data_member(parent)
            }
            // A function whose head was not understood, or a file that is included in a function.
            _ if self.context.body.is_none() && flow::is_control(node) => {
                (self.context.is_mutated, self.context.body) = (true, Some(node));
            }
            _ => {}
        }
        let is_quiet =
            node.is_statement() && Some(node) != self.context.body && self.is_quiet(node);
        if is_quiet || is_constant(node, parent) || is_filler(node, parent) {
            (self.context.is_mutated, self.context.is_off) = (false, true);
        }
        let context = &mut self.context;
        match node.kind() {
            "declaration" => {
                let has = |word| functions::has_specifier(node, word);
                context.is_constexpr |= has("constexpr") || has("constinit");
                let is_static = ["static", "extern", "thread_local", "constexpr", "constinit"]
                    .into_iter()
                    .any(has);
                context.is_mutated &= !is_static;
            }
            "init_declarator" if functions::has_specifier(parent, "const") => {
                let name = node.child("declarator").and_then(|it| it.pieces().last());
                context.constant = name.map(|it| it.text.clone());
            }
            "new_declarator" => context.is_size = true,
            "argument_list" => {
                let callee = names::callee(parent);
                context.is_size = callee.last().is_some_and(|it| names::allocates(it));
            }
            _ => {}
        }
    }

    fn enter_function(&mut self, node: Node<'a>) {
        let brace = node.children().next_back().filter(|it| it.is_statement());
        let brace = brace.and_then(|it| it.pieces().first());
        let is_written =
            brace.is_some_and(|it| it.token.is_some() || it.from != node.pieces()[0].from);
        let context = &mut self.context;
        context.is_device |= is_device(node);
        context.is_constexpr = ["constexpr", "consteval"]
            .iter()
            .any(|it| functions::has_specifier(node, it));
        // A function that a macro defines is part of the macro's body.
        (context.is_mutated, context.is_off) = (false, !is_written);
        if brace.is_some() {
            let function = Rc::new(Function {
                is_written,
                ..Function::new(node, context.is_device, context.is_constexpr)
            });
            self.found.functions.push(function.clone());
            context.function = Some(function);
        }
    }

    fn enter_body(&mut self, function: Node<'a>, body: Node<'a>) {
        self.context = Context {
            is_mutated: true,
            body: Some(body),
            returns: Returns::of(function, self.around.is_scalar),
            is_device: self.context.is_device || is_device(function),
            is_size: false,
            constant: None,
            ..self.context.clone()
        };
    }
}

fn is_device(function: Node) -> bool {
    let head = function.pieces().iter().take_while(|it| &*it.text != "{");
    let brace = function.pieces().iter().find(|it| &*it.text == "{");
    let sides = Vec::from_iter(head.chain(brace).map(|it| it.sides));
    sides.iter().any(|it| it.0) && !sides.iter().any(|it| it.1)
}

fn is_data_member(declaration: Node) -> bool {
    !functions::has_specifier(declaration, "static")
        && !declaration
            .descendants()
            .any(|it| it.kind() == "function_declarator")
}

/// Whether the compiler needs the value of `node`, or the user has fixed it at compile time.
fn is_constant(node: Node, parent: Node) -> bool {
    match (parent.kind(), node.role()) {
        ("array_declarator" | "abstract_array_declarator", "size")
        | ("case_statement", "value") => true,
        ("if_statement", "condition")
            if parent
                .pieces()
                .get(1)
                .is_some_and(|it| &*it.text == "constexpr") =>
        {
            true
        }
        // Such as `while (1)`, or a test of a macro that configures the build.
        (_, "condition") => !node
            .descendants()
            .any(|it| it.kind().ends_with("identifier") || it.kind() == "this"),
        ("argument_list", _) => {
            let callee = parent.parent().map(names::callee).unwrap_or_default();
            node.kind() == "number_literal"
                && callee.last().is_some_and(|it| names::is_intrinsic(it))
        }
        _ => matches!(
            node.kind(),
            "template_argument_list"
                | "template_parameter_list"
                | "enumerator_list"
                | "bitfield_clause"
                | "subscript_designator"
                | "subscript_range_designator"
                | "sizeof_expression"
                | "requires_clause"
                | "requires_expression"
                | "user_defined_literal"
                | "parameter_list"
        ),
    }
}

/// `{0}`, and the middle of a table.
fn is_filler(node: Node, parent: Node) -> bool {
    if parent.kind() != "initializer_list" {
        return false;
    }
    let is_zeroing = parent.pieces().len() == 3
        && node.text() == "0"
        && parent.parent().is_some_and(|it| {
            it.kind() == "init_declarator" && it.pieces().iter().any(|it| &*it.text == "=")
        });
    let is_long = parent.children().nth(LONGEST_LIST).is_some();
    is_zeroing || is_long && parent.children().next() != Some(node) && node.later().next().is_some()
}
