//! `ginproof check` on a proxy: ours, or a library's.

use std::fmt::Write as _;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use ginproof_checks::Fault;
use ginproof_checks::library::{Checked, Options, Problem, Sighting, Standing, check};

use super::Args;
use crate::library::{LibraryFlag, heading};
use crate::output::{Failure, Finding, Outcome, Report, not_run_lines, shell_line};
use ginproof_harness::ProgressBar;

/// How many different symptoms of one problem are spelt out.
const SYMPTOMS_SHOWN: usize = 8;

#[derive(clap::Args)]
#[group(id = "proxy")]
pub struct Flags {
    #[command(flatten)]
    library: LibraryFlag,

    /// Only this fault of a sweep: once:N, from:N or kind:N
    #[arg(long, requires = "case", conflicts_with_all = ["soak", "runs", "seed"])]
    fault: Option<Fault>,

    /// Random runs to compare with our proxy [default: 200]
    #[arg(long, value_name = "N", requires = "library")]
    runs: Option<u64>,

    /// The seed of the first random run [default: 0]
    #[arg(long, value_name = "N", requires = "library")]
    seed: Option<u64>,

    /// Also send 2^32 descriptors through one ring, which takes minutes
    #[arg(long)]
    soak: bool,

    /// Where to save the trace of a random run that differs
    #[arg(long, value_name = "DIR", default_value = "target/ginproof")]
    out: PathBuf,
}

pub fn run(args: &Args) -> Outcome {
    let flags = &args.proxy;
    let mut options = Options::default();
    (options.case, options.fault, options.soak) = (args.case.clone(), flags.fault, flags.soak);
    options.runs = flags.runs.unwrap_or(options.runs);
    options.seed = flags.seed.unwrap_or(options.seed);

    // The meter has a thread, so it starts only once the worker is forked.
    let mut meter = None;
    let checked = check(&flags.library.open()?, &options, |news| {
        let meter = meter.get_or_insert_with(ProgressBar::start);
        meter.show(ginproof_harness::Progress::Count {
            unit: news.unit,
            done: news.done,
            total: news.total,
        });
    });
    drop(meter);
    let checked = checked.map_err(|error| flags.library.failure(error))?;
    report(args, &checked, |problem| finding(args, problem))
}

/// The totals of any list of cases, with a `finding` for each problem.
pub fn report(args: &Args, checked: &Checked, finding: impl Fn(&Problem) -> Finding) -> Outcome {
    let count = |result| {
        checked
            .cases
            .iter()
            .filter(|it| it.result == result)
            .count()
    };
    if count(Standing::NotRun) == checked.cases.len() {
        return Err(Failure::cannot_run(format!(
            "no case ran\n{}",
            not_run(checked)
        )));
    }
    let findings = checked.problems.iter().map(finding);
    let summary = format!(
        "{} passed, {} show known bugs, {} failed, {} not run",
        count(Standing::Passed),
        count(Standing::Known),
        count(Standing::Failed),
        count(Standing::NotRun),
    );
    Ok(Report::new(body(checked, args.verbose))
        .with_findings(findings.collect::<Vec<_>>())
        .with_summary(summary)
        .with("subject", &checked.subject)
        .with("cases", &checked.cases))
}

fn body(checked: &Checked, verbose: bool) -> String {
    let runs: u64 = checked.cases.iter().map(|case| case.runs).sum();
    let mut text = heading(&checked.subject);
    let _ = writeln!(text, "cases: {}, runs: {runs}", checked.cases.len());
    for case in checked.cases.iter().filter(|_| verbose) {
        let result = match case.result {
            Standing::Passed => "passed",
            Standing::NotRun => "not run",
            Standing::Known => "known",
            _ => "FAILED",
        };
        let _ = writeln!(text, "{result:<7} {}", case.name);
    }
    text += &not_run(checked);
    for calls in checked.cases.iter().filter_map(|case| case.calls.as_ref()) {
        let _ = write!(text, "\n{calls}");
    }
    text
}

fn not_run(checked: &Checked) -> String {
    not_run_lines(checked.cases.iter().map(|case| &case.reason))
}

fn finding(args: &Args, problem: &Problem) -> Finding {
    let (flags, first) = (&args.proxy, &problem.sightings[0]);
    let mut detail = detail(problem);
    let mut again = flags.library.command("check");
    again.extend(["--case".to_owned(), first.case.clone()]);
    again.extend(first.flags.iter().cloned());
    if let Some((name, text)) = &first.trace {
        // Joined to "." so that no name reads as a flag.
        let path = Path::new(".").join(&flags.out).join(name);
        match save(&path, text) {
            Ok(()) => {
                again = flags.library.command("replay");
                again.push(path.to_string_lossy().into_owned());
            }
            Err(error) => detail.push(format!("cannot save {}: {error}", path.display())),
        }
    }
    Finding {
        id: problem.id.clone(),
        message: problem.message.clone(),
        location: Some(ginproof_harness::Location::Name(first.case.clone())),
        detail: Vec::from_iter((!detail.is_empty()).then(|| detail.join("\n"))),
        known: problem.known,
        severity: if problem.known && args.allow_known {
            ginproof_harness::Severity::Excused
        } else {
            Default::default()
        },
        replay: shell_line(again),
        ..Finding::default()
    }
}

/// Each different symptom, and the evidence for the first.
pub fn detail(problem: &Problem) -> Vec<String> {
    let first = &problem.sightings[0];
    let is_first = |it: &&Sighting| it.case == first.case;
    let mut lines = Vec::new();
    for sighting in problem.sightings.iter().filter(is_first) {
        lines.extend((sighting.symptom != problem.message).then(|| sighting.symptom.clone()));
        lines.extend(sighting.evidence.iter().map(|line| format!("  {line}")));
    }
    let (same, others): (Vec<_>, Vec<_>) = (problem.sightings.iter().filter(|it| !is_first(it)))
        .partition(|it| it.symptom == first.symptom && problem.sightings.len() > SYMPTOMS_SHOWN);
    for other in others.iter().take(SYMPTOMS_SHOWN) {
        lines.extend([
            format!("also at: {}", other.case),
            format!("  {}", other.symptom),
        ]);
    }
    let unlisted = same.len() + others.len().saturating_sub(SYMPTOMS_SHOWN);
    lines.extend((unlisted > 0).then(|| format!("and {unlisted} more times")));
    lines
}

/// Writes all of `text`, or nothing.
fn save(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
