//! Walks a file, and finds the places where one of our operators fits.

mod edits;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, Expr, FnArg, Lit, Pat, ReturnType, Signature, Stmt};

use super::{Declarations, Edit, noise};
use crate::backend::cargo::syntax::{SourceText, bytes, code, contents_of, is_skipped, names};
use crate::model::{Function, Genre};

/// Of a longer array of plain values, only the first and the last are changed.
const SHORT_ARRAY: usize = 16;

/// `skipped_calls` is `skip_calls` of `mutants.toml`.
pub(crate) fn edits(
    source: &SourceText,
    file: &syn::File,
    declarations: &Declarations,
    skipped_calls: &[String],
) -> Vec<Edit> {
    let mut finder = Finder {
        source,
        declarations,
        skipped_calls,
        scope: Vec::new(),
        body: Body::default(),
        edits: Vec::new(),
    };
    if !is_skipped(&file.attrs) {
        finder.visit_file(file);
    }
    finder.edits
}

struct Finder<'a> {
    source: &'a SourceText,
    declarations: &'a Declarations<'a>,
    skipped_calls: &'a [String],
    /// The modules, types and functions around this point.
    scope: Vec<String>,
    body: Body,
    edits: Vec<Edit>,
}

/// What is known of the function around this point.
#[derive(Default)]
struct Body {
    function: Option<Function>,
    /// The types of its parameters, while no other variable has the name.
    parameters: HashMap<String, String>,
    /// Variables that are declared without a value, so that an assignment can't be left out.
    deferred: HashSet<String>,
    /// Whether this is in a `move` closure, where `drop` is there to capture a value. The edit would
    /// still capture it.
    moves: bool,
}

/// What becomes of the value of an expression.
#[derive(Clone, Copy, PartialEq)]
enum Value {
    Used,
    /// It is `()`, and so are those of its branches.
    Unit,
    /// It is dropped, whatever its type.
    Dropped,
}

