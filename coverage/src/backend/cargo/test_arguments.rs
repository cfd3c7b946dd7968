//! The arguments after `--`, in the form that both nextest and the doctests take.

use std::num::NonZeroUsize;

use crate::Error;

/// They add ignored tests, so the command that runs one test again needs them too.
pub(super) const FOR_IGNORED: [&str; 2] = ["--ignored", "--include-ignored"];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TestArguments {
    /// The filters and flags that choose tests.
    pub selection: Vec<String>,
    /// `--test-threads`, which nextest takes only before the `--`.
    pub threads: Option<NonZeroUsize>,
}

impl TestArguments {
    pub fn parse(arguments: &[String]) -> Result<Self, Error> {
        let (mut parsed, mut arguments) = (Self::default(), arguments.iter());
        while let Some(argument) = arguments.next() {
            let bad = |why| Error::BadInput(format!("the test argument `{argument}` {why}"));
            let (flag, joined) = match argument.split_once('=') {
                Some((flag, value)) => (flag, Some(value)),
                None => (&**argument, None),
            };
            let mut value = || joined.or_else(|| arguments.next().map(String::as_str));
            match flag {
                "--skip" => {
                    let pattern = value().ok_or_else(|| bad("needs a pattern"))?;
                    parsed.selection.extend([flag.into(), pattern.into()]);
                }
                "--test-threads" => {
                    let count = value().and_then(|it| it.parse().ok());
                    parsed.threads = Some(count.ok_or_else(|| bad("needs a number above 0"))?);
                }
                // The report shows what a failed test printed, and could not be read otherwise.
                "--nocapture" | "--no-capture" => {}
                _ if argument == "--exact" || FOR_IGNORED.contains(&&**argument) => {
                    parsed.selection.push(argument.clone())
                }
                _ if !argument.starts_with('-') => parsed.selection.push(argument.clone()),
                _ => {
                    return Err(bad(
                        "is not supported, since nextest starts the tests. Use names, --skip, \
                         --exact, --ignored, --include-ignored or --test-threads",
                    ));
                }
            }
        }
        Ok(parsed)
    }

    pub fn threads_flag(&self) -> Option<String> {
        self.threads.map(|count| format!("--test-threads={count}"))
    }

    /// For libtest, after the `--`.
    pub fn words(&self) -> Vec<String> {
        let selection = self.selection.iter().cloned();
        selection.chain(self.threads_flag()).collect()
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn parse(line: &str) -> Result<TestArguments, Error> {
        TestArguments::parse(&Vec::from_iter(line.split(' ').map(String::from)))
    }

    #[test]
    fn each_spelling_becomes_the_one_that_nextest_takes() {
        let parsed = parse("--skip=a --test-threads 2 b=c --nocapture --skip d --exact --ignored");
        let expected = "--skip a b=c --skip d --exact --ignored --test-threads=2";
        assert_eq!(parsed.unwrap().words().join(" "), expected);
    }

    #[rstest]
    fn what_would_not_reach_the_tests_is_refused(
        #[values("--skip", "--test-threads=0", "--list", "--exact=1", "-q", "--")] line: &str,
    ) {
        assert!(matches!(parse(line), Err(Error::BadInput(why)) if why.contains(line)));
    }
}
