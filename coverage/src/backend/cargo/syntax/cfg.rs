//! The conditions of `#[cfg]` attributes.

use cargo_metadata::cargo_platform::CfgExpr;
use proc_macro2::TokenStream;
use syn::Attribute;

/// A configuration predicate.
#[derive(Clone, Debug)]
pub(crate) struct Cfg(CfgExpr);

impl Cfg {
    /// A condition of which nothing is known: it neither holds nor marks test code.
    pub fn unknown() -> Self {
        Self(CfgExpr::False)
    }

    pub fn all(parts: &[Self]) -> Self {
        Self(CfgExpr::All(parts.iter().map(|it| it.0.clone()).collect()))
    }

    /// The condition that `attribute` puts on its item. `#[test]` and the like mean `test`.
    pub fn of(attribute: &Attribute) -> Option<Self> {
        let text = match &*attribute.path().segments.last()?.ident.to_string() {
            "cfg" => attribute.parse_args::<TokenStream>().ok()?.to_string(),
            "test" | "bench" | "rstest" | "test_case" => "test".into(),
            _ => return None,
        };
        Some(text.parse().map_or(Self::unknown(), Self))
    }

    /// Whether no choice of features or target compiles this outside a test build.
    pub fn only_in_tests(&self) -> bool {
        value_outside_tests(&self.0) == Some(false)
    }

    /// Whether this holds with exactly these `options`, such as `unix` or `feature="hw"`.
    pub fn holds(&self, options: &[&str]) -> bool {
        self.0
            .matches(&Vec::from_iter(options.iter().flat_map(|it| it.parse())))
    }
}

/// `None` where the value depends on features or the target.
fn value_outside_tests(predicate: &CfgExpr) -> Option<bool> {
    let decided_by = |parts: &[CfgExpr], decisive: bool| {
        let values: Vec<_> = parts.iter().map(value_outside_tests).collect();
        match values.contains(&Some(decisive)) {
            true => Some(decisive),
            false => (!values.contains(&None)).then_some(!decisive),
        }
    };
    match predicate {
        CfgExpr::Value(it) => matches!(&*it.to_string(), "test" | "doctest").then_some(false),
        CfgExpr::Not(inner) => value_outside_tests(inner).map(|holds| !holds),
        CfgExpr::All(parts) => decided_by(parts, false),
        CfgExpr::Any(parts) => decided_by(parts, true),
        // Code under `cfg(false)` is listed as not built, and so must not pass for test code.
        CfgExpr::True | CfgExpr::False => None,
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
    #[case("all(test, target_has_atomic_load_store = \"8\")", true, false)]
    #[case("false", false, false)]
    fn conditions(#[case] text: &str, #[case] only_in_tests: bool, #[case] holds: bool) {
        let item: syn::ItemMod = syn::parse_str(&format!("#[cfg({text})] mod m;")).unwrap();
        let cfg = Cfg::of(&item.attrs[0]).unwrap();
        assert_eq!(cfg.only_in_tests(), only_in_tests);
        assert_eq!(cfg.holds(&["unix", "feature=\"hw\""]), holds);
    }
}
