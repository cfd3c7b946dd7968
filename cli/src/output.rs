//! What every command prints, as text or as JSON, and the exit status that goes with it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Map, Value, json};

/// The version of the object that `--json` prints.
const JSON_VERSION: u32 = 1;

/// The columns that help and sentences on a terminal fit in.
pub const WIDTH: usize = 80;

/// How a command ends.
pub type Outcome = Result<Report, Failure>;

/// Something that is wrong with the subject.
#[derive(Debug, Default, Serialize)]
pub struct Finding {
    /// Names the broken rule, and stays the same from release to release.
    pub id: String,
    /// What happened, in one line.
    pub message: String,
    /// Where: `FILE:LINE`, a test or a case.
    pub location: Option<String>,
    /// Lines of evidence, such as a diff or a test's output.
    pub detail: Option<String>,
    /// Whether this is a known bug of the subject.
    pub known: bool,
    /// Whether the user has excused it, so that it is printed but does not fail the run.
    pub excused: bool,
    /// Whether it is only a warning, which does not fail the run either.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub warning: bool,
    /// The command that shows it again; [`shell_line`] quotes one.
    pub replay: String,
}

/// The result of a command that ran. It passes unless it has a finding that is not excused.
#[derive(Debug, Default)]
pub struct Report {
    body: String,
    findings: Vec<Finding>,
    summary: Option<String>,
    fields: Map<String, Value>,
    findings_prevent_a_run: bool,
    error: Option<String>,
}

impl Report {
    /// A report whose text starts with `body`, such as a table.
    pub fn new(body: impl Into<String>) -> Self {
        Self {
            body: body.into(),
            ..Self::default()
        }
    }

    /// Adds findings, which are printed after the body.
    pub fn findings(mut self, findings: impl IntoIterator<Item = Finding>) -> Self {
        self.findings.extend(findings);
        self
    }

    /// Says that the findings are faults of this machine, not of a subject: exit status 3.
    pub fn findings_prevent_a_run(mut self) -> Self {
        self.findings_prevent_a_run = true;
        self
    }

    /// With a reason, says that the run broke off after these results: exit status 3.
    pub fn without_verdict(mut self, why: Option<&str>) -> Self {
        self.error = why.map(Into::into);
        self
    }

    /// Sets the totals of the last line, which follow `PASS: ` or `FAIL: `.
    pub fn summary(mut self, totals: impl Into<String>) -> Self {
        self.summary = Some(totals.into());
        self
    }

    /// Adds a field to the JSON object.
    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        // Only a path that is not UTF-8 has no JSON form.
        let value = serde_json::to_value(value).unwrap_or_else(|error| json!(error.to_string()));
        self.fields.insert(key.to_owned(), value);
        self
    }

    fn status(&self) -> Status {
        if self.error.is_some() {
            Status::CouldNotRun
        } else if self.findings.iter().all(|it| it.excused || it.warning) {
            Status::Passed
        } else if self.findings_prevent_a_run {
            Status::CouldNotRun
        } else {
            Status::Findings
        }
    }

    fn text(&self, width: usize) -> String {
        let verdict = match self.status() {
            Status::Passed => "PASS",
            _ if self.error.is_some() => "NO VERDICT",
            _ => "FAIL",
        };
        let last = self.summary.iter().map(|all| format!("{verdict}: {all}"));
        let blocks: Vec<String> = std::iter::once(self.body.trim_end().to_owned())
            .chain(self.findings.iter().map(|finding| finding.text(width)))
            .chain(last.map(|line| folded(&line, width)))
            .filter(|block| !block.is_empty())
            .collect();
        printable(&blocks.join("\n\n"))
    }

    fn json(&self) -> String {
        let mut object = self.fields.clone();
        object.insert("version".into(), json!(JSON_VERSION));
        object.insert("status".into(), json!(self.status()));
        object.insert("summary".into(), json!(self.summary));
        object.insert("findings".into(), json!(self.findings));
        object.extend(self.error.iter().map(|why| ("error".into(), json!(why))));
        json_text(&Value::Object(object))
    }
}

