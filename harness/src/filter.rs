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

    /// What no case has, for the error about a `text` that selects nothing.
    fn describe_match(text: &str) -> String {
        format!("{text:?} in its name or as a rule")
    }
}

/// The values of `--case`. With none, every case is selected.
///
/// A value selects the case of exactly that name. If there is none, it selects the cases of
/// that rule, or else those that have it in their name.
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
            let is_name = |case: &T| case.name() == *text;
            let is_rule = |case: &T| case.rules().iter().any(|it| it.eq_ignore_ascii_case(text));
            let is_in_name = |case: &T| case.has_in_name(text);
            let readings: [&dyn Fn(&T) -> bool; 3] = [&is_name, &is_rule, &is_in_name];
            let Some(matches) = readings.into_iter().find(|it| cases.iter().any(it)) else {
                let wanted = T::describe_match(text);
                let example = cases.first().map(T::name).unwrap_or_default();
                let message = format!("no case has {wanted}; a name is like {example}");
                return Err(Error::BadInput(message));
            };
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
    #[case(&["twice"], Some("flush"))]
    #[case(&["flush", "R1"], Some("put flush"))]
    #[case(&["flush", "get"], None)]
    fn a_value_is_a_whole_name_or_else_a_rule_or_else_part_of_a_name(
        #[case] values: &[&str],
        #[case] expected: Option<&str>,
    ) {
        let cases = vec![("put", "R1"), ("put_twice", "R12"), ("flush", "twice")];
        let selected = CaseFilter::new(values.iter().copied()).select(cases).ok();
        let names = selected.map(|cases| cases.iter().map(|it| it.0).collect::<Vec<_>>().join(" "));
        assert_eq!(names.as_deref(), expected);
    }
}
