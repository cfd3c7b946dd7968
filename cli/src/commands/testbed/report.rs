//! The test bed's results, as text, JSON and JUnit.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use ginproof_suites::testbed::{CaseResult, Standing, Swept};
use serde_json::json;

use super::Args;
use crate::output::{Finding, Report, shell_line};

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
        .findings(swept.cases.iter().filter_map(|case| finding(args, case)))
        .summary(format!(
            "{passed} passed, {failed} failed, {not_run} not run"
        ))
        .with("subject", &swept.subject)
        .with("asserts_flag", swept.asserts_flag)
        .with("cases", &swept.cases);
    match swept.cases.first().filter(|_| passed + failed == 0) {
        None => report,
        Some(case) => report.findings_prevent_a_run().findings([Finding {
            id: "not-run".to_owned(),
            message: case.reason.clone().unwrap_or_default(),
            replay: replay(args, case),
            ..Finding::default()
        }]),
    }
}

pub fn junit(args: &Args, swept: &Swept) -> String {
    let suite = |cases: &[CaseResult]| {
        let name = format!("testbed.{}-ranks.{}", cases[0].ranks, cases[0].processes);
        let case = |case: &CaseResult| {
            json!({
                "class": name, "name": case.name, "time": format!("{:.3}", case.seconds),
                "failure": finding(args, case), "skipped": case.reason,
            })
        };
        let cases = cases.iter().map(case).collect();
        (name, cases)
    };
    ginproof_coverage::junit_xml(shapes(swept).map(suite).collect())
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
    let mut reasons = BTreeMap::new();
    for reason in swept.cases.iter().filter_map(|case| case.reason.as_ref()) {
        *reasons.entry(reason).or_insert(0) += 1;
    }
    for (reason, cases) in reasons {
        let _ = writeln!(text, "not run ({cases}): {reason}");
    }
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
        location: Some(format!(
            "{}, {} ranks, {}",
            case.name, case.ranks, case.processes
        )),
        detail: (!output.is_empty()).then(|| output.join("\n")),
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
    let values = [
        (
            "--plugin",
            args.plugin.as_ref().map(|it| it.display().to_string()),
        ),
        (
            "--library",
            args.library.as_ref().map(|it| it.display().to_string()),
        ),
        (
            "--timeout",
            args.timeout.map(|it| it.as_secs_f64().to_string()),
        ),
        ("--ranks", Some(case.ranks.to_string())),
        ("--processes", Some(case.processes.to_string())),
        ("--case", Some(case.name.clone())),
    ];
    let mut words = vec!["ginproof".to_owned(), "testbed".to_owned()];
    for (flag, value) in values {
        match value {
            Some(value) if value.starts_with('-') => words.push(format!("{flag}={value}")),
            Some(value) => words.extend([flag.to_owned(), value]),
            None => {}
        }
    }
    environment + &shell_line(words)
}
