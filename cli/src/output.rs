//! The one printer: a report as text, JSON and JUnit, and the exit status that goes with it.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ginproof_harness::text::{note, printable, without_controls};
use ginproof_harness::{Error, Finding, Report, Severity, Status, junit};
use serde_json::{Value, json};
use textwrap::WordSplitter::NoHyphenation;

/// The version of the object that `--json` prints.
const JSON_VERSION: u32 = 1;

/// The columns that help and sentences on a terminal fit in.
pub const WIDTH: usize = 80;

/// How a command ends.
pub type Outcome = Result<Report, Error>;

/// Where a command's outcome goes, and in which forms.
pub struct Printer {
    json: bool,
    junit: Option<(PathBuf, File)>,
}

impl Printer {
    pub fn new(json: bool) -> Self {
        Self { json, junit: None }
    }

    /// Call this before the command runs. Then a bad path costs no run, and a run that dies
    /// leaves no old verdict in the file.
    pub fn create_junit(&mut self, path: PathBuf) -> Result<(), Error> {
        let parent = path.parent().map_or(Ok(()), fs::create_dir_all);
        let file = parent.and_then(|()| File::create(&path));
        let file = file.map_err(|why| Error::BadInput(unwritable(&path, &why)))?;
        self.junit = Some((path, file));
        Ok(())
    }

    /// Prints `outcome` and gives its exit status.
    pub fn print(self, outcome: Outcome) -> ExitCode {
        let mut report = outcome.unwrap_or_else(Report::from);
        if let Some((path, mut file)) = self.junit
            && let Err(why) = file.write_all(junit::render(&report).as_bytes())
        {
            let error = Error::CannotRun(unwritable(&path, &why));
            report.error.get_or_insert(error);
        }
        if let Some(error) = &report.error {
            let line = format!("error: {error}");
            note(folded(line.trim_end(), width(&io::stderr())));
        }
        let text = match self.json {
            true => json(&report),
            false => text(&report, width(&io::stdout())),
        };
        let end = if text.is_empty() { "" } else { "\n" };
        match write!(io::stdout(), "{text}{end}") {
            // A reader such as `head` may stop early; the verdict stands.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                note(format_args!("error: cannot print the report: {error}"));
                ExitCode::from(Status::CouldNotRun as u8)
            }
            _ => ExitCode::from(report.status() as u8),
        }
    }
}

fn unwritable(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}

fn text(report: &Report, width: usize) -> String {
    let verdict = match report.status() {
        Status::Passed if report.partial => "PARTIAL",
        Status::Passed => "PASS",
        _ if report.error.is_some() => "NO VERDICT",
        _ => "FAIL",
    };
    let last = report.summary.iter().map(|all| format!("{verdict}: {all}"));
    let findings = report.condensed.as_ref().unwrap_or(&report.findings);
    let mut blocks = Vec::from_iter(findings.iter().map(|it| finding_text(it, width)));
    let place = if report.body_last { blocks.len() } else { 0 };
    blocks.insert(place, report.body.trim_end().to_owned());
    blocks.extend(last.map(|line| folded(&line, width)));
    blocks.retain(|block| !block.is_empty());
    printable(&blocks.join("\n\n"))
}

fn finding_text(finding: &Finding, width: usize) -> String {
    let label = match (finding.known, finding.severity) {
        (true, Severity::Excused) => " (known, excused)",
        (true, _) => " (known)",
        (false, Severity::Excused) => " (excused)",
        (false, Severity::Warning) => " (warning)",
        (false, Severity::Failure) => "",
    };
    let headline = format!("{}{label}: {}", finding.id, finding.message);
    let mut lines = vec![folded(&headline, width)];
    lines.extend(finding.location.iter().map(|it| format!("  at: {it}")));
    let detail = finding.detail.join("\n");
    lines.extend(
        detail
            .lines()
            .map(|line| format!("    {line}").trim_end().to_owned()),
    );
    lines.push(format!("  replay: {}", finding.replay));
    lines.join("\n")
}

fn json(report: &Report) -> String {
    let mut object = Value::Object(report.fields.clone());
    object["version"] = json!(JSON_VERSION);
    object["status"] = match report.status() {
        Status::Passed if report.partial => json!("partial"),
        status => json!(status),
    };
    object["findings"] = report.findings.iter().map(finding_json).collect();
    if let Some(error) = &report.error {
        object["error"] = json!(error.to_string().trim_end());
    }
    if report.summary.is_some() || report.error.is_none() {
        object["summary"] = json!(report.summary);
    }
    json_text(&object)
}

fn finding_json(finding: &Finding) -> Value {
    let mut object = json!({
        "id": finding.id,
        "message": finding.message,
        "location": finding.location.as_ref().map(ToString::to_string),
        "detail": (!finding.detail.is_empty()).then(|| finding.detail.join("\n")),
        "known": finding.known,
        "excused": finding.severity == Severity::Excused,
        "replay": finding.replay,
    });
    if finding.severity == Severity::Warning {
        object["warning"] = json!(true);
    }
    object
}

/// The same value, in a spelling that the runner of GitHub Actions finds no command in.
fn json_text(value: &Value) -> String {
    format!("{value:#}").replace("##[", "##\\u005b")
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
    let (sentence, evidence) = text.split_at(text.find('\n').unwrap_or(text.len()));
    let options = textwrap::Options::new(width).subsequent_indent("      ");
    textwrap::fill(
        sentence,
        options.break_words(false).word_splitter(NoHyphenation),
    ) + evidence
}

#[cfg(test)]
mod tests {
    use ginproof_harness::Replay;

    use super::*;

    fn leak(severity: Severity) -> Finding {
        let replay = Replay::new("check").args(["my lib.so"]);
        Finding {
            known: true,
            severity,
            ..Finding::new("G1", "a buffer leaks", replay)
                .in_file("src/lib.rs", Some(3))
                .with_detail(["dev#2\r\n\x1b[2J"])
        }
    }

    #[test]
    fn a_finding_fails_the_run_and_ends_with_its_replay() {
        let report = Report::new("table\n").with_findings([leak(Severity::Failure)]);
        assert_eq!(report.status(), Status::Findings);
        assert_eq!(
            text(&report.with_summary("1 case"), WIDTH),
            "table\n\nG1 (known): a buffer leaks\n  at: src/lib.rs:3\n    dev#2\n    \\u{1b}[2J\n  \
             replay: ginproof check 'my lib.so'\n\nFAIL: 1 case"
        );
    }

    #[test]
    fn only_the_text_is_condensed() {
        let mut report = Report::new("table\n").with_findings(vec![leak(Severity::Failure); 2]);
        report.condensed = Some(vec![Finding::new("G1", "two leaks", "again")]);
        report.body_last = true;
        let object: Value = serde_json::from_str(&json(&report)).unwrap();
        assert_eq!(object["findings"][1]["message"], "a buffer leaks");
        assert_eq!(
            text(&report.with_summary("1 case"), WIDTH),
            "G1: two leaks\n  replay: again\n\ntable\n\nFAIL: 1 case"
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
        let report = Report::new("")
            .with_findings([leak(Severity::Excused)])
            .with("cases", 1);
        let object: Value = serde_json::from_str(&json(&report)).unwrap();
        assert_eq!(object["status"], "passed");
        assert_eq!(object["findings"][0]["id"], "G1");
        assert_eq!(object["cases"], 1);
    }
}
