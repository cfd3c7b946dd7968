//! Finds the surroundings of every place in a file that a mutant might change.

use std::collections::HashMap;
use std::ops::Range;

use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Attribute, BinOp, Block, Expr, Item, Lit, Pat, Signature, Stmt, UnOp};

use super::items::{Declaration, Function};
use super::spot::{Operands, Spot, Switch};
use crate::backend::cargo::syntax::{
    bytes, code, conjuncts, contents_of, leading_attributes, names,
};
use crate::model::Genre;

#[derive(Default)]
pub(super) struct Survey {
    pub functions: Vec<Function>,
    /// By the kind of mutant and its first byte.
    pub spots: HashMap<(Genre, usize), Spot>,
}

#[derive(Clone, Default)]
struct Context {
    spot: Spot,
    /// The outermost of the operators around this point. A mutant may regroup all of it.
    operators: Option<Root>,
    /// Whether a `match` would parse differently here than the expression that it replaces.
    needs_parentheses: bool,
    /// Whether the compiler's search for certain panics follows the value further.
    tracked: bool,
    /// Whether the type here is inferred from the expression itself.
    inferred: bool,
    /// Whether a constant value here is borrowed, and so lives for ever unless a switch is in it.
    promoted: bool,
}

/// An expression that a switch can go round.
#[derive(Clone)]
struct Root {
    bytes: Range<usize>,
    is_operator: bool,
    assigns: bool,
    /// Whether the compiler knows its value.
    is_known: bool,
}

#[derive(Default)]
struct Surveyor {
    survey: Survey,
    context: Context,
    /// Locals whose value the compiler knows, and whether each is mutable.
    known: HashMap<String, bool>,
}

pub(super) fn survey(file: &syn::File) -> Survey {
    let mut surveyor = Surveyor::default();
    file.items.iter().for_each(|item| surveyor.visit_item(item));
    surveyor.survey
}

