//! `ginproof replay`

use std::path::{Path, PathBuf};

use ginproof_checks::Trace;
use ginproof_checks::library::{Replayed, replay};

use crate::library::{LibraryFlag, heading};
use crate::output::{Failure, Finding, Outcome, Report, shell_line};

const EXAMPLES: &str = "\
Examples:
  ginproof replay suites/traces/*.jsonl
  ginproof replay --json burst.jsonl
  ginproof replay --library libnccl.so.2 target/ginproof/seed-17.jsonl";

/// Replay trace files on a proxy, and print the first difference in each
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Trace files, in JSON Lines
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,

    #[command(flatten)]
    library: LibraryFlag,
}

pub fn run(args: Args) -> Outcome {
    let open = |path: &PathBuf| {
        Trace::open(path)
            .map_err(|error| Failure::bad_input(format!("{}: {error}", path.display())))
    };
    let traces = args
        .traces
        .iter()
        .map(open)
        .collect::<Result<Vec<_>, _>>()?;
    let replayed = replay(&args.library.open()?, &traces);
    let (subject, results) = replayed.map_err(|error| args.library.failure(error))?;

    let (mut findings, mut not_run) = (Vec::new(), Vec::new());
    for (path, result) in args.traces.iter().zip(&results) {
        findings.extend(findings_of(&args, path, result));
        if let Replayed::NotRun(reason) = result {
            not_run.push(format!("not run: {}: {reason}", path.display()));
        }
    }
    let total = traces.len();
    if not_run.len() == total {
        return Err(Failure::cannot_run(not_run.join("\n")));
    }
    let matched = results
        .iter()
        .filter(|it| **it == Replayed::Matches)
        .count();
    let mut summary = format!("{matched} of {total} traces replay");
    if !not_run.is_empty() {
        summary += &format!(", {} not run", not_run.len());
    }
    let heading = subject.interface.as_ref().map(|_| heading(&subject));
    Ok(
        Report::new(heading.unwrap_or_default() + &not_run.join("\n"))
            .with_findings(findings)
            .with_summary(summary)
            .with("subject", subject)
            .with("traces", total)
            .with("matched", matched)
            .with("not_run", not_run),
    )
}

fn findings_of(args: &Args, path: &Path, result: &Replayed) -> Vec<Finding> {
    let file = path.to_string_lossy();
    let mut again = args.library.command("replay");
    again.extend(file.starts_with('-').then(|| "--".to_owned()));
    again.push(file.to_string());
    let finding = |id: &str, message: String| Finding {
        id: id.to_owned(),
        message,
        location: Some(ginproof_harness::Location::Name(file.to_string())),
        replay: shell_line(&again),
        ..Finding::default()
    };
    match result {
        Replayed::Differs(at) => vec![Finding {
            location: Some(ginproof_harness::Location::Name(format!(
                "{file}:{}",
                at.line
            ))),
            detail: Vec::from_iter(Some(format!(
                "expected: {}\nactual:   {}",
                at.expected, at.actual
            ))),
            ..finding(
                "trace-differs",
                format!("{} is not what the trace has", at.field),
            )
        }],
        Replayed::Misbehaves(symptoms) => {
            let each = symptoms.iter().map(|(kind, text)| match kind.as_str() {
                "crash" | "hang" | "unfaked" => finding(kind, text.clone()),
                _ => finding("ledger", text.clone()),
            });
            each.collect()
        }
        _ => Vec::new(),
    }
}
