//! Wording that reports and progress lines share.

/// `1 test`, `2 tests`
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
