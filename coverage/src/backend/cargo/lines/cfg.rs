//! The conditions of `#[cfg]` attributes.

use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, ExprLit, Lit, Meta, Token};

/// A configuration predicate.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cfg {
    /// As `rustc --print cfg` writes it: `unix` or `feature="hw"`.
    Set(String),
    Not(Box<Cfg>),
    All(Vec<Cfg>),
    Any(Vec<Cfg>),
}

impl Cfg {
    /// A condition of which nothing is known.
    pub fn unknown() -> Self {
        Self::Set(String::new())
    }

    /// The condition that `attribute` puts on its item. `#[test]` and its kin mean `test`.
    pub fn of(attribute: &Attribute) -> Option<Self> {
        match &*attribute.path().segments.last()?.ident.to_string() {
            "cfg" => Some(
                attribute
                    .parse_args()
                    .map_or(Self::unknown(), |meta| Self::parse(&meta)),
            ),
            "test" | "bench" | "rstest" | "test_case" => Some(Self::Set("test".into())),
            _ => None,
        }
    }

    fn parse(meta: &Meta) -> Self {
        let name = meta
            .path()
            .get_ident()
            .map(ToString::to_string)
            .unwrap_or_default();
        match meta {
            Meta::Path(_) => Self::Set(name),
            Meta::NameValue(pair) => match &pair.value {
                Expr::Lit(ExprLit {
                    lit: Lit::Str(value),
                    ..
                }) => Self::Set(format!("{name}=\"{}\"", value.value())),
                _ => Self::unknown(),
            },
            Meta::List(list) => {
                let parts = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
                match (
                    &*name,
                    parts.map(|parts| parts.iter().map(Self::parse).collect()),
                ) {
                    ("all", Ok(parts)) => Self::All(parts),
                    ("any", Ok(parts)) => Self::Any(parts),
                    ("not", Ok(parts)) => Self::Not(Box::new(Self::All(parts))),
                    _ => Self::unknown(),
                }
            }
        }
    }

    /// Whether no choice of features or target compiles this outside a test build.
    pub fn only_in_tests(&self) -> bool {
        self.eval(&|name| ["test", "doctest"].contains(&name).then_some(false)) == Some(false)
    }

    /// Whether this holds when exactly the names that `is_set` accepts are set.
    pub fn holds(&self, is_set: &dyn Fn(&str) -> bool) -> bool {
        self.eval(&|name| Some(is_set(name))) == Some(true)
    }

    /// `None` where the answer depends on a name that `value` doesn't know.
    fn eval(&self, value: &dyn Fn(&str) -> Option<bool>) -> Option<bool> {
        let decided_by = |parts: &[Self], decisive: bool| {
            let values: Vec<_> = parts.iter().map(|part| part.eval(value)).collect();
            if values.contains(&Some(decisive)) {
                Some(decisive)
            } else {
                (!values.contains(&None)).then_some(!decisive)
            }
        };
        match self {
            Self::Set(name) => value(name),
            Self::Not(inner) => inner.eval(value).map(|holds| !holds),
            Self::All(parts) => decided_by(parts, false),
            Self::Any(parts) => decided_by(parts, true),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::Cfg;

    #[rstest]
    #[case("test", true, false)]
    #[case("all(unix, test)", true, false)]
    #[case("not(not(test))", true, false)]
    #[case("any(test, doctest)", true, false)]
    #[case("not(test)", false, true)]
    #[case("any(test, feature = \"hw\")", false, true)]
    #[case("any(test, feature = \"test\")", false, false)]
    #[case("all(unix, not(windows),)", false, true)]
    fn conditions(#[case] text: &str, #[case] only_in_tests: bool, #[case] holds: bool) {
        let cfg = Cfg::parse(&syn::parse_str(text).unwrap());
        assert_eq!(cfg.only_in_tests(), only_in_tests);
        assert_eq!(
            cfg.holds(&|name| ["unix", "feature=\"hw\""].contains(&name)),
            holds
        );
    }
}
