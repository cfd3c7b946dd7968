//! A function's name, and what kind of value it returns.

use std::ops::Range;
use std::rc::Rc;

use crate::backend::cmake::syntax::{Node, UNKNOWN_TYPE};

#[derive(Debug, PartialEq)]
pub(crate) struct Function {
    /// With its classes.
    pub name: String,
    pub tokens: Range<usize>,
    pub is_device: bool,
    pub is_constexpr: bool,
    /// False if a macro defines it.
    pub is_written: bool,
}

impl Function {
    pub(super) fn new(definition: Node, is_device: bool, is_constexpr: bool) -> Self {
        let is_class = |it: &Node| {
            matches!(
                it.kind(),
                "class_specifier" | "struct_specifier" | "union_specifier"
            )
        };
        let classes = definition
            .upwards()
            .filter(is_class)
            .filter_map(|it| it.child("name"));
        let name = declarators(definition).last().into_iter().chain(classes);
        let mut parts = Vec::from_iter(name.map(plain_name));
        parts.reverse();
        let pieces = definition.pieces();
        Self {
            name: parts.join("::"),
            tokens: pieces[0].from.start..pieces[pieces.len() - 1].from.end,
            is_device,
            is_constexpr,
            is_written: true,
        }
    }
}

/// Without template arguments.
fn plain_name(name: Node) -> String {
    let part = |role| name.child(role).map(plain_name).unwrap_or_default();
    match name.kind() {
        "qualified_identifier" => format!("{}::{}", part("scope"), part("name")),
        "template_type" | "template_function" | "template_method" => part("name"),
        "operator_cast" => format!("operator {}", part("type")),
        _ => name.text(),
    }
}

/// From the outermost to the name.
fn declarators(declaration: Node) -> impl Iterator<Item = Node> {
    std::iter::successors(declaration.child("declarator"), |it| match it.kind() {
        "reference_declarator" | "parenthesized_declarator" => it.children().next_back(),
        "operator_cast" => None,
        _ => it.child("declarator"),
    })
}

pub(super) fn has_specifier(declaration: Node, word: &str) -> bool {
    let mut children = declaration.children();
    children.any(|it| matches!(it.pieces(), [only] if &*only.text == word))
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Returns {
    Nothing,
    Bool,
    Pointer,
    /// A number. If the type has a name of its own, as an enum has, a value needs a cast to it.
    Scalar(Option<Rc<str>>),
    /// A class or a struct, or a type that is declared elsewhere.
    Object(Rc<str>),
    /// A reference, or a type that the compiler deduces.
    #[default]
    Unknown,
}

impl Returns {
    /// For a function's definition or a lambda.
    pub fn of(function: Node, is_scalar: &dyn Fn(&str) -> bool) -> Self {
        let head = function
            .child("declarator")
            .into_iter()
            .flat_map(Node::descendants);
        let mut head =
            head.filter(|it| matches!(it.kind(), "trailing_return_type" | "operator_cast"));
        let typed = match head.next() {
            Some(arrow) if arrow.kind() == "trailing_return_type" => {
                arrow.children().next_back().unwrap_or(arrow)
            }
            cast => cast.unwrap_or(function),
        };
        let has = |kind| declarators(typed).any(|it| it.kind().ends_with(kind));
        let Some(base) = typed.child("type") else {
            let returns_value =
                |it: Node| it.kind() == "return_statement" && it.children().next().is_some();
            return if function.descendants().any(returns_value) {
                Self::Unknown
            } else {
                Self::Nothing
            };
        };
        let name = base.text();
        let last = name.rsplit([':', ' ']).next().unwrap_or_default();
        match (base.kind(), &*name) {
            _ if has("reference_declarator")
                || last.ends_with("reference")
                || name.contains(UNKNOWN_TYPE) =>
            {
                Self::Unknown
            }
            _ if has("pointer_declarator") => Self::Pointer,
            (_, "void") => Self::Nothing,
            (_, "auto") => Self::Unknown,
            (_, "bool" | "_Bool") => Self::Bool,
            ("primitive_type" | "sized_type_specifier", _) => Self::Scalar(None),
            ("enum_specifier", _) => Self::Scalar(Some(name.into())),
            _ if is_scalar(last) || super::scalars::is_well_known(last) => {
                Self::Scalar(Some(name.into()))
            }
            _ => Self::Object(name.into()),
        }
    }
}