impl Finder<'_> {
    fn inside(&mut self, name: String, attributes: &[Attribute], visit: impl FnOnce(&mut Self)) {
        if !is_skipped(attributes) {
            self.scope.push(name);
            visit(self);
            self.scope.pop();
        }
    }

    fn function(
        &mut self,
        whole: Range<usize>,
        attributes: &[Attribute],
        signature: &Signature,
        block: &Block,
    ) {
        let is_test = |it: &Attribute| {
            it.path()
                .segments
                .last()
                .is_some_and(|it| it.ident == "test")
        };
        // A wrong hint of an iterator's length is allowed.
        if attributes.iter().any(is_test) || signature.ident == "size_hint" {
            return;
        }
        self.inside(signature.ident.to_string(), attributes, |this| {
            let typed = |parameter: &FnArg| match parameter {
                FnArg::Typed(it) => Some((names::text(&it.pat), names::text(&it.ty))),
                FnArg::Receiver(_) => None,
            };
            let body = Body {
                function: Some(Function {
                    function_name: this.scope.join("::"),
                    return_type: names::text(&signature.output),
                    span: this.source.span(whole),
                }),
                parameters: signature.inputs.iter().filter_map(typed).collect(),
                ..Body::default()
            };
            let outer = std::mem::replace(&mut this.body, body);
            match (&signature.output, &*block.stmts) {
                // Replacing the body makes the same mutant.
                (_, [Stmt::Expr(Expr::Lit(it), None)]) if matches!(it.lit, Lit::Bool(_)) => {}
                (ReturnType::Default, _) => this.block(block, Value::Unit),
                _ => this.block(block, Value::Used),
            }
            this.body = outer;
        });
    }

    fn block(&mut self, block: &Block, value: Value) {
        for (index, statement) in block.stmts.iter().enumerate() {
            let rest = &block.stmts[index + 1..];
            match statement {
                Stmt::Expr(it, Some(_)) => self.expression(it, Value::Dropped),
                Stmt::Expr(it, None) if rest.is_empty() => self.expression(it, value),
                Stmt::Expr(it, None) => self.expression(it, Value::Unit),
                Stmt::Local(local) => self.local(local, rest),
                _ => self.visit_stmt(statement),
            }
        }
    }

    fn local(&mut self, local: &syn::Local, rest: &[Stmt]) {
        let pattern = match &local.pat {
            Pat::Type(typed) => &*typed.pat,
            pattern => pattern,
        };
        match (&local.init, pattern) {
            (None, _) => self.body.deferred.extend(names::words(pattern)),
            (Some(init), _) if matches!(local.pat, Pat::Wild(_)) && !is_skipped(&local.attrs) => {
                self.expression(&init.expr, Value::Dropped)
            }
            (Some(_), Pat::Ident(name)) if noise::is_output(local, &name.ident, rest) => {}
            (Some(init), _) if !is_skipped(&local.attrs) => self.visit_local_init(init),
            _ => {}
        }
        self.visit_pat(pattern);
    }

    fn expression(&mut self, expression: &Expr, value: Value) {
        let callee = noise::callee(expression).map(ToString::to_string);
        if value != Value::Used && noise::only_logs_a_failure(expression) {
            return self.delete(expression);
        }
        // A program's own `reserve` or `sleep` is no hint.
        let is_own = callee
            .as_ref()
            .is_some_and(|it| noise::is_hint(it) && self.declarations.has_function(it));
        if noise::is_quiet(expression) && !is_own
            || callee
                .as_ref()
                .is_some_and(|it| self.skipped_calls.contains(it))
        {
            return;
        }
        let attributes = match expression {
            Expr::Call(it) => &it.attrs[..],
            Expr::MethodCall(it) => &it.attrs,
            Expr::Match(it) => &it.attrs,
            Expr::Struct(it) => &it.attrs,
            Expr::Block(it) => &it.attrs,
            _ => &[],
        };
        if is_skipped(attributes) {
            return;
        }
        if value != Value::Used {
            self.statement(expression, value);
        }
        // Branches must agree on a type. One that is dropped is nearly always `()`.
        let of_branch = if value == Value::Used {
            value
        } else {
            Value::Unit
        };
        match expression {
            Expr::Block(it) if it.label.is_none() => self.block(&it.block, value),
            Expr::Unsafe(it) => self.block(&it.block, value),
            Expr::If(it) => {
                self.condition(&it.cond, &[true, false]);
                let of_branch = if it.else_branch.is_some() {
                    of_branch
                } else {
                    Value::Unit
                };
                self.block(&it.then_branch, of_branch);
                it.else_branch
                    .iter()
                    .for_each(|it| self.expression(&it.1, of_branch));
            }
            Expr::Match(it) => {
                self.visit_expr(&it.expr);
                for arm in it.arms.iter().filter(|arm| !is_skipped(&arm.attrs)) {
                    self.visit_pat(&arm.pat);
                    self.expression(&arm.body, of_branch);
                }
            }
            Expr::While(it) => {
                // A loop that never ends shows nothing, and has to be waited for. So it keeps its step too.
                self.condition(&it.cond, &[false]);
                let before = self.edits.len();
                self.block(&it.body, Value::Unit);
                if let Some(step) = noise::only_step(it).map(code) {
                    let is_step =
                        |edit: &mut Edit| edit.genre == Genre::Statement && edit.range == step;
                    self.edits.extract_if(before.., is_step).for_each(drop);
                }
            }
            Expr::ForLoop(it) => {
                self.visit_expr(&it.expr);
                self.visit_pat(&it.pat);
                self.block(&it.body, Value::Unit);
            }
            Expr::Loop(it) => self.block(&it.body, Value::Unit),
            Expr::Lit(it) => self.literal(&it.lit),
            // Its value only fills memory, and its length is part of a type.
            Expr::Repeat(_) => {}
            Expr::Array(it)
                if let Some(count) = noise::before_padding(it).filter(|&it| it <= SHORT_ARRAY) =>
            {
                it.elems
                    .iter()
                    .take(count)
                    .for_each(|it| self.visit_expr(it));
            }
            Expr::Closure(syn::ExprClosure {
                capture: Some(_), ..
            })
            | Expr::Async(syn::ExprAsync {
                capture: Some(_), ..
            }) => {
                let outer = std::mem::replace(&mut self.body.moves, true);
                visit::visit_expr(self, expression);
                self.body.moves = outer;
            }
            Expr::Array(it) if it.elems.len() > SHORT_ARRAY => {
                it.elems
                    .first()
                    .into_iter()
                    .chain(it.elems.last())
                    .for_each(|it| self.visit_expr(it));
            }
            Expr::MethodCall(it) if callee.as_deref().is_some_and(noise::is_fill) => {
                self.visit_expr(&it.receiver);
                it.args.iter().take(1).for_each(|it| self.visit_expr(it));
            }
            _ => {
                match expression {
                    Expr::Binary(it) => self.boundary(&it.op),
                    Expr::Call(it) => self.arguments(expression, &it.args),
                    Expr::MethodCall(it) => self.arguments(expression, &it.args),
                    _ => {}
                }
                visit::visit_expr(self, expression);
            }
        }
    }

    /// Only functions: whether a constant there is built can't be told.
    fn in_macro(&mut self, visit: impl FnOnce(&mut Self)) {
        let outside = std::mem::take(&mut self.edits);
        visit(self);
        self.edits.retain(|it| it.function.is_some());
        self.edits.splice(..0, outside);
    }

    fn constant(&mut self, attributes: &[Attribute], name: &syn::Ident, value: &Expr) {
        // `const _` is an assertion.
        if name != "_" && !is_skipped(attributes) && !self.declarations.is_fixed(name) {
            self.visit_expr(value);
        }
    }
}

