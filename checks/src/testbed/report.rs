//! Turns the way in which each case ended into results, findings and a table.

use std::time::Duration;

use ginproof_harness::CaseStatus::{self, Failed, NotRun, Passed};
use ginproof_harness::ranks::{Cause, JobFailure};
use ginproof_harness::{CaseResult, Finding, Replay, Report};

use super::batch::Batch;
use super::matrix::MatrixCase;
use super::options::{Options, Processes};
use super::subject::{StepError, Subject};

const FLAG_ASSERTED: &str = "\
NCCL_SINGLE_PROC_MEM_REG_ENABLE changes no result of these collectives, so its
effect on registration was checked directly (rule W20 in docs/memory.md).";

const FLAG_UNSEEN: &str = "\
NCCL_SINGLE_PROC_MEM_REG_ENABLE has no effect that the public API shows. Its
cases check the results under each value, and can't tell the two apart.";

/// The results of one number of ranks in one process mode: a row of the table.
pub struct Row {
    pub ranks: u32,
    pub processes: Processes,
    pub cases: Vec<CaseResult>,
}

impl Row {
    /// `time` includes the set-up before the case and the teardown after it.
    pub fn add(
        &mut self,
        case: &MatrixCase,
        status: CaseStatus,
        time: Duration,
    ) -> &mut CaseResult {
        let suite = format!("testbed.{}-ranks.{}", self.ranks, self.processes);
        let mut result = CaseResult::new(&suite, case.to_string(), status);
        result.seconds = Some(time.as_secs_f64());
        let result = result.with("ranks", self.ranks);
        self.cases
            .push_mut(result.with("processes", self.processes))
    }

    pub fn skip(&mut self, cases: &[MatrixCase], why: &str) {
        for case in cases {
            self.add(case, NotRun, Duration::ZERO).reason = Some(why.into());
        }
    }

    /// Fails the case at `index` in `batch`.
    pub fn fail(&mut self, batch: &Batch, index: usize, time: Duration, failure: &Failure) {
        let (case, ranks, processes) = (&batch.cases[index], self.ranks, self.processes);
        let who = match processes {
            Processes::Single => "the worker".into(),
            Processes::Multi => format!("rank {}", failure.rank),
        };
        let (id, message) = match &failure.cause {
            Cause::Failed(StepError::Failed(id, message)) => (id.as_str(), message.clone()),
            Cause::Failed(StepError::NotRun(why)) => ("not-run", why.clone()),
            Cause::Process(end) if failure.is_hang() => {
                let limit = batch.options.limit().as_secs_f64();
                let what = failure.describe(&who, end);
                ("worker-hung", format!("{what}: no progress for {limit} s"))
            }
            Cause::Process(end) => ("worker-died", failure.describe(&who, end)),
        };
        let finding = Finding::new(id, message, self.replay(batch.options, &case.to_string()));
        let finding = finding.at(format!("{case}, {ranks} ranks, {processes}"));
        self.add(case, Failed, time).finding = Some(finding.with_output(failure.output()));
    }

    pub fn count(&self, status: CaseStatus) -> usize {
        CaseResult::count(&self.cases, status)
    }

    fn replay(&self, options: &Options, case: &str) -> Replay {
        let replay = options.replay.clone().flag("--ranks", self.ranks);
        replay
            .flag("--processes", self.processes)
            .flag("--case", case)
    }
}

pub type Failure = JobFailure<StepError>;

pub fn report(options: &Options, subject: &str, rows: Vec<Row>) -> Report {
    let mut list = String::new();
    let mut table = String::from("ranks  processes  passed  failed  not run  seconds\n");
    for row @ Row {
        ranks, processes, ..
    } in &rows
    {
        for CaseResult { status, name, .. } in row.cases.iter().filter(|_| options.verbose) {
            list += &format!("{:<7} {ranks:>2} {processes:<6} {name}\n", status.label());
        }
        let [passed, failed, not_run] = [Passed, Failed, NotRun].map(|status| row.count(status));
        let seconds: f64 = row.cases.iter().flat_map(|case| case.seconds).sum();
        table += &format!(
            "{ranks:>5}  {processes:<9}  {passed:>6}  {failed:>6}  {not_run:>7}  {seconds:>7.1}\n"
        );
    }
    list.extend(options.verbose.then_some('\n'));
    let unrun = rows.iter().find(|row| row.count(NotRun) == row.cases.len());
    let obstacle =
        unrun.map(|row| row.cases[0].as_obstacle(row.replay(options, &row.cases[0].name)));

    let cases = Vec::from_iter(rows.into_iter().flat_map(|row| row.cases));
    let [passed, failed, not_run] =
        [Passed, Failed, NotRun].map(|it| CaseResult::count(&cases, it));
    let asserts_flag = matches!(options.subject, Subject::Own(_));
    let flag = if asserts_flag {
        FLAG_ASSERTED
    } else {
        FLAG_UNSEEN
    };
    let reasons = CaseResult::not_run_lines(&cases);
    Report::new(format!("{subject}\n\n{list}{table}{reasons}\n{flag}"))
        .with_findings(cases.iter().filter_map(|case| case.finding.clone()))
        // After failures, the rest may rightly be left out.
        .blocked_by(obstacle.filter(|_| failed == 0))
        .with_summary(format!(
            "{passed} passed, {failed} failed, {not_run} not run"
        ))
        .with("subject", subject)
        .with("asserts_flag", asserts_flag)
        .with_cases(cases)
}
