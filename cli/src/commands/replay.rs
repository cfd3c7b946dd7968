//! `ginproof replay`

use std::path::{Path, PathBuf};

use ginproof_suites::fakes::Rig;
use ginproof_suites::trace::{ReplayError, Trace, replay};

use crate::output::{Failure, Finding, Outcome, Report, shell_line};

const EXAMPLES: &str = "\
Examples:
  ginproof replay suites/traces/*.jsonl
  ginproof replay --json burst.jsonl";

/// Replay trace files on the proxy, and print the first difference in each
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Trace files, in JSON Lines
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
}

pub fn run(args: Args) -> Outcome {
    let mut findings = Vec::new();
    let mut matched = 0;
    for path in &args.traces {
        let trace = Trace::open(path)
            .map_err(|error| Failure::bad_input(format!("{}: {error}", path.display())))?;
        let found = replay_one(path, &trace)?;
        matched += usize::from(found.is_empty());
        findings.extend(found);
    }
    let total = args.traces.len();
    Ok(Report::new("")
        .findings(findings)
        .summary(format!("{matched} of {total} traces replay"))
        .with("traces", total)
        .with("matched", matched))
}

fn replay_one(path: &Path, trace: &Trace) -> Result<Vec<Finding>, Failure> {
    let file = path.to_string_lossy();
    let end_of_options = file.starts_with('-').then_some("--");
    let again = shell_line(
        ["ginproof", "replay"]
            .into_iter()
            .chain(end_of_options)
            .chain([&*file]),
    );

    let mut outcome = Ok(());
    let verdict = Rig::new().run(|rig| outcome = replay(rig, trace));
    match outcome {
        Err(ReplayError::Differs(at)) => Ok(vec![Finding {
            id: "trace-differs".into(),
            message: format!("{} is not what the trace has", at.field),
            location: Some(format!("{file}:{}", at.line)),
            detail: Some(format!(
                "expected: {}\nactual:   {}",
                at.expected, at.actual
            )),
            replay: again,
            ..Finding::default()
        }]),
        Err(unable) => Err(Failure::could_not_run(format!("{file}: {unable}"))),
        Ok(()) => {
            let finding = |held: &_| Finding {
                id: "ledger".into(),
                message: ToString::to_string(held),
                location: Some(file.to_string()),
                replay: again.clone(),
                ..Finding::default()
            };
            Ok(verdict.findings.iter().map(finding).collect())
        }
    }
}
