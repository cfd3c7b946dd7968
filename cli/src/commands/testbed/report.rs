//! The test bed's results, as text, JSON and JUnit.

use std::fmt::Write as _;
use std::path::Path;

use ginproof_checks::testbed::{CaseResult, Standing, Swept};

use super::Args;
use crate::flag;
use crate::output::{Finding, Report, not_run_lines, shell_line};

const FLAG_ASSERTED: &str = "\
NCCL_SINGLE_PROC_MEM_REG_ENABLE has no effect on these collectives. The three
decisions that it changes (W20) are asserted whenever workers start.";

const FLAG_UNSEEN: &str = "\
NCCL_SINGLE_PROC_MEM_REG_ENABLE has no effect that the public API shows. Its
cases check the results under each value, and can't tell the two apart.";

/// Variables that a failure may depend on, and so part of its replay.
const REPLAYED: [&str; 2] = ["GINPROOF_SHM_CHAOS", "NCCL_MULTI_RANK_GPU_ENABLE"];

const STANDINGS: [Standing; 3] = [Standing::Passed, Standing::Failed, Standing::NotRun];

pub fn of(args: &Args, swept: &Swept) -> Report {
    let [passed, failed, not_run] = STANDINGS.map(|standing| swept.count(standing));
    let report = Report::new(body(swept, args.verbose))
        .with_findings(swept.cases.iter().filter_map(|case| finding(args, case)))
        .with_summary(format!(
            "{passed} passed, {failed} failed, {not_run} not run"
        ))
        .with("subject", &swept.subject)
        .with("asserts_flag", swept.asserts_flag)
        .with_cases(
            swept
                .cases
                .iter()
                .map(|case| junit_case(args, case))
                .collect(),
        );
    // After failures, the rest may rightly be left out.
    let is_unrun = |cases: &&[CaseResult]| cases.iter().all(|it| it.result == Standing::NotRun);
    match shapes(swept).find(is_unrun).filter(|_| failed == 0) {
        None | Some([]) => report,
        Some([case, ..]) => report.blocked_by([Finding {
            id: "not-run".to_owned(),
            message: case.reason.clone().unwrap_or_default(),
            replay: replay(args, case),
            ..Finding::default()
        }]),
    }
}

fn junit_case(args: &Args, case: &CaseResult) -> ginproof_harness::CaseResult {
    let suite = format!("testbed.{}-ranks.{}", case.ranks, case.processes);
    let status = match case.result {
        Standing::Passed => ginproof_harness::CaseStatus::Passed,
        Standing::NotRun => ginproof_harness::CaseStatus::NotRun,
        _ => ginproof_harness::CaseStatus::Failed,
    };
    ginproof_harness::CaseResult {
        seconds: Some(case.seconds),
        reason: case.reason.clone(),
        finding: finding(args, case),
        ..ginproof_harness::CaseResult::new(&suite, &case.name, status)
    }
    .with("ranks", case.ranks)
    .with("processes", case.processes)
}

/// The cases of each number of ranks and process mode.
fn shapes(swept: &Swept) -> impl Iterator<Item = &[CaseResult]> {
    swept
        .cases
        .chunk_by(|a, b| (a.ranks, a.processes) == (b.ranks, b.processes))
}

fn body(swept: &Swept, verbose: bool) -> String {
    let mut text = format!("{}\n\n", swept.subject);
    if verbose {
        for case in &swept.cases {
            let result = match case.result {
                Standing::Passed => "passed",
                Standing::NotRun => "not run",
                _ => "FAILED",
            };
            let _ = writeln!(
                text,
                "{result:<7} {:>2} {:<6} {}",
                case.ranks, case.processes, case.name
            );
        }
        text.push('\n');
    }
    text.push_str("ranks  processes  passed  failed  not run  seconds\n");
    for cases in shapes(swept) {
        let count = |standing| cases.iter().filter(|case| case.result == standing).count();
        let [passed, failed, not_run] = STANDINGS.map(count);
        let seconds: f64 = cases.iter().map(|case| case.seconds).sum();
        let (ranks, processes) = (cases[0].ranks, cases[0].processes);
        let _ = writeln!(
            text,
            "{ranks:>5}  {processes:<9}  {passed:>6}  {failed:>6}  {not_run:>7}  {seconds:>7.1}"
        );
    }
    text += &not_run_lines(swept.cases.iter().map(|case| &case.reason));
    text + "\n"
        + if swept.asserts_flag {
            FLAG_ASSERTED
        } else {
            FLAG_UNSEEN
        }
}

fn finding(args: &Args, case: &CaseResult) -> Option<Finding> {
    let problem = case.problem.as_ref()?;
    let output: Vec<_> = problem
        .output
        .lines()
        .map(|line| format!("| {}", line.trim()))
        .collect();
    Some(Finding {
        id: problem.id.clone(),
        message: problem.message.clone(),
        location: Some(ginproof_harness::Location::Name(format!(
            "{}, {} ranks, {}",
            case.name, case.ranks, case.processes
        ))),
        detail: Vec::from_iter((!output.is_empty()).then(|| output.join("\n"))),
        replay: replay(args, case),
        ..Finding::default()
    })
}

fn replay(args: &Args, case: &CaseResult) -> String {
    let assignment = |name| {
        Some(format!(
            "{name}={} ",
            shell_line([std::env::var(name).ok()?])
        ))
    };
    let environment: String = REPLAYED.into_iter().filter_map(assignment).collect();
    let words = [
        vec!["ginproof".to_owned(), "testbed".to_owned()],
        flag::words("--plugin", args.plugin.as_deref().map(Path::display)),
        flag::words("--library", args.library.as_deref().map(Path::display)),
        flag::words("--timeout", args.timeout.map(|it| it.as_secs_f64())),
        flag::words("--ranks", Some(case.ranks)),
        flag::words("--processes", Some(case.processes)),
        flag::words("--case", Some(&case.name)),
    ];
    environment + &shell_line(words.concat())
}
