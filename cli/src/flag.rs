//! Values of flags that several commands have: reading them, and spelling them for a replay.

use std::fmt::Display;
use std::time::Duration;

/// The value of `--timeout`. With less, a test that was merely slow to start would be stopped,
/// and its mutant would count as caught.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(seconds @ 0.1..=86_400.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a number from 0.1 to 86400"),
    }
}

/// The words that give `flag` its value, if it has one. A value never reads as another flag.
pub fn words(flag: &str, value: Option<impl Display>) -> Vec<String> {
    match value.map(|value| value.to_string()) {
        Some(value) if value.starts_with('-') => vec![format!("{flag}={value}")],
        Some(value) => vec![flag.to_owned(), value],
        None => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::words;

    #[test]
    fn a_value_with_a_dash_is_joined_to_its_flag() {
        assert_eq!(words("--plugin", Some("a.so")), ["--plugin", "a.so"]);
        assert_eq!(words("--plugin", Some("-a.so")), ["--plugin=-a.so"]);
        assert_eq!(words("--plugin", None::<u32>), [""; 0]);
    }
}
