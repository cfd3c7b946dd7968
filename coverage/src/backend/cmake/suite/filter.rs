//! The arguments after `--`, which choose among the tests.

use std::num::NonZeroUsize;

use super::case::Case;
use crate::Error;

#[derive(Default)]
pub(crate) struct TestFilter {
    names: Vec<String>,
    skipped: Vec<String>,
    is_exact: bool,
    pub threads: Option<NonZeroUsize>,
}

impl TestFilter {
    pub fn parse(arguments: &[String]) -> Result<Self, Error> {
        let (mut filter, mut arguments) = (Self::default(), arguments.iter());
        while let Some(argument) = arguments.next() {
            let bad = |why| Error::BadInput(format!("the test argument `{argument}` {why}"));
            let (flag, joined) = argument
                .split_once('=')
                .map_or((&**argument, None), |it| (it.0, Some(it.1)));
            let mut value = || joined.or_else(|| arguments.next().map(String::as_str));
            match flag {
                "--skip" => filter
                    .skipped
                    .push(value().ok_or_else(|| bad("needs a pattern"))?.into()),
                "--test-threads" => {
                    let count = value().and_then(|it| it.parse().ok());
                    filter.threads = Some(count.ok_or_else(|| bad("needs a number above 0"))?);
                }
                _ if argument == "--exact" => filter.is_exact = true,
                _ if !argument.starts_with('-') => filter.names.push(argument.clone()),
                _ => {
                    return Err(bad(
                        "is not supported. Use names, --skip, --exact or --test-threads",
                    ));
                }
            }
        }
        Ok(filter)
    }

    /// As the command that replays a failure does.
    pub fn names_exactly(&self, case: &Case) -> bool {
        self.is_exact && self.names.contains(&case.full_name())
    }

    /// An exact name may be that of a case, of its program, or of both.
    pub fn takes(&self, case: &Case) -> bool {
        let full = case.full_name();
        let matches = |pattern: &String| match self.is_exact {
            true => [&full, &case.name, &case.binary].contains(&pattern),
            false => full.contains(pattern),
        };
        (self.names.is_empty() || self.names.iter().any(matches))
            && !self.skipped.iter().any(matches)
    }
}
