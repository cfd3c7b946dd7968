//! `ginproof torture`

use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use ginproof_checks::torture::{self, Aim, BadSettings, Ended, Problem, Settings, Torture};

use crate::flag;
use crate::output::{Failure, Finding, Outcome, Report, shell_line};
use ginproof_harness::ProgressBar;

const EXAMPLES: &str = "\
Examples:
  ginproof torture -- ./my_program --size 64
  ginproof torture --fault once:9 -- ./my_program   # one fault, with its output
  ginproof torture --hip devices=8 --allow abort -- ./my_tests
  ginproof torture --export fake-hip                # the library and headers";

/// Fail each HIP call of a program in turn, on a fake HIP library
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Run one fault: once:N, from:N or kind:N, and @P for a later process
    #[arg(long, value_name = "FAULT")]
    fault: Option<Aim>,

    /// The fake machine, as in devices=2,version=6.4,memory=64M
    #[arg(long, value_name = "SETTINGS", value_parser = settings)]
    hip: Option<String>,

    /// Print findings with these ids but pass, if they need a failed call
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = PossibleValuesParser::new(Problem::ALLOWABLE))]
    allow: Vec<String>,

    /// Fail only the first N calls from each call site, to shorten loops
    #[arg(long, value_name = "N", conflicts_with = "fault")]
    per_site: Option<NonZero<usize>>,

    /// When a run is a hang [default: 10 s and ten times a run with no fault]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZero<u32>>,

    /// Write lib/libamdhip64.so and include/ginproof/ under DIR, and run nothing
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["command", "fault", "allow", "hip", "per_site", "timeout"])]
    export: Option<PathBuf>,

    /// The program and its arguments
    #[arg(
        last = true,
        required_unless_present = "export",
        value_name = "COMMAND"
    )]
    command: Vec<OsString>,
}

fn settings(text: &str) -> Result<String, BadSettings> {
    text.parse::<Settings>().map(|_| text.to_owned())
}

pub fn run(args: Args) -> Outcome {
    let Some(library) = torture::library() else {
        let cause = "this ginproof was built without its fake HIP library; build it with Cargo";
        return Err(Failure::cannot_run(cause));
    };
    match &args.export {
        Some(prefix) => export(library, prefix),
        None => sweep(library, &args),
    }
}

fn export(library: &[u8], prefix: &Path) -> Outcome {
    let shown = prefix.display();
    let library = torture::export(library, prefix)
        .map_err(|error| Failure::cannot_run(format!("cannot export to {shown}: {error}")))?;
    let headers = prefix.join("include/ginproof");
    let body = format!(
        "library: {}\nheaders: {}",
        library.display(),
        headers.display()
    );
    Ok(Report::new(body)
        .with("library", library)
        .with("headers", headers))
}

fn sweep(library: &[u8], args: &Args) -> Outcome {
    let mut plan = Torture::default();
    plan.arguments.clone_from(&args.command);
    plan.program = plan.arguments.remove(0);
    plan.settings.clone_from(&args.hip);
    plan.only = args.fault;
    plan.per_site = args.per_site.map(NonZero::get);
    plan.timeout = args.timeout.map(|it| Duration::from_secs(it.get().into()));

    let meter = ProgressBar::start();
    let progress = |done, all| meter.show(ginproof_harness::Progress::count("calls", done, all));
    let supervised = |command: &mut Command, limit| {
        let run = ginproof_harness::process::run_at_most(command, limit)?;
        Ok(Ended {
            status: run.status,
            output: run.output,
            time: run.time,
        })
    };
    let report = plan.run(library, &supervised, &progress);
    let report = report.map_err(|error| match error {
        torture::Error::Start { .. } | torture::Error::NoSuchCall(_) => Failure::bad_input(error),
        _ => Failure::cannot_run(error),
    })?;

    let lists = [
        ("the command printed:", &report.output),
        (
            "the command succeeded although these failed:",
            &report.absorbed,
        ),
        ("not run:", &report.not_run),
    ];
    let lists = lists.iter().filter(|(_, lines)| !lines.is_empty());
    let body = lists.map(|(title, lines)| format!("{title}\n  {}", lines.join("\n  ")));
    let (calls, runs, found) = (report.calls, report.runs, report.problems.len());
    Ok(Report::new(body.collect::<Vec<_>>().join("\n\n"))
        .with_findings(report.problems.iter().map(|it| finding(it, args)))
        .with_summary(format!(
            "calls failed {calls}, runs {runs}, findings {found}"
        ))
        .with("calls", calls)
        .with("runs", runs)
        .with("absorbed", &report.absorbed)
        .with("not_run", &report.not_run)
        .with("output", &report.output))
}

fn finding(problem: &Problem, args: &Args) -> Finding {
    let mut replay = [
        vec!["ginproof".to_owned(), "torture".to_owned()],
        flag::words("--fault", problem.aim),
        flag::words("--hip", args.hip.as_ref()),
        flag::words("--timeout", args.timeout),
        vec!["--".to_owned()],
    ]
    .concat();
    replay.extend(
        args.command
            .iter()
            .map(|word| word.to_string_lossy().into()),
    );
    let is_named = args.allow.contains(&problem.id);
    let mut evidence = problem.evidence.clone();
    if is_named && !problem.is_allowable {
        evidence.push("--allow does not cover a run in which no call was failed".to_owned());
    }
    Finding {
        id: problem.id.clone(),
        message: problem.circumstance.clone(),
        location: problem.place.clone().map(ginproof_harness::Location::Name),
        detail: Vec::from_iter(Some(evidence.join("\n"))),
        severity: if is_named && problem.is_allowable {
            ginproof_harness::Severity::Excused
        } else {
            Default::default()
        },
        replay: shell_line(replay),
        ..Finding::default()
    }
}