impl Finding {
    fn text(&self, width: usize) -> String {
        let label = match (self.known, self.excused) {
            (true, true) => " (known, excused)",
            (true, false) => " (known)",
            (false, true) => " (excused)",
            (false, false) if self.warning => " (warning)",
            (false, false) => "",
        };
        let headline = format!("{}{label}: {}", self.id, self.message);
        let mut lines = vec![folded(&headline, width)];
        lines.extend(self.location.iter().map(|place| format!("  at: {place}")));
        let detail = self.detail.iter().flat_map(|detail| detail.lines());
        lines.extend(detail.map(|line| format!("    {line}").trim_end().to_owned()));
        lines.push(format!("  replay: {}", self.replay));
        lines.join("\n")
    }
}

/// Why a command has no verdict.
#[derive(Debug)]
pub struct Failure {
    status: Status,
    message: String,
}

impl Failure {
    /// Bad usage or input: exit status 2.
    pub fn bad_input(cause: impl Display) -> Self {
        Self {
            status: Status::BadInput,
            message: cause.to_string(),
        }
    }

    /// A missing tool, a broken build or nothing to test: exit status 3.
    pub fn could_not_run(cause: impl Display) -> Self {
        Self {
            status: Status::CouldNotRun,
            message: cause.to_string(),
        }
    }
}

impl From<ginproof_coverage::Error> for Failure {
    fn from(error: ginproof_coverage::Error) -> Self {
        match error {
            ginproof_coverage::Error::BadInput(_) => Self::bad_input(error),
            _ => Self::could_not_run(error),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Passed = 0,
    Findings = 1,
    BadInput = 2,
    CouldNotRun = 3,
}

/// Prints `outcome` and gives its exit status.
pub fn finish(outcome: Outcome, as_json: bool) -> ExitCode {
    let show = |error: &str| note(folded(&format!("error: {error}"), width(&io::stderr())));
    outcome
        .iter()
        .filter_map(|it| it.error.as_deref())
        .for_each(show);
    let (status, text) = match outcome {
        Ok(report) if as_json => (report.status(), Some(report.json())),
        Ok(report) => (report.status(), Some(report.text(width(&io::stdout())))),
        Err(Failure { status, message }) => {
            let message = message.trim_start_matches("error: ").trim_end();
            show(message);
            let object = json!({
                "version": JSON_VERSION, "status": status, "error": message, "findings": [],
            });
            (status, as_json.then(|| json_text(&object)))
        }
    };
    match text.map_or(Ok(()), |text| writeln!(io::stdout(), "{text}")) {
        // A reader such as `head` may stop early; the verdict stands.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            note(format_args!("error: cannot print the report: {error}"));
            ExitCode::from(Status::CouldNotRun as u8)
        }
        _ => ExitCode::from(status as u8),
    }
}

/// Prints a line of progress or a warning to standard error, which may be closed.
pub fn note(line: impl Display) {
    let line = printable(&format!("{line}\n"));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Prints one of our own commands to the runner of GitHub Actions.
pub fn workflow_command(line: &str) {
    let _ = io::stderr().write_all(without_controls(&format!("{line}\n")).as_bytes());
}

/// Makes Ctrl-C and SIGTERM say that there is no verdict before they end the process.
pub fn announce_interruption() {
    extern "C" fn announce(signal: libc::c_int) {
        let text = "\nerror: interrupted, so there is no verdict\n";
        // SAFETY: all three calls are async-signal-safe, and `text` is static.
        unsafe {
            libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len());
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: `announce` has the type of a handler, and touches no state of the program.
        unsafe { libc::signal(signal, announce as *const () as libc::sighandler_t) };
    }
}

/// Joins `words` into a line that a POSIX shell splits into the same words.
pub fn shell_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    shell_words::join(words)
}

/// A line for each of the reasons why cases did not run, with how many have it.
pub fn not_run_lines<'a>(reasons: impl Iterator<Item = &'a Option<String>>) -> String {
    let mut counted = BTreeMap::new();
    for reason in reasons.flatten() {
        *counted.entry(reason).or_insert(0) += 1;
    }
    let line = |(reason, cases)| format!("not run ({cases}): {reason}\n");
    counted.into_iter().map(line).collect()
}

