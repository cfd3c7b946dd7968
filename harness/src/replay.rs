//! The command line that shows a finding again.

use std::fmt::{self, Display};

/// A command line, which displays so that a POSIX shell splits it into the same words.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replay {
    assignments: String,
    words: Vec<String>,
    passed_on: Vec<String>,
}

impl Replay {
    pub fn new(command: &str) -> Self {
        Self::default().args(["ginproof", command])
    }

    /// Adds words as they are.
    pub fn args(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.words.extend(words.into_iter().map(Into::into));
        self
    }

    /// Adds a flag with its value, which never reads as another flag.
    pub fn flag(self, flag: &str, value: impl Display) -> Self {
        match value.to_string() {
            value if value.starts_with('-') => self.args([format!("{flag}={value}")]),
            value => self.args([flag, &value]),
        }
    }

    /// Adds the flag once for each of `values`, which may be an `Option`.
    pub fn flags(self, flag: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        let values = values.into_iter();
        values.fold(self, |replay, value| replay.flag(flag, value))
    }

    /// Adds a flag that takes no value, if it is on.
    pub fn switch(self, flag: &str, on: bool) -> Self {
        self.args(on.then_some(flag))
    }

    /// Adds a word that stands after `--`, behind every flag that is added later.
    pub fn passed_on(mut self, word: impl Into<String>) -> Self {
        self.passed_on.push(word.into());
        self
    }

    /// Gives the variable the value that it has in this process, if it has one.
    pub fn with_variable(mut self, name: &str) -> Self {
        if let Ok(value) = std::env::var(name) {
            self.assignments += &format!("{name}={} ", shell_words::quote(&value));
        }
        self
    }
}

impl Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.assignments, shell_words::join(&self.words))?;
        match self.passed_on.is_empty() {
            true => Ok(()),
            false => write!(f, " -- {}", shell_words::join(&self.passed_on)),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case(Some("my lib.so"), "ginproof check --plugin 'my lib.so'")]
    #[case(Some("-a.so"), "ginproof check '--plugin=-a.so'")]
    #[case(None, "ginproof check")]
    fn a_value_stays_one_word_and_is_no_flag(#[case] value: Option<&str>, #[case] line: &str) {
        let replay = super::Replay::new("check").flags("--plugin", value);
        assert_eq!(replay.to_string(), line);
    }
}
