//! When CTest calls a run a pass.

use regex::bytes::Regex;

use crate::process::{Exit, Output};

#[derive(Clone, Default)]
pub(crate) struct Rules {
    pub will_fail: bool,
    /// If there are any, one has to match, and the exit status doesn't count.
    pub pass: Vec<Regex>,
    pub fail: Vec<Regex>,
    pub skip: Vec<Regex>,
    pub skip_status: Option<i32>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    Passed,
    Skipped,
    /// With the reason.
    Failed(String),
}

impl Rules {
    /// Whether only the exit status counts, in the usual way.
    pub fn are_plain(&self) -> bool {
        self.hold_for_each_case()
            && self.fail.is_empty()
            && self.skip.is_empty()
            && self.skip_status.is_none()
    }

    /// Whether a part of the program can be held to them.
    pub fn hold_for_each_case(&self) -> bool {
        !self.will_fail && self.pass.is_empty()
    }

    pub fn judge(&self, output: &Output) -> Outcome {
        let Exit::Code(status) = output.status else {
            return Outcome::Failed(format!("it {}", output.status));
        };
        let any = |patterns: &[Regex]| patterns.iter().any(|it| it.is_match(&output.stdout));
        let failure = match &self.pass[..] {
            _ if Some(status) == self.skip_status || any(&self.skip) => return Outcome::Skipped,
            _ if any(&self.fail) => Some("its output matches FAIL_REGULAR_EXPRESSION".into()),
            [] => (status != 0).then(|| format!("it {}", output.status)),
            patterns => {
                (!any(patterns)).then(|| "its output does not match PASS_REGULAR_EXPRESSION".into())
            }
        };
        match (failure, self.will_fail) {
            (Some(why), false) => Outcome::Failed(why),
            (None, true) => Outcome::Failed("it passed, although it has WILL_FAIL".into()),
            _ => Outcome::Passed,
        }
    }
}

/// A pattern in CMake's dialect, which has no classes or counts, and works on bytes.
pub(super) fn pattern(text: &str) -> Result<Regex, regex::Error> {
    let (mut pattern, mut bytes) = (String::from("(?s-u)"), text.bytes().peekable());
    let literal = |byte: u8| format!("\\x{byte:02x}");
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => pattern += &literal(bytes.next().unwrap_or(byte)),
            b'[' => {
                pattern += if bytes.next_if_eq(&b'^').is_some() {
                    "[^"
                } else {
                    "["
                };
                pattern.extend(bytes.next().map(literal));
                while let Some(byte) = bytes.next().filter(|&it| it != b']') {
                    let is_range = byte == b'-' && bytes.peek() != Some(&b']');
                    pattern += &if is_range { "-".into() } else { literal(byte) };
                }
                pattern.push(']');
            }
            _ if b"^$.*+?|()".contains(&byte) => pattern.push(byte.into()),
            _ => pattern += &literal(byte),
        }
    }
    Regex::new(&pattern)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(r"a.b", "a\nb", true)]
    #[case(r"^b$", "a\nb", false)]
    #[case(r"a{2}", "a{2}", true)]
    #[case(r"\d\[", "d[", true)]
    #[case(r"^[]\a-c-]+$", "]\\b-", true)]
    #[case(r"[^é](x|y)", "ax", true)]
    fn patterns_mean_what_they_do_to_cmake(
        #[case] text: &str,
        #[case] output: &str,
        #[case] matches: bool,
    ) {
        assert_eq!(pattern(text).unwrap().is_match(output.as_bytes()), matches);
    }

    #[rstest]
    #[case(false, "", Exit::Code(1), false)]
    #[case(true, "", Exit::Code(1), true)]
    #[case(true, "", Exit::Code(0), false)]
    #[case(true, "", Exit::Signal(6), false)]
    #[case(false, "ok", Exit::Code(1), true)]
    #[case(false, "ok", Exit::Signal(6), false)]
    #[case(false, "other", Exit::Code(0), false)]
    #[case(true, "other", Exit::Code(0), true)]
    fn a_crash_always_fails(
        #[case] will_fail: bool,
        #[case] pass: &str,
        #[case] status: Exit,
        #[case] passes: bool,
    ) {
        let pass = Vec::from_iter(pass.split_terminator(' ').flat_map(pattern));
        let (stdout, stderr, usage) = (b"ok".into(), Vec::new(), Default::default());
        let outcome = Rules {
            will_fail,
            pass,
            ..Rules::default()
        }
        .judge(&Output {
            status,
            stdout,
            stderr,
            usage,
        });
        assert_eq!(outcome == Outcome::Passed, passes);
    }
}
