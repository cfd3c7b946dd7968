//! Walks a file, and makes an edit wherever one of our operators fits.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, BinOp, Block, Expr, FnArg, Lit, Pat, ReturnType, Signature, Stmt, Token};

use super::{Declarations, Edit, noise};
use crate::backend::cargo::syntax::{
    SourceText, bytes, code, conjuncts, contents_of, is_skipped, names,
};
use crate::model::{Function, Genre, Operator};

/// Of a longer array of plain values, only the first and the last are changed.
const SHORT_ARRAY: usize = 16;
/// How many characters of code a mutant's name quotes.
const QUOTED: usize = 50;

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
    fn add(
        &mut self,
        (operator, genre): (Operator, Genre),
        range: Range<usize>,
        replacement: String,
        change: String,
    ) {
        self.edits.push(Edit {
            operator,
            genre,
            range,
            replacement,
            change,
            function: self.body.function.clone(),
        });
    }

    fn replace(&mut self, kind: (Operator, Genre), range: Range<usize>, replacement: String) {
        let change = format!(
            "replace {} with {replacement}",
            &self.source.text[range.clone()]
        );
        self.add(kind, range, replacement, change);
    }

    /// The start of some code, spelled the same however its lines are broken.
    fn quote(&self, range: &Range<usize>) -> String {
        let line = names::compact(&self.source.one_line(range.clone()));
        // What a formatter may add or remove doesn't count.
        let mut counted = line.char_indices().filter(|it| !" ,;{}".contains(it.1));
        match counted.nth(QUOTED) {
            Some((end, _)) => format!("{}...", line[..end].trim_end()),
            None => line,
        }
    }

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

    /// The edit keeps the code in the text, so that it still gives types to the code around it.
    fn delete(&mut self, expression: &Expr) {
        let range = code(expression);
        let (line, quoted) = (self.source.one_line(range.clone()), self.quote(&range));
        let kind = (Operator::Statements, Genre::Statement);
        self.add(
            kind,
            range,
            format!("if false {{ {line}; }}"),
            format!("delete {quoted}"),
        );
    }

    fn statement(&mut self, expression: &Expr, value: Value) {
        if !self.has_effect(expression) {
            return;
        }
        self.delete(expression);
        let range = code(expression);
        let function = self.body.function.as_ref();
        // Only a formatter that has already failed can notice.
        let formats = function.is_some_and(|it| {
            it.return_type.ends_with("fmt::Result") || it.function_name.ends_with("::fmt")
        });
        if let Expr::Try(tried) = expression
            && !formats
        {
            let inner = range.start..bytes(&tried.question_token).start;
            let (line, quoted) = (self.source.one_line(inner.clone()), self.quote(&inner));
            let ends_statement = value == Value::Dropped
                && !self.source.text[..range.start].trim_end().ends_with('=')
                && self.source.text[range.end..].trim_start().starts_with(';');
            let replacement = format!("{}_ = {line}", if ends_statement { "let " } else { "" });
            let kind = (Operator::Errors, Genre::IgnoredError);
            self.add(
                kind,
                range,
                replacement,
                format!("ignore the error of {quoted}"),
            );
        }
    }

    /// Whether `expression` is a call or an assignment that the code after it can do without.
    fn has_effect(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Call(_) | Expr::MethodCall(_) => {
                let name = noise::callee(expression).map_or(String::new(), ToString::to_string);
                let is_foreign =
                    matches!(expression, Expr::Call(_)) && !self.declarations.has_function(&name);
                !(is_foreign && noise::is_exit(&name)
                    || self.body.moves && name == "drop"
                    || self.declarations.diverges(&name)
                    || self.skipped_calls.contains(&name))
            }
            Expr::Assign(it) => {
                let is_variable = matches!(*it.left, Expr::Path(_) | Expr::Tuple(_));
                !is_variable
                    || names::words(&it.left)
                        .iter()
                        .all(|it| !self.body.deferred.contains(it))
            }
            Expr::Binary(it) => {
                let operator = names::text(&it.op);
                operator.ends_with('=') && !["==", "!=", "<=", ">="].contains(&&*operator)
            }
            Expr::Try(it) => noise::callee(&it.expr)
                .is_none_or(|it| !self.skipped_calls.contains(&it.to_string())),
            Expr::Await(_) => true,
            _ => false,
        }
    }

    fn condition(&mut self, condition: &Expr, values: &[bool]) {
        let kind = (Operator::Conditions, Genre::Condition);
        let parts = conjuncts(condition);
        let is_chain = parts.iter().any(|it| matches!(it, Expr::Let(_)));
        for part in if is_chain { parts } else { vec![condition] } {
            let is_constant = matches!(part, Expr::Lit(_))
                || matches!(part, Expr::Macro(it) if it.mac.path.is_ident("cfg"));
            if is_constant || matches!(part, Expr::Let(_)) {
                continue;
            }
            let range = bytes(part);
            let (line, quoted) = (self.source.one_line(range.clone()), self.quote(&range));
            for value in values {
                let edit = format!("{value} {} ({line})", if *value { "||" } else { "&&" });
                let edit = if is_chain { format!("({edit})") } else { edit };
                self.add(
                    kind,
                    range.clone(),
                    edit,
                    format!("replace condition {quoted} with {value}"),
                );
            }
        }
        self.visit_expr(condition);
    }

    fn literal(&mut self, literal: &Lit) {
        match literal {
            Lit::Bool(it) => self.replace(
                (Operator::Booleans, Genre::Boolean),
                bytes(it),
                (!it.value).to_string(),
            ),
            Lit::Int(it) if !it.suffix().starts_with('f') => {
                let Ok(value) = it.base10_parse::<u128>() else {
                    return;
                };
                // One more than the largest value of a type would not fit it. Nor would 129 in `-128`.
                let is_limit = |bits: u32| {
                    [
                        u128::MAX >> (128 - bits),
                        u128::MAX >> (129 - bits),
                        1 << (bits - 1),
                    ]
                    .contains(&value)
                };
                let new = if [8, 16, 32, 64, 128].into_iter().any(is_limit) {
                    value - 1
                } else {
                    value + 1
                };
                let digits = match self.source.text[bytes(it)].get(..2) {
                    Some("0x") => format!("{new:#x}"),
                    Some("0o") => format!("{new:#o}"),
                    Some("0b") => format!("{new:#b}"),
                    _ => new.to_string(),
                };
                self.replace(
                    (Operator::Integers, Genre::Integer),
                    bytes(it),
                    digits + it.suffix(),
                );
            }
            _ => {}
        }
    }

    /// cargo-mutants already turns `<` into `<=`, and `>` into `>=`.
    fn boundary(&mut self, operator: &BinOp) {
        let replacement = match operator {
            BinOp::Le(_) => "<",
            BinOp::Ge(_) => ">",
            _ => return,
        };
        self.replace(
            (Operator::Boundaries, Genre::BinaryOperator),
            bytes(operator),
            replacement.into(),
        );
    }

    fn arguments(&mut self, call: &Expr, arguments: &Punctuated<Expr, Token![,]>) {
        let Some(name) = noise::callee(call).filter(|it| !noise::is_symmetric(&it.to_string()))
        else {
            return;
        };
        let is_method = matches!(call, Expr::MethodCall(_));
        for (index, (first, second)) in arguments.iter().zip(arguments.iter().skip(1)).enumerate() {
            let type_of = |it: &Expr| match it {
                Expr::Path(named) => self
                    .body
                    .parameters
                    .get(&names::text(named))
                    .filter(|it| !it.contains("impl ")),
                _ => None,
            };
            let declared = self
                .declarations
                .takes_alike(name, is_method, arguments.len(), index);
            if !declared
                .unwrap_or_else(|| type_of(first).is_some() && type_of(first) == type_of(second))
            {
                continue;
            }
            let ranges = [bytes(first), bytes(second)];
            let [first, second] = ranges.clone().map(|it| self.source.one_line(it));
            if first != second {
                let change = format!(
                    "swap arguments {} and {} of {name}",
                    self.quote(&ranges[0]),
                    self.quote(&ranges[1])
                );
                let kind = (Operator::Arguments, Genre::Arguments);
                self.add(
                    kind,
                    ranges[0].start..ranges[1].end,
                    format!("{second}, {first}"),
                    change,
                );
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