impl Surveyor {
    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let outer = self.context.clone();
        visit(self);
        self.context = outer;
    }

    fn mark(
        &mut self,
        genre: Genre,
        start: usize,
        switch: Option<Switch>,
        hides_errors: bool,
    ) -> &mut Spot {
        let spot = Spot {
            switch,
            hides_errors,
            ..self.context.spot.clone()
        };
        self.survey.spots.entry((genre, start)).or_insert(spot)
    }

    fn attributes(&mut self, attributes: &[Attribute]) {
        attributes.iter().for_each(|it| self.visit_attribute(it));
    }

    fn function(&mut self, attributes: &[Attribute], signature: &Signature, block: &Block) {
        self.attributes(attributes);
        self.visit_signature(signature);
        let function = Function::of(attributes, signature, block);
        let spot = Spot {
            conditions: self.context.spot.conditions.clone(),
            function: Some(self.survey.functions.len()),
            in_const_fn: signature.constness.is_some(),
            in_macro: self.context.spot.in_macro,
            ..Spot::default()
        };
        self.context = Context {
            spot,
            ..Context::default()
        };
        self.mark(Genre::FnValue, function.body.start, None, false);
        self.survey.functions.push(function);
        let outer = std::mem::take(&mut self.known);
        self.visit_block(block);
        self.known = outer;
    }

    fn operator(&mut self, genre: Genre, start: usize, root: &Root) -> &mut Spot {
        let switch = Switch::Round {
            expression: root.bytes.clone(),
            parenthesized: self.context.needs_parentheses || !root.is_operator,
        };
        let hides_lints = (self.context.tracked || root.assigns) && root.is_known;
        let spot = self.mark(
            genre,
            start,
            Some(switch),
            self.context.promoted && root.is_known,
        );
        spot.hides_lints = hides_lints;
        spot
    }

    fn statement(&mut self, expression: &Expr, is_last: bool) {
        let reaches_far = match expression {
            Expr::Assign(it) => !matches!(*it.left, Expr::Index(_) | Expr::Unary(_)),
            Expr::Call(it) => {
                is_last || matches!(&*it.func, Expr::Path(it) if it.path.is_ident("drop"))
            }
            Expr::MethodCall(_) => is_last,
            Expr::Binary(_) | Expr::Try(_) | Expr::Await(_) => false,
            Expr::If(it) if has_let(&it.cond) => false,
            _ => return,
        };
        let range = code(expression);
        for genre in [Genre::Statement, Genre::IgnoredError] {
            let expression = range.clone();
            self.mark(
                genre,
                range.start,
                Some(Switch::Statement { expression }),
                false,
            )
            .reaches_far = reaches_far;
        }
    }

    fn condition(&mut self, condition: &Expr) {
        let parts = if has_let(condition) {
            conjuncts(condition)
        } else {
            vec![condition]
        };
        for expression in parts.into_iter().map(bytes) {
            let (start, parenthesized) = (expression.start, self.context.needs_parentheses);
            self.mark(
                Genre::Condition,
                start,
                Some(Switch::Round {
                    expression,
                    parenthesized,
                }),
                false,
            );
        }
    }

    fn arguments<'a>(&mut self, call: &Expr, arguments: impl ExactSizeIterator<Item = &'a Expr>) {
        if arguments.len() > 1 {
            let switch = Switch::Round {
                expression: code(call),
                parenthesized: true,
            };
            // A switch would drop what the call borrows before the call's value is used.
            let hides_errors = self.context.promoted;
            for argument in arguments {
                self.mark(
                    Genre::Arguments,
                    bytes(argument).start,
                    Some(switch.clone()),
                    hides_errors,
                );
            }
        }
    }

    fn arms(&mut self, arms: &[syn::Arm]) {
        let exhaustive = arms.iter().any(|arm| matches!(arm.pat, Pat::Wild(_)));
        for arm in arms {
            self.scoped(|this| {
                this.attributes(&arm.attrs);
                this.statement(&arm.body, true);
                if let Pat::Guard(guarded) = &arm.pat {
                    let expression = bytes(&guarded.guard);
                    let switch = Switch::Round {
                        expression: expression.clone(),
                        parenthesized: false,
                    };
                    let switch = (!has_let(&guarded.guard)).then_some(switch);
                    this.mark(Genre::MatchArmGuard, expression.start, switch, false);
                } else {
                    let pattern = bytes(&arm.pat);
                    let start = (arm.attrs.first()).map_or(pattern.start, |it| bytes(it).start);
                    let switch = exhaustive.then_some(Switch::Guard { pattern });
                    // The deleted arm may be the only one that says what the type is.
                    this.mark(Genre::MatchArm, start, switch, this.context.inferred);
                }
            });
        }
    }

    fn is_known(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Lit(literal) => matches!(
                literal.lit,
                Lit::Int(_) | Lit::Byte(_) | Lit::Char(_) | Lit::Bool(_)
            ),
            Expr::Path(named) => named.path.segments.last().is_some_and(|last| {
                let name = last.ident.to_string();
                !name.contains(char::is_lowercase) || self.known.contains_key(&name)
            }),
            Expr::Binary(binary) => self.is_known(&binary.right) && self.is_known(&binary.left),
            Expr::Unary(syn::ExprUnary { expr, .. })
            | Expr::Paren(syn::ExprParen { expr, .. })
            | Expr::Cast(syn::ExprCast { expr, .. }) => self.is_known(expr),
            _ => false,
        }
    }

    /// The compiler knows a mutable local only until the first call, branch or checked operation.
    fn forget_mutable_locals(&mut self) {
        self.known.retain(|_, mutable| !*mutable);
    }

    fn local(&mut self, local: &syn::Local) {
        let (pattern, typed) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, true),
            pattern => (pattern, false),
        };
        self.context.tracked = true;
        self.context.inferred = !typed;
        let init = local.init.as_ref();
        self.context.needs_parentheses = init.is_some_and(|init| init.diverge.is_some());
        if let (Pat::Wild(_), Some(init)) = (&local.pat, init) {
            self.attributes(&local.attrs);
            self.statement(&init.expr, false);
        }
        visit::visit_local(self, local);
        let known = init.is_some_and(|init| self.is_known(&init.expr));
        if !known {
            self.forget_mutable_locals();
        }
        match pattern {
            Pat::Ident(name) if known => self
                .known
                .insert(name.ident.to_string(), name.mutability.is_some()),
            Pat::Ident(name) => self.known.remove(&name.ident.to_string()),
            _ => None,
        };
    }
}

/// Visits a node that can have attributes, whose conditions must not outlast it.
macro_rules! scoped_visits {
    ($($method:ident: $node:ident),*) => {$(
        fn $method(&mut self, node: &syn::$node) {
            self.scoped(|this| visit::$method(this, node));
        }
    )*};
}

