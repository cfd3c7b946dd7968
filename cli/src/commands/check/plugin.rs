//! `ginproof check` on an RMA plugin.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::value_parser;
use ginproof_checks::plugin::{Checked, Error, FindGpu, Options, Problem, Standing, check};
use ginproof_harness::ranks::Team;

use super::Args;
use crate::output::{Failure, Finding, Outcome, Report, not_run_lines, shell_line};
use crate::{flag, plugin};
use ginproof_harness::ProgressBar;
use ginproof_harness::launcher;

/// The fewest that every case can pass with.
const DEFAULT_RANKS: u32 = 4;

/// The most ranks that one machine is asked to fork.
const MAX_RANKS: u32 = 64;

/// How many of the other cases that show a problem are named.
const CASES_SHOWN: usize = 3;

#[derive(clap::Args)]
#[command(next_help_heading = "Plugins")]
#[group(id = "plugins", conflicts_with_all = super::PROXY_FLAGS)]
pub struct Flags {
    /// Check this RMA plugin: a file, a name as in NCCL_RMA_PLUGIN, or shm for the built-in one
    #[arg(long, value_name = "FILE")]
    pub plugin: Option<PathBuf>,

    /// Processes to run, up to 64 [default: 4, or those of mpirun or srun]
    #[arg(long, value_name = "N", requires = "plugin", value_parser = value_parser!(u32).range(1..))]
    ranks: Option<u32>,

    /// Use the table of this version, 13 to 17 [default: the newest]
    #[arg(long, value_name = "VERSION", requires = "plugin", value_parser = value_parser!(u32).range(13..=17))]
    table: Option<u32>,

    /// Initialise the library's NET plugin first, as NCCL does
    #[arg(long, requires = "plugin")]
    init_net: bool,

    /// The plugin's device to use [default: 0]
    #[arg(long, value_name = "N", requires = "plugin")]
    device: Option<u32>,

    /// Put the buffers in GPU memory (needs the hw feature)
    #[arg(long, requires = "plugin")]
    gpu: bool,

    /// How long a call may take before it has hung [default: 10]
    #[arg(long, value_name = "SECONDS", requires = "plugin", value_parser = flag::seconds)]
    timeout: Option<Duration>,

    /// Fail on warnings too
    #[arg(long, requires = "plugin")]
    strict: bool,
}

pub fn run(args: &Args, entry: &Path) -> Outcome {
    let flags = &args.plugin;
    let mut options = Options::default();
    (options.case, options.version, options.net) = (args.case.clone(), flags.table, flags.init_net);
    options.device = flags.device.unwrap_or(options.device);
    options.timeout = flags.timeout.unwrap_or(options.timeout);
    options.gpu = flags.gpu.then(gpu_finder).transpose()?;
    let source = plugin::source(entry)?;
    let mut team = match (
        launcher::team(flags.ranks.as_slice())?,
        flags.ranks.unwrap_or(DEFAULT_RANKS),
    ) {
        (Some(team), _) => team,
        (None, ranks) if ranks <= MAX_RANKS => Team::local(ranks),
        (None, _) => {
            return Err(Failure::bad_input(format!(
                "more than {MAX_RANKS} ranks need mpirun or srun"
            )));
        }
    };

    let meter = team.is_coordinator().then(ProgressBar::without_thread);
    let checked = check(&mut team, &source, &options, |done, total| {
        meter
            .iter()
            .for_each(|meter| meter.show(ginproof_harness::Progress::count("cases", done, total)));
    });
    drop(meter);
    if let Err(Error::CouldNotRun(why)) = checked {
        return Err(Failure::cannot_run(why));
    }
    launcher::exit_unless_coordinator(&team);
    Ok(report(args, entry, &checked.map_err(Failure::bad_input)?))
}

#[cfg(feature = "hw")]
fn gpu_finder() -> Result<FindGpu, Failure> {
    Ok(ginproof_checks::plugin::real_gpu)
}

#[cfg(not(feature = "hw"))]
fn gpu_finder() -> Result<FindGpu, Failure> {
    Err(Failure::cannot_run(
        "--gpu needs a ginproof that was built with --features hw",
    ))
}

