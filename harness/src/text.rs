//! Text from outside: read as people save it, and kept from driving a terminal or a CI runner.

use std::fmt::Display;
use std::io::{self, Write};

/// The text of a file, without a byte order mark, and with `\n` for `\r\n`. UTF-16 is what `>`
/// writes in Windows PowerShell.
pub fn decoded(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n")
}

/// Prints a line of progress or a warning to standard error, which may be closed.
pub fn note(line: impl Display) {
    let line = printable(&format!("{line}\n"));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// `text` with nothing that a terminal or a CI runner would act on.
///
/// The runner of GitHub Actions takes a line for a command if it has `##[` anywhere, or `::` after
/// any indent. A backslash breaks both.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for line in without_controls(text).split_inclusive('\n') {
        // The runner's comparison also passes over characters that have no width.
        let rest = line.trim_start_matches(|c: char| !c.is_ascii_graphic() && !c.is_alphanumeric());
        shown += &line[..line.len() - rest.len()];
        shown.extend(rest.starts_with("::").then_some('\\'));
        shown += &rest.replace("##[", "##\\[");
    }
    shown
}

/// `text` with its control characters escaped, but for line ends and tabs.
pub fn without_controls(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if c.is_control() && !matches!(c, '\n' | '\t') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}