/// In a pipe or a log a sentence stays on one line, where `grep` finds it.
fn width(stream: &impl IsTerminal) -> usize {
    if stream.is_terminal() {
        WIDTH
    } else {
        usize::MAX
    }
}

/// Breaks the first line of `text` at spaces. The rest is evidence, and stays as it is.
pub fn folded(text: &str, width: usize) -> String {
    const INDENT: &str = "      ";
    let (sentence, evidence) = text.split_at(text.find('\n').unwrap_or(text.len()));
    let mut lines: Vec<String> = Vec::new();
    for word in sentence.split(' ') {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < width => {
                line.extend([" ", word]);
            }
            Some(_) => lines.push(format!("{INDENT}{word}")),
            None => lines.push(word.into()),
        }
    }
    lines.join("\n") + evidence
}

/// Keeps a subject's text from driving a terminal or a CI runner.
///
/// The runner of GitHub Actions takes a line for a command if it has `##[` anywhere, or `::` after
/// any indent. A backslash breaks both.
fn printable(text: &str) -> String {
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

/// The same value, in a spelling that the runner of GitHub Actions finds no command in.
fn json_text(value: &Value) -> String {
    format!("{value:#}").replace("##[", "##\\u005b")
}

fn without_controls(text: &str) -> String {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn leak(excused: bool) -> Finding {
        Finding {
            id: "G1".into(),
            message: "a buffer leaks".into(),
            location: Some("src/lib.rs:3".into()),
            detail: Some("dev#2\r\n\x1b[2J".into()),
            known: true,
            excused,
            warning: false,
            replay: shell_line(["ginproof", "check", "my lib.so"]),
        }
    }

    #[test]
    fn a_finding_fails_the_run_and_ends_with_its_replay() {
        let report = Report::new("table\n").findings([leak(false)]);
        assert_eq!(report.status(), Status::Findings);
        assert_eq!(
            report.summary("1 case").text(WIDTH),
            "table\n\nG1 (known): a buffer leaks\n  at: src/lib.rs:3\n    dev#2\n    \\u{1b}[2J\n  \
             replay: ginproof check 'my lib.so'\n\nFAIL: 1 case"
        );
    }

    #[test]
    fn no_text_is_a_command_to_the_runner_of_github_actions() {
        let text = "::a::\n \t\u{a0}\u{200b}::b::\nc ::d ##[e]";
        assert_eq!(
            printable(text),
            "\\::a::\n \t\u{a0}\u{200b}\\::b::\nc ::d ##\\[e]"
        );
        let spelt = json_text(&json!([text]));
        assert!(!spelt.contains("##["));
        assert_eq!(serde_json::from_str::<Value>(&spelt).unwrap()[0], text);
    }

    #[test]
    fn a_long_sentence_is_folded_but_its_evidence_is_not() {
        let text = "ab cd éf gh\nij kl mn op";
        assert_eq!(folded(text, 8), "ab cd éf\n      gh\nij kl mn op");
        assert_eq!(folded(text, usize::MAX), text);
    }

    #[test]
    fn an_excused_finding_is_listed_but_passes() {
        let report = Report::new("").findings([leak(true)]).with("cases", 1);
        let object: Value = serde_json::from_str(&report.json()).unwrap();
        assert_eq!(object["status"], "passed");
        assert_eq!(object["findings"][0]["id"], "G1");
        assert_eq!(object["cases"], 1);
    }
}