impl Visit<'_> for Surveyor {
    scoped_visits!(
        visit_arm: Arm, visit_field: Field, visit_field_pat: FieldPat, visit_field_value: FieldValue,
        visit_fn_arg: FnArg, visit_fn_ptr_variadic: FnPtrVariadic, visit_foreign_item: ForeignItem,
        visit_generic_param: GenericParam, visit_impl_item: ImplItem, visit_named_arg: NamedArg,
        visit_pat: Pat, visit_trait_item: TraitItem, visit_variadic: Variadic, visit_variant: Variant,
        visit_where_predicate: WherePredicate
    );

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if let syn::Meta::List(list) = &attribute.meta
            && list.path.is_ident("cfg")
        {
            let predicate = list.delimiter.span().join().byte_range();
            self.context.spot.conditions.push(predicate);
        }
    }

    fn visit_item(&mut self, item: &Item) {
        self.scoped(|this| {
            let mut spot = Spot {
                compile_time: true,
                ..this.context.spot.clone()
            };
            if let (Item::Const(constant), None, None) = (item, spot.function, &spot.constant) {
                spot.constant = Declaration::of(constant);
            }
            this.context = Context {
                spot,
                ..Context::default()
            };
            visit::visit_item(this, item);
        });
    }

    fn visit_item_fn(&mut self, node: &syn::ItemFn) {
        self.function(&node.attrs, &node.sig, &node.block);
    }

    fn visit_impl_item_fn(&mut self, node: &syn::ImplItemFn) {
        self.function(&node.attrs, &node.sig, &node.block);
    }

    fn visit_trait_item_fn(&mut self, node: &syn::TraitItemFn) {
        match &node.default {
            Some(block) => self.function(&node.attrs, &node.sig, block),
            None => visit::visit_trait_item_fn(self, node),
        }
    }

    fn visit_item_macro(&mut self, node: &syn::ItemMacro) {
        self.context.spot.in_macro = true;
        contents_of(&node.mac)
            .iter()
            .for_each(|it| self.visit_item(&it.0));
    }

    fn visit_impl_item_macro(&mut self, node: &syn::ImplItemMacro) {
        self.context.spot.in_macro = true;
        contents_of(&node.mac)
            .iter()
            .for_each(|it| self.visit_impl_item(&it.0));
    }

    fn visit_type(&mut self, node: &syn::Type) {
        self.scoped(|this| {
            (this.context.spot.compile_time, this.context.operators) = (true, None);
            visit::visit_type(this, node);
        });
    }

    fn visit_generic_argument(&mut self, node: &syn::GenericArgument) {
        self.scoped(|this| {
            this.context.spot.compile_time = true;
            visit::visit_generic_argument(this, node);
        });
    }

    fn visit_block(&mut self, block: &Block) {
        self.forget_mutable_locals();
        for (index, statement) in block.stmts.iter().enumerate() {
            if let Stmt::Expr(expression, _) = statement {
                self.scoped(|this| {
                    this.attributes(&leading_attributes(expression.to_token_stream()));
                    this.statement(expression, index + 1 == block.stmts.len());
                });
            }
            self.visit_stmt(statement);
        }
    }

    fn visit_stmt(&mut self, statement: &Stmt) {
        self.scoped(|this| match statement {
            Stmt::Local(local) => this.local(local),
            _ => {
                visit::visit_stmt(this, statement);
                this.forget_mutable_locals();
            }
        });
    }

    fn visit_expr(&mut self, expression: &Expr) {
        self.scoped(|this| {
            let outer = this.context.operators.take();
            let root = |this: &Self| {
                outer.clone().unwrap_or_else(|| Root {
                    bytes: code(expression),
                    is_operator: matches!(expression, Expr::Binary(_) | Expr::Unary(_)),
                    assigns: matches!(expression, Expr::Binary(it) if is_assignment(&it.op)),
                    is_known: this.is_known(expression),
                })
            };
            match expression {
                Expr::If(it) => this.scoped(|this| {
                    this.attributes(&it.attrs);
                    this.condition(&it.cond);
                }),
                Expr::While(it) => this.scoped(|this| {
                    this.attributes(&it.attrs);
                    this.condition(&it.cond);
                }),
                Expr::Call(it) => this.scoped(|this| {
                    this.attributes(&it.attrs);
                    this.arguments(expression, it.args.iter());
                }),
                Expr::MethodCall(it) => this.scoped(|this| {
                    this.attributes(&it.attrs);
                    this.arguments(expression, it.args.iter());
                }),
                _ => {}
            }
            this.context.promoted = match expression {
                Expr::Reference(it) => it.mutability.is_none(),
                Expr::Call(it) if !is_constructor(&it.func) => false,
                Expr::MethodCall(_) | Expr::Index(_) | Expr::Closure(_) => false,
                _ => this.context.promoted,
            };
            match expression {
                Expr::Binary(binary) if has_let(expression) => {
                    this.mark(Genre::BinaryOperator, bytes(&binary.op).start, None, false)
                        .in_let_chain = true;
                }
                Expr::Binary(binary) => {
                    let operands = constant_operands(binary);
                    this.operator(Genre::BinaryOperator, bytes(&binary.op).start, &root(this))
                        .operands = operands;
                    this.context.operators = Some(root(this));
                }
                Expr::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => {
                    this.operator(Genre::UnaryOperator, bytes(&unary.op).start, &root(this));
                    this.context.operators = Some(root(this));
                }
                Expr::Lit(it) => match &it.lit {
                    Lit::Bool(it) => {
                        _ = this.operator(Genre::Boolean, bytes(it).start, &root(this))
                    }
                    Lit::Int(it) => _ = this.operator(Genre::Integer, bytes(it).start, &root(this)),
                    _ => {}
                },
                Expr::Cast(_) => this.context.operators = Some(root(this)),
                Expr::Paren(_) => this.context.operators = outer.clone(),
                Expr::Range(_) => this.context.needs_parentheses = true,
                Expr::Index(_) => this.context.tracked = true,
                Expr::Call(_) | Expr::If(_) => this.context.tracked = false,
                Expr::MethodCall(_) => {
                    (this.context.tracked, this.context.inferred) = (false, true)
                }
                Expr::Const(_) => this.context.spot.compile_time = true,
                Expr::Closure(_) => {
                    (this.context.tracked, this.context.inferred) = (false, true);
                    this.context.spot.compile_time = false;
                    this.context.spot.in_const_fn = false;
                }
                _ => {}
            }
            visit::visit_expr(this, expression);
        });
    }

    fn visit_expr_repeat(&mut self, node: &syn::ExprRepeat) {
        self.visit_expr(&node.expr);
        self.context.spot.compile_time = true;
        self.visit_expr(&node.len);
    }

    fn visit_expr_match(&mut self, node: &syn::ExprMatch) {
        self.scoped(|this| {
            this.attributes(&node.attrs);
            this.arms(&node.arms);
        });
        self.context.tracked = false;
        visit::visit_expr_match(self, node);
    }

    fn visit_expr_struct(&mut self, node: &syn::ExprStruct) {
        if node.rest.is_some() {
            let switch = Switch::Round {
                expression: bytes(node),
                parenthesized: true,
            };
            for field in &node.fields {
                self.scoped(|this| {
                    this.attributes(&field.attrs);
                    let start = bytes(field).start;
                    this.mark(Genre::StructField, start, Some(switch.clone()), false);
                });
            }
        }
        visit::visit_expr_struct(self, node);
    }
}

