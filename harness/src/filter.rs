//! Which cases `--case` selects.

use crate::error::Error;

/// A case, as `--case` sees it.
pub trait Selectable {
    /// Its whole name.
    fn name(&self) -> String;

    /// The ids of the rules that it checks.
    fn rules(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether `text` is a part of its name.
    fn has_in_name(&self, text: &str) -> bool {
        self.name().contains(text)
    }
}

/// The values of `--case`. With none, every case is selected.
///
/// A value selects the case of exactly that name. If there is none, it selects the cases that
/// have it as a rule or in their name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CaseFilter(Vec<String>);

impl CaseFilter {
    /// A filter that selects what any of `values` does.
    pub fn new(values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(values.into_iter().map(Into::into).collect())
    }

    /// Whether a value is the whole name of `case`.
    pub fn names(&self, case: &impl Selectable) -> bool {
        self.0.contains(&case.name())
    }

    /// The selected cases, in their order. A value that selects none is bad input.
    pub fn select<T: Selectable>(&self, cases: Vec<T>) -> Result<Vec<T>, Error> {
        let mut selected = vec![self.0.is_empty(); cases.len()];
        for text in &self.0 {
            let is_whole_name = cases.iter().any(|case| case.name() == *text);
            let has_rule = |case: &T| case.rules().iter().any(|it| it.eq_ignore_ascii_case(text));
            let matches = |case: &T| match is_whole_name {
                true => case.name() == *text,
                false => has_rule(case) || case.has_in_name(text),
            };
            if !cases.iter().any(matches) {
                let example = cases.first().map(T::name).unwrap_or_default();
                return Err(Error::BadInput(format!(
                    "no case has {text:?} in its name or as a rule; a name is like {example}"
                )));
            }
            for (selected, case) in selected.iter_mut().zip(&cases) {
                *selected |= matches(case);
            }
        }
        let marked = cases.into_iter().zip(selected);
        Ok(marked.filter_map(|(case, on)| on.then_some(case)).collect())
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    impl Selectable for (&str, &str) {
        fn name(&self) -> String {
            self.0.into()
        }

        fn rules(&self) -> Vec<String> {
            vec![self.1.into()]
        }
    }

    #[rstest]
    #[case(&[], Some("put put_twice flush"))]
    #[case(&["put"], Some("put"))]
    #[case(&["pu"], Some("put put_twice"))]
    #[case(&["r1"], Some("put"))]
    #[case(&["flush", "R1"], Some("put flush"))]
    #[case(&["flush", "get"], None)]
    fn a_value_is_a_whole_name_or_else_a_rule_or_part_of_a_name(
        #[case] values: &[&str],
        #[case] expected: Option<&str>,
    ) {
        let cases = vec![("put", "R1"), ("put_twice", "R12"), ("flush", "R2")];
        let selected = CaseFilter::new(values.iter().copied()).select(cases).ok();
        let names = selected.map(|cases| cases.iter().map(|it| it.0).collect::<Vec<_>>().join(" "));
        assert_eq!(names.as_deref(), expected);
    }
}
