//! Proves that a mutant does what the original does.

use std::collections::{HashMap, HashSet};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{BinOp, Block, Expr, FnArg, Lit, Pat, Stmt, Type};

use super::Declarations;
use crate::backend::cargo::syntax::{SourceText, bytes, contents_of, names};
use crate::model::{Genre, Mutant};

/// How deep constants may be made from constants. It also ends a circle of namesakes.
const DEPTH: usize = 16;
const ANY: u128 = u128::MAX;

/// The operators of one file that another can replace to no effect, by their first byte.
pub(crate) struct Proofs(HashSet<(usize, &'static str)>);

impl Proofs {
    pub fn of(file: &syn::File, declarations: &Declarations) -> Self {
        let mut prover = Prover {
            declarations,
            variables: HashMap::new(),
            proofs: HashSet::new(),
        };
        prover.visit_file(file);
        Self(prover.proofs)
    }

    pub fn covers(&self, source: &SourceText, mutant: &Mutant) -> bool {
        let Some(range) = source.range(mutant.span) else {
            return false;
        };
        match mutant.genre {
            Genre::BinaryOperator => self.0.contains(&(range.start, &*mutant.replacement)),
            Genre::FnValue => {
                let [old, new] =
                    [&source.text[range], &mutant.replacement].map(|it| it.parse().map(by_value));
                old.is_ok_and(|old| new.is_ok_and(|new| old == new))
            }
            _ => false,
        }
    }
}

/// The tokens, with each number spelled by its value.
fn by_value(tokens: TokenStream) -> String {
    let spell = |token| match token {
        TokenTree::Group(it) => format!("{:?}({})", it.delimiter(), by_value(it.stream())),
        TokenTree::Literal(it) => match Lit::new(it.clone()) {
            Lit::Int(number) => number.base10_digits().into(),
            Lit::Byte(byte) => byte.value().to_string(),
            Lit::Float(number) => number
                .base10_parse::<f64>()
                .map_or(it.to_string(), |it| it.to_string()),
            _ => it.to_string(),
        },
        other => other.to_string(),
    };
    Vec::from_iter(tokens.into_iter().map(spell)).join(" ")
}

struct Prover<'a> {
    declarations: &'a Declarations<'a>,
    /// The bits that each variable in scope may have set.
    variables: HashMap<String, u128>,
    proofs: HashSet<(usize, &'static str)>,
}

impl Prover<'_> {
    /// The value of a constant expression that is not negative.
    fn value(&self, expression: &Expr, depth: usize) -> Option<u128> {
        let of = |inner| self.value(inner, depth.checked_sub(1)?);
        match expression {
            Expr::Lit(it) => match &it.lit {
                Lit::Int(number) => number.base10_parse().ok(),
                Lit::Byte(byte) => Some(byte.value().into()),
                _ => None,
            },
            Expr::Paren(it) => of(&it.expr),
            Expr::Path(it) => match self.declarations.values(&it.path) {
                [first, rest @ ..] => {
                    of(first).filter(|value| rest.iter().all(|it| of(it) == Some(*value)))
                }
                [] => None,
            },
            Expr::Binary(it) => {
                let (left, right) = (of(&it.left)?, of(&it.right)?);
                match it.op {
                    BinOp::Add(_) => left.checked_add(right),
                    BinOp::Sub(_) => left.checked_sub(right),
                    BinOp::Mul(_) => left.checked_mul(right),
                    BinOp::BitOr(_) => Some(left | right),
                    BinOp::Shl(_) => left.checked_shl(right.try_into().ok()?),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The bits that `expression` may have set.
    fn bits(&self, expression: &Expr, depth: usize) -> u128 {
        let of = |inner| {
            depth
                .checked_sub(1)
                .map_or(ANY, |depth| self.bits(inner, depth))
        };
        let of_block = |block: &'_ Block| match &*block.stmts {
            [Stmt::Expr(last, None)] => depth
                .checked_sub(1)
                .map_or(ANY, |depth| self.bits(last, depth)),
            _ => ANY,
        };
        if let Some(value) = self.value(expression, depth) {
            return value;
        }
        match expression {
            Expr::Paren(it) => of(&it.expr),
            Expr::Block(it) => of_block(&it.block),
            // A `let` in the condition may give a name a new value.
            Expr::If(it) if !names::words(&it.cond).contains(&"let".into()) => it
                .else_branch
                .as_ref()
                .map_or(ANY, |other| of_block(&it.then_branch) | of(&other.1)),
            Expr::Path(it) => match self.variables.get(&names::text(it)) {
                Some(&bits) => bits,
                None => self
                    .declarations
                    .values(&it.path)
                    .iter()
                    .map(|it| of(it))
                    .reduce(|a, b| a | b)
                    .unwrap_or(ANY),
            },
            Expr::Cast(it) => converted(of(&it.expr), &names::text(&it.ty)),
            Expr::Call(it) if it.args.len() == 1 => {
                match names::text(&it.func).strip_suffix("::from") {
                    Some(name) if bits_of(name) != ANY => converted(of(&it.args[0]), name),
                    _ => ANY,
                }
            }
            Expr::Binary(it) => {
                let shift = self
                    .value(&it.right, depth)
                    .and_then(|it| u32::try_from(it).ok());
                match it.op {
                    BinOp::BitAnd(_) => of(&it.left) & of(&it.right),
                    BinOp::BitOr(_) | BinOp::BitXor(_) => of(&it.left) | of(&it.right),
                    BinOp::Shl(_) => shift
                        .and_then(|by| of(&it.left).checked_shl(by))
                        .map(|bits| {
                            if is_conversion(&it.left) {
                                bits
                            } else {
                                with_sign(bits)
                            }
                        })
                        .unwrap_or(ANY),
                    _ => ANY,
                }
            }
            _ => ANY,
        }
    }

    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let outer = self.variables.clone();
        visit(self);
        self.variables = outer;
    }

    /// `bits` are those of the first value, which only an immutable variable keeps.
    fn declare(&mut self, pattern: &Pat, of_type: Option<&Type>, bits: u128) {
        match pattern {
            Pat::Type(it) => self.declare(&it.pat, Some(&it.ty), bits),
            Pat::Ident(it) => {
                let bits = if it.mutability.is_some() { ANY } else { bits };
                let of_type = of_type.map_or(ANY, |it| bits_of(&names::text(it)));
                self.variables.insert(it.ident.to_string(), bits & of_type);
            }
            _ => self.visit_pat(pattern),
        }
    }
}

fn bits_of(type_name: &str) -> u128 {
    match type_name {
        "bool" => 1,
        "u8" => u8::MAX.into(),
        "u16" => u16::MAX.into(),
        "u32" => u32::MAX.into(),
        "u64" | "usize" => u64::MAX.into(),
        _ => ANY,
    }
}

/// A negative number counts as having all higher bits set, as it has once it is widened. So only
/// the conversions that can't make one say anything.
fn converted(bits: u128, type_name: &str) -> u128 {
    match bits_of(type_name) {
        ANY => ANY,
        unsigned => bits & unsigned,
    }
}

fn is_conversion(expression: &Expr) -> bool {
    match expression {
        Expr::Paren(it) => is_conversion(&it.expr),
        other => matches!(other, Expr::Cast(_) | Expr::Call(_)),
    }
}

/// A shift may move a bit into the sign of a type that is not known here.
fn with_sign(bits: u128) -> u128 {
    let signs = bits & (1 << 7 | 1 << 15 | 1 << 31 | 1 << 63);
    bits | ANY.checked_shl(signs.trailing_zeros()).unwrap_or(0)
}

impl Visit<'_> for Prover<'_> {
    fn visit_expr_binary(&mut self, node: &syn::ExprBinary) {
        let right = self.value(&node.right, DEPTH);
        let replacement = match node.op {
            BinOp::BitOr(_) => {
                // `^` binds tighter than `|`, so it takes only the nearest operand on its left.
                let left = match &*node.left {
                    Expr::Binary(it) if matches!(it.op, BinOp::BitOr(_)) => &it.right,
                    _ => &node.left,
                };
                (self.bits(left, DEPTH) & self.bits(&node.right, DEPTH) == 0).then_some("^")
            }
            BinOp::Shl(_) if right == Some(0) => Some(">>"),
            BinOp::Shr(_) if right == Some(0) => Some("<<"),
            BinOp::Add(_) if right == Some(0) => Some("-"),
            BinOp::Sub(_) if right == Some(0) => Some("+"),
            BinOp::Mul(_) if right == Some(1) => Some("/"),
            BinOp::Div(_) if right == Some(1) => Some("*"),
            _ => None,
        };
        self.proofs
            .extend(replacement.map(|it| (bytes(&node.op).start, it)));
        visit::visit_expr_binary(self, node);
    }

    fn visit_signature(&mut self, node: &syn::Signature) {
        for parameter in &node.inputs {
            if let FnArg::Typed(it) = parameter {
                self.declare(&it.pat, Some(&it.ty), ANY);
            }
        }
    }

    fn visit_item(&mut self, node: &syn::Item) {
        self.scoped(|this| visit::visit_item(this, node));
    }

    fn visit_impl_item(&mut self, node: &syn::ImplItem) {
        self.scoped(|this| visit::visit_impl_item(this, node));
    }

    fn visit_item_macro(&mut self, node: &syn::ItemMacro) {
        contents_of(&node.mac)
            .iter()
            .for_each(|it| self.visit_item(&it.0));
    }

    fn visit_block(&mut self, node: &Block) {
        self.scoped(|this| visit::visit_block(this, node));
    }

    fn visit_local(&mut self, node: &syn::Local) {
        node.init.iter().for_each(|it| self.visit_local_init(it));
        let bits = node
            .init
            .as_ref()
            .map_or(ANY, |it| self.bits(&it.expr, DEPTH));
        self.declare(&node.pat, None, bits);
    }

    /// Any other pattern may give a name a new value.
    fn visit_pat_ident(&mut self, node: &syn::PatIdent) {
        self.variables.insert(node.ident.to_string(), ANY);
        visit::visit_pat_ident(self, node);
    }
}