fn has_let(expression: &Expr) -> bool {
    conjuncts(expression)
        .iter()
        .any(|it| matches!(it, Expr::Let(_)))
}

fn is_constructor(function: &Expr) -> bool {
    matches!(function, Expr::Path(it) if it.path.segments.last().is_some_and(|it| it.ident.to_string().starts_with(char::is_uppercase)))
}

/// What a `^` would take in the place of this `|`, if both are named constants or numbers.
fn constant_operands(binary: &syn::ExprBinary) -> Option<Operands> {
    let left = match &*binary.left {
        Expr::Binary(it) if matches!(it.op, BinOp::BitOr(_)) => &it.right,
        _ => &binary.left,
    };
    let is_constant = |it: &Expr| match it {
        Expr::Path(named) => named
            .path
            .segments
            .last()
            .is_some_and(|it| !it.ident.to_string().contains(char::is_lowercase)),
        other => matches!(other, Expr::Lit(_)),
    };
    let applies =
        matches!(binary.op, BinOp::BitOr(_)) && is_constant(left) && is_constant(&binary.right);
    let is_flag = |it: &Expr| match &*names::words(it) {
        [.., owner, _] => owner != "Self" && owner.starts_with(char::is_uppercase),
        _ => false,
    };
    applies.then(|| Operands {
        bytes: [bytes(left), bytes(&binary.right)],
        are_flags: is_flag(left) && is_flag(&binary.right),
    })
}

fn is_assignment(operator: &BinOp) -> bool {
    use BinOp::*;
    matches!(
        operator,
        AddAssign(_)
            | SubAssign(_)
            | MulAssign(_)
            | DivAssign(_)
            | RemAssign(_)
            | ShlAssign(_)
            | ShrAssign(_)
    )
}
