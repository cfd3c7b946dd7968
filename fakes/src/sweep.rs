//! The fault sweep: fail every call of a scenario in turn.

use std::fmt;

use ginproof_seams::hip::HipError;
use serde::{Deserialize, Serialize};

use crate::hip::errors_of;
use crate::{Fault, FaultMode, Finding, Rig, Verdict};

/// One run of a scenario.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// Whether the scenario returned `Ok`.
    pub succeeded: bool,
    /// The armed calls that can fail, by number and name.
    pub candidates: Vec<(usize, String)>,
    /// The calls that were failed. More than one means that the unit went on after
    /// the first, and failed again.
    pub injected: Vec<(usize, String)>,
    /// What the rig concluded.
    pub verdict: Verdict,
}

impl Run {
    /// Runs `scenario` on `rig`, which should be fresh, under `fault`.
    pub fn of<T, E>(
        rig: Rig,
        fault: Option<Fault>,
        scenario: impl FnOnce(&Rig) -> Result<T, E>,
    ) -> Self {
        let world = rig.world().clone();
        {
            let mut plan = world.faults().0.lock();
            (plan.fault, plan.listing) = (fault, true);
        }
        let mut succeeded = false;
        let verdict = rig.run(|rig| succeeded = scenario(rig).is_ok());
        let plan = world.faults().0.lock();
        let owned = |sites: &[(usize, &str)]| {
            sites
                .iter()
                .map(|&(number, name)| (number, name.to_owned()))
                .collect()
        };
        Self {
            succeeded,
            candidates: owned(&plan.candidates),
            injected: owned(&plan.injected),
            verdict,
        }
    }
}

/// One run of a sweep.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FaultRun {
    /// The fault.
    pub fault: Fault,
    /// The name of the first call that it failed.
    pub call: String,
    /// What came of it.
    pub run: Run,
}

/// What a [`sweep`] found. It displays each finding with the way to replay it.
#[derive(Clone, Debug)]
#[must_use = "a sweep proves nothing until its report is checked"]
#[non_exhaustive]
pub struct SweepReport {
    /// The run with no fault.
    pub baseline: Run,
    /// A run for each fault.
    pub runs: Vec<FaultRun>,
    /// The command that runs the sweep again.
    command: String,
}

/// Fails each [armed](Rig::armed) call of `scenario` in turn, on a fresh rig each
/// time: once, from then on, and for every later call of its kind. A call to the GPU runtime
/// fails in those three ways with its likeliest error, and once with each of its others.
///
/// The scenario must succeed when nothing fails, and make the same calls each time.
/// `GINPROOF_FAULT=once:9` runs that one fault alone.
///
/// ```
/// use ginproof_fakes::sweep;
///
/// let report = sweep(|rig| {
///     let allocator = rig.host().allocator;
///     let block = allocator.device(64)?;
///     // SAFETY: the block is ours.
///     unsafe { allocator.free_device(block) }
/// });
/// report.assert_clean();
/// assert_eq!(report.swept(), ["alloc.device", "alloc.free_device"]);
/// ```
pub fn sweep<T, E>(scenario: impl Fn(&Rig) -> Result<T, E>) -> SweepReport {
    let only = Fault::from_env().unwrap_or_else(|bad| panic!("{}: {bad}", Fault::VARIABLE));
    sweep_with(only, |fault| Run::of(Rig::new(), fault, &scenario))
}

/// As [`sweep`], for a caller that makes each run itself, say in a child process.
/// With `only`, just that fault follows the baseline.
pub fn sweep_with(only: Option<Fault>, run: impl FnMut(Option<Fault>) -> Run) -> SweepReport {
    sweep_with_errors(only, errors_of, run)
}

