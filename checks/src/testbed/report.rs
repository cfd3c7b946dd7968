//! How each case ended.

use std::time::Duration;

use serde::Serialize;

use super::Processes;
use super::batch::Batch;
use super::matrix::MatrixCase;
use super::subject::{StepError, SubjectInfo};
use ginproof_harness::process::{ChildFailure, Exit};
use ginproof_harness::ranks::{Cause, JobFailure};

/// The result of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Swept {
    /// What carried out the collectives.
    pub subject: String,
    /// Whether the decisions that `NCCL_SINGLE_PROC_MEM_REG_ENABLE` changes were asserted.
    pub asserts_flag: bool,
    /// In the order in which they ran.
    pub cases: Vec<CaseResult>,
}

/// One case, on one number of ranks, spread in one way.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CaseResult {
    /// Such as `AllReduce.f32.n4314.in-place.graph.reg-on`.
    pub name: String,
    /// How many ranks it had.
    pub ranks: u32,
    /// How they were spread.
    pub processes: Processes,
    /// How it ended.
    pub result: Standing,
    /// How long it took, with the set-up before it and the teardown after it.
    pub seconds: f64,
    /// Why it did not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Why it failed.
    #[serde(skip)]
    pub problem: Option<Problem>,
}

/// How a case ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Standing {
    /// Every step succeeded on every rank.
    Passed,
    /// It has a [`Problem`].
    Failed,
    /// It has a reason.
    NotRun,
}

/// Why a case failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// One of those in `docs/testbed.md`, such as `wrong-output`.
    pub id: String,
    /// What happened, and on which rank.
    pub message: String,
    /// The last lines that the worker printed.
    pub output: String,
}

impl Swept {
    /// How many cases ended so.
    pub fn count(&self, standing: Standing) -> usize {
        self.cases
            .iter()
            .filter(|case| case.result == standing)
            .count()
    }

    pub(super) fn of(info: &SubjectInfo) -> Self {
        Self {
            subject: info.name.clone(),
            asserts_flag: info.asserts_flag,
            cases: Vec::new(),
        }
    }

    pub(super) fn pass(&mut self, batch: &Batch, case: &MatrixCase, time: Duration) {
        self.add(batch, case, Standing::Passed, time);
    }

    pub(super) fn skip(&mut self, batch: &Batch, cases: &[MatrixCase], why: &str) {
        for case in cases {
            self.add(batch, case, Standing::NotRun, Duration::ZERO)
                .reason = Some(why.to_owned());
        }
    }

    pub(super) fn fail(
        &mut self,
        batch: &Batch,
        case: &MatrixCase,
        time: Duration,
        failure: &JobFailure<StepError>,
    ) {
        let loss = |lost| match batch.processes {
            Processes::Single => failure.describe(lost).replacen("rank 0", "the worker", 1),
            Processes::Multi => failure.describe(lost),
        };
        let (id, message) = match &failure.cause {
            Cause::Failed(StepError::Failed(id, message)) => (id.as_str(), message.clone()),
            Cause::Failed(StepError::NotRun(why)) => ("not-run", why.clone()),
            Cause::Process(hung @ ChildFailure::Ended(Exit::Hung)) => {
                let limit = batch.options.limit().as_secs_f64();
                (
                    "worker-hung",
                    format!("{}: no progress for {limit} s", loss(hung)),
                )
            }
            Cause::Process(lost) => ("worker-died", loss(lost)),
        };
        self.add(batch, case, Standing::Failed, time).problem = Some(Problem {
            id: id.to_owned(),
            message,
            output: failure
                .snapshot()
                .map(|snapshot| snapshot.output.clone())
                .unwrap_or_default(),
        });
    }

    fn add(
        &mut self,
        batch: &Batch,
        case: &MatrixCase,
        result: Standing,
        time: Duration,
    ) -> &mut CaseResult {
        self.cases.push_mut(CaseResult {
            name: case.to_string(),
            ranks: batch.ranks,
            processes: batch.processes,
            result,
            seconds: time.as_secs_f64(),
            reason: None,
            problem: None,
        })
    }
}