impl Visit<'_> for Finder<'_> {
    fn visit_expr(&mut self, node: &Expr) {
        self.expression(node, Value::Used);
    }

    fn visit_block(&mut self, node: &Block) {
        self.block(node, Value::Used);
    }

    /// Only a guard is code.
    fn visit_pat(&mut self, node: &Pat) {
        match node {
            Pat::Ident(it) => drop(self.body.parameters.remove(&it.ident.to_string())),
            Pat::Range(_) | Pat::Const(_) => {}
            _ => visit::visit_pat(self, node),
        }
    }

    // A switch can't stand in these, and a build for each number in them would cost more than all
    // other mutants.
    fn visit_type(&mut self, _: &syn::Type) {}
    fn visit_generics(&mut self, _: &syn::Generics) {}
    fn visit_path(&mut self, _: &syn::Path) {}
    fn visit_generic_argument(&mut self, _: &syn::GenericArgument) {}
    fn visit_item_static(&mut self, _: &syn::ItemStatic) {}
    fn visit_item_enum(&mut self, _: &syn::ItemEnum) {}
    fn visit_attribute(&mut self, _: &Attribute) {}

    fn visit_item_const(&mut self, node: &syn::ItemConst) {
        self.constant(&node.attrs, &node.ident, &node.expr);
    }

    fn visit_impl_item_const(&mut self, node: &syn::ImplItemConst) {
        self.constant(&node.attrs, &node.ident, &node.expr);
    }

    fn visit_item_fn(&mut self, node: &syn::ItemFn) {
        self.function(bytes(node), &node.attrs, &node.sig, &node.block);
    }

    fn visit_impl_item_fn(&mut self, node: &syn::ImplItemFn) {
        self.function(bytes(node), &node.attrs, &node.sig, &node.block);
    }

    fn visit_trait_item_fn(&mut self, node: &syn::TraitItemFn) {
        if let Some(block) = &node.default {
            self.function(bytes(node), &node.attrs, &node.sig, block);
        }
    }

    fn visit_item_impl(&mut self, node: &syn::ItemImpl) {
        self.inside(names::of_impl(node), &node.attrs, |this| {
            visit::visit_item_impl(this, node)
        });
    }

    fn visit_item_trait(&mut self, node: &syn::ItemTrait) {
        self.inside(node.ident.to_string(), &node.attrs, |this| {
            visit::visit_item_trait(this, node)
        });
    }

    fn visit_item_mod(&mut self, node: &syn::ItemMod) {
        self.inside(node.ident.unraw().to_string(), &node.attrs, |this| {
            visit::visit_item_mod(this, node)
        });
    }

    fn visit_item_macro(&mut self, node: &syn::ItemMacro) {
        if node.ident.is_none() && !is_skipped(&node.attrs) {
            self.in_macro(|this| {
                contents_of(&node.mac)
                    .iter()
                    .for_each(|it| this.visit_item(&it.0))
            });
        }
    }

    fn visit_impl_item_macro(&mut self, node: &syn::ImplItemMacro) {
        if !is_skipped(&node.attrs) {
            self.in_macro(|this| {
                contents_of(&node.mac)
                    .iter()
                    .for_each(|it| this.visit_impl_item(&it.0))
            });
        }
    }
}