/// As [`sweep_with`], with a table of the errors that each call is failed with.
pub fn sweep_with_errors(
    only: Option<Fault>,
    errors_of: fn(&str) -> &'static [HipError],
    mut run: impl FnMut(Option<Fault>) -> Run,
) -> SweepReport {
    let mut baseline = run(None);
    let mut points: Vec<(Fault, String)> = Vec::new();
    for &(call, ref name) in &baseline.candidates {
        let mut errors = errors_of(name).iter().copied();
        let likeliest = errors.next();
        let ways = FaultMode::ALL.map(|mode| (mode, likeliest)).into_iter();
        let ways = ways.chain(errors.map(|error| (FaultMode::Once, Some(error))));
        let faults: Vec<_> = match only {
            Some(only) => (only.call == call).then_some(only).into_iter().collect(),
            None => ways
                .map(|(mode, error)| Fault { call, mode, error })
                .collect(),
        };
        points.extend(faults.into_iter().map(|fault| (fault, name.clone())));
    }

    let complaint = if !baseline.succeeded {
        points.clear();
        Some("the scenario fails with no fault".to_owned())
    } else if points.is_empty() {
        let none = || "the scenario has no armed call that can fail".to_owned();
        Some(only.map_or_else(none, |only| {
            format!("fault {only} names no armed call that can fail")
        }))
    } else {
        None
    };
    baseline
        .verdict
        .findings
        .extend(complaint.map(Finding::misuse));

    let run_point = |(fault, call): (Fault, String)| {
        let mut run = run(Some(fault));
        if run
            .injected
            .first()
            .is_none_or(|(_, injected)| *injected != call)
        {
            let complaint = format!("call {} was not {call} this time", fault.call);
            let detail = "(a scenario must make the same calls on every run)";
            run.verdict
                .findings
                .push(Finding::misuse(complaint).detail(detail));
        }
        FaultRun { fault, call, run }
    };
    let runs = points.into_iter().map(run_point).collect();
    // libtest names a test's thread after it.
    let test = std::thread::current();
    SweepReport {
        baseline,
        runs,
        command: format!("cargo nextest run {}", test.name().unwrap_or_default()),
    }
}

impl SweepReport {
    /// Names the command that runs the sweep again, where that is not `cargo nextest`.
    pub fn replayed_by(self, command: String) -> Self {
        Self { command, ..self }
    }

    /// Whether no run had a finding.
    pub fn is_clean(&self) -> bool {
        let mut runs = self
            .runs
            .iter()
            .map(|point| &point.run)
            .chain([&self.baseline]);
        runs.all(|run| run.verdict.findings.is_empty())
    }

    /// Panics with the report unless it is clean.
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.is_clean(), "\n{self}");
    }

    /// The name of each call that the sweep covers, in order.
    pub fn swept(&self) -> Vec<&str> {
        self.baseline
            .candidates
            .iter()
            .map(|(_, name)| name.as_str())
            .collect()
    }

    /// The calls whose failure in `mode` the scenario got past. Each is a fallback
    /// or a swallowed error, so a test should know them all.
    pub fn absorbed(&self, mode: FaultMode) -> Vec<&str> {
        let mut absorbed = Vec::from_iter(&self.runs);
        absorbed.retain(|at| at.fault.mode == mode && at.run.succeeded);
        absorbed.dedup_by_key(|at| at.fault.call);
        absorbed.iter().map(|at| at.call.as_str()).collect()
    }
}

impl fmt::Display for SweepReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.baseline.verdict.findings.is_empty() {
            writeln!(f, "{}fault: none\n", self.baseline.verdict)?;
        }
        let failing = self
            .runs
            .iter()
            .filter(|at| !at.run.verdict.findings.is_empty());
        for FaultRun { fault, call, run } in failing.clone() {
            let mode = match fault.mode {
                FaultMode::Once => "once",
                FaultMode::From => "and every call after it",
                FaultMode::Kind => "and every later call of that kind",
            };
            writeln!(
                f,
                "{}fault: call {}, {call}, {mode}",
                run.verdict, fault.call
            )?;
            writeln!(f, "replay: {}={fault} {}\n", Fault::VARIABLE, self.command)?;
        }
        writeln!(
            f,
            "{} of {} faults had findings",
            failing.count(),
            self.runs.len()
        )
    }
}