fn report(args: &Args, entry: &Path, checked: &Checked) -> Report {
    let replay = |case: &str| replay(&args.plugin, entry, checked.ranks, case);
    let finding = |problem: &Problem| Finding {
        id: problem.id.clone(),
        message: problem.message.clone(),
        location: Some(ginproof_harness::Location::Name(
            problem.cases[0].to_owned(),
        )),
        detail: Vec::from_iter(detail(problem)),
        severity: if !problem.fails && !args.plugin.strict {
            ginproof_harness::Severity::Warning
        } else {
            Default::default()
        },
        replay: replay(problem.cases[0]),
        ..Finding::default()
    };
    let findings: Vec<_> = checked.problems.iter().map(finding).collect();
    let only_warns = findings.iter().all(|finding| !finding.fails());

    let not_run = checked.count(Standing::NotRun) + checked.count(Standing::Blocked);
    let summary = format!(
        "{} passed, {} warned, {} failed, {not_run} not run",
        checked.count(Standing::Passed),
        checked.count(Standing::Warned),
        checked.count(Standing::Failed),
    );
    let report = Report::new(body(checked, args.verbose))
        .with_findings(findings)
        .with_summary(summary)
        .with("plugin", &checked.plugin)
        .with("ranks", checked.ranks)
        .with("cases", &checked.cases);

    let nothing_ran = not_run == checked.cases.len();
    let obstacle = checked
        .cases
        .iter()
        .find(|case| nothing_ran || case.result == Standing::Blocked);
    match obstacle.filter(|_| only_warns) {
        None => report,
        Some(case) => report.blocked_by([Finding {
            id: "not-run".to_owned(),
            message: case.reason.clone().unwrap_or_default(),
            location: Some(ginproof_harness::Location::Name(case.name.to_owned())),
            replay: replay(case.name),
            ..Finding::default()
        }]),
    }
}

fn body(checked: &Checked, verbose: bool) -> String {
    let mut text = String::new();
    if let Some(plugin) = &checked.plugin {
        let (name, version, ranks) = (&plugin.name, plugin.version, checked.ranks);
        let _ = writeln!(
            text,
            "{name}: RMA v{version}, ranks: {ranks}, cases: {}",
            checked.cases.len()
        );
    }
    for case in checked.cases.iter().filter(|_| verbose) {
        let result = match case.result {
            Standing::Passed => "passed",
            Standing::Warned => "warned",
            Standing::NotRun | Standing::Blocked => "not run",
            _ => "FAILED",
        };
        let _ = writeln!(text, "{result:<7} {:<5} {}", case.rule, case.name);
    }
    text + &not_run_lines(checked.cases.iter().map(|case| &case.reason))
}

fn detail(problem: &Problem) -> Option<String> {
    let others = &problem.cases[1..];
    let mut lines: Vec<_> = problem
        .output
        .lines()
        .map(|line| format!("| {}", line.trim()))
        .collect();
    lines.extend(
        others
            .iter()
            .take(CASES_SHOWN)
            .map(|case| format!("also at: {case}")),
    );
    let unnamed = others.len().saturating_sub(CASES_SHOWN);
    lines.extend((unnamed > 0).then(|| format!("and at {unnamed} more")));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn replay(flags: &Flags, entry: &Path, ranks: u32, case: &str) -> String {
    let mut words = [
        vec!["ginproof".to_owned(), "check".to_owned()],
        flag::words("--plugin", Some(entry.display())),
        flag::words("--ranks", Some(ranks)),
        flag::words("--table", flags.table),
        flag::words("--device", flags.device),
        flag::words("--timeout", flags.timeout.map(|it| it.as_secs_f64())),
        flag::words("--case", Some(case)),
    ]
    .concat();
    let switches = [
        ("--init-net", flags.init_net),
        ("--gpu", flags.gpu),
        ("--strict", flags.strict),
    ];
    words.extend(
        switches
            .into_iter()
            .filter(|(_, on)| *on)
            .map(|(flag, _)| flag.to_owned()),
    );
    shell_line(words)
}
