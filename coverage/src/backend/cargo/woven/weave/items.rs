//! The functions and constants that mutants lie in.

use std::ops::Range;

use syn::visit::{self, Visit};
use syn::{Attribute, Block, Expr, ItemConst, ReturnType, Signature, Stmt, Type};

use crate::backend::cargo::syntax::bytes;

pub(super) const PRIMITIVES: [&str; 14] = [
    "u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128", "isize", "bool",
    "char",
];

pub(super) struct Function {
    /// With its attributes.
    pub whole: Range<usize>,
    /// From the first statement to the closing brace, without it.
    pub body: Range<usize>,
    /// Set for a `const fn`.
    pub constant: Option<Declaration>,
    pub returns: Returns,
    /// Whether a second copy of the body can stand beside the first.
    pub copyable: bool,
    /// Whether the body declares names, which a mutant's value must not see.
    pub has_items: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Returns {
    Named,
    /// `impl Iterator`, from the body's last expression only.
    Iterator,
    /// Any other type with an `impl` in it.
    Opaque,
}

/// An item that can be declared a second time under another name.
#[derive(Clone)]
pub(super) struct Declaration {
    /// From `const` to the end.
    pub text: Range<usize>,
    pub name: Range<usize>,
    /// The attributes that the second declaration needs too.
    pub attributes: Vec<Range<usize>>,
    /// Whether it is a constant whose value `!=` compares at compile time.
    pub comparable: bool,
}

impl Function {
    /// Adds one more copy of the body to the bytes that are `copied`, if that stays within `limit`.
    pub fn reserve(&self, copied: &mut usize, limit: usize) -> bool {
        let fits = self.copyable && *copied + self.body.len() <= limit;
        if fits {
            *copied += self.body.len();
        }
        fits
    }
    pub fn of(attributes: &[Attribute], signature: &Signature, block: &Block) -> Self {
        let close = block.brace_token.span.close().byte_range();
        let start = bytes(signature).start;
        let inside = Contents::of(|it| it.visit_block(block));
        let output = Contents::of(|it| it.visit_return_type(&signature.output));
        let returns = match &signature.output {
            _ if !output.opaque_type => Returns::Named,
            ReturnType::Type(_, returned)
                if matches!(**returned, Type::ImplTrait(_)) && !inside.early_return =>
            {
                Returns::Iterator
            }
            _ => Returns::Opaque,
        };
        let first_attribute = attributes.first().map_or(start, |it| bytes(it).start);
        let first_statement = (block.stmts.first()).map_or(close.start, |it| bytes(it).start);
        let is_const = signature.constness.is_some() && !inside.global_item;
        Self {
            whole: first_attribute.min(start)..close.end,
            body: first_statement..close.start,
            constant: is_const.then(|| Declaration {
                text: start..close.end,
                name: bytes(&signature.ident),
                attributes: inherited(attributes),
                comparable: false,
            }),
            copyable: returns == Returns::Named && !inside.global_item,
            returns,
            has_items: block.stmts.iter().any(|it| matches!(it, Stmt::Item(_))),
        }
    }
}

impl Declaration {
    pub fn of(item: &ItemConst) -> Option<Self> {
        let comparable = matches!(&*item.ty, Type::Path(named) if PRIMITIVES.iter().any(|name| named.path.is_ident(name)));
        (!declares_global_item(&item.expr)).then(|| Self {
            text: bytes(&item.const_token).start..bytes(&item.semi_token).end,
            name: bytes(&item.ident),
            attributes: inherited(&item.attrs),
            comparable,
        })
    }
}

pub(super) fn declares_global_item(value: &Expr) -> bool {
    Contents::of(|it| it.visit_expr(value)).global_item
}

/// The last name in the type that `node` is for.
pub(super) fn owner(node: &syn::ItemImpl) -> Option<String> {
    match &*node.self_ty {
        Type::Path(named) => named.path.segments.last().map(|it| it.ident.to_string()),
        _ => None,
    }
}

pub(super) fn inherited(attributes: &[Attribute]) -> Vec<Range<usize>> {
    let is_inherited = |it: &&Attribute| {
        matches!(it.style, syn::AttrStyle::Outer)
            && ["cfg", "allow", "track_caller"]
                .iter()
                .any(|name| it.path().is_ident(name))
    };
    attributes.iter().filter(is_inherited).map(bytes).collect()
}

#[derive(Default)]
struct Contents {
    /// An `impl` or an exported symbol, which is visible wherever it is declared.
    global_item: bool,
    opaque_type: bool,
    early_return: bool,
}

impl Contents {
    fn of(visit: impl FnOnce(&mut Self)) -> Self {
        let mut contents = Self::default();
        visit(&mut contents);
        contents
    }
}

impl Visit<'_> for Contents {
    fn visit_item_impl(&mut self, _: &syn::ItemImpl) {
        self.global_item = true;
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        let mut exports = "no_mangle export_name link_section macro_export unsafe".split(' ');
        self.global_item |= exports.any(|name| attribute.path().is_ident(name));
    }

    fn visit_type_impl_trait(&mut self, _: &syn::TypeImplTrait) {
        self.opaque_type = true;
    }

    fn visit_expr_return(&mut self, node: &syn::ExprReturn) {
        self.early_return = true;
        visit::visit_expr_return(self, node);
    }

    fn visit_expr_closure(&mut self, node: &syn::ExprClosure) {
        let before = self.early_return;
        visit::visit_expr_closure(self, node);
        self.early_return = before;
    }
}
