//! The runs with a fault.

use std::time::Duration;

use ginproof_fakes::FaultMode;
use ginproof_harness::{Error, Progress, Report};
use ginproof_hip::log::{Call, Record};
use ginproof_hip::target::FaultTarget;

use super::accepted::Accepted;
use super::launch::Preloaded;
use super::leftovers::Usual;
use super::options::{Depth, Options};
use super::plan::{Plan, Point};
use super::report::{Reporter, Totals};
use super::run::Run;
use super::symptom::{Kind, Symptom};
use super::trial::{Failure, Trial};

/// A run gets this much, and ten times what the one with no fault took.
const GRACE: Duration = Duration::from_secs(10);

/// How often a fault is tried before its call is given up. Timing may keep a call away.
const TRIES: usize = 3;

pub struct Sweep<'a> {
    options: &'a Options,
    command: Preloaded<'a>,
    baseline: &'a Run,
    in_baseline: Vec<Symptom>,
    usual_leftovers: Usual<'a>,
    needs_the_journal: bool,
    runs: usize,
    reporter: Reporter<'a>,
}

impl<'a> Sweep<'a> {
    pub fn new(
        options: &'a Options,
        command: Preloaded<'a>,
        baseline: &'a Run,
        accepted: Accepted<'a>,
    ) -> Self {
        let (mut reporter, in_baseline) = (Reporter::new(options, accepted), baseline.symptoms());
        reporter.add(Trial::of(baseline, None), in_baseline.clone());
        reporter.has_steady_numbers = baseline.is_sequential();
        Self {
            options,
            command,
            baseline,
            in_baseline,
            usual_leftovers: Usual::of(baseline),
            needs_the_journal: baseline.has(&Record::ReadJournal),
            runs: 0,
            reporter,
        }
    }

    pub fn replay(mut self, target: FaultTarget) -> Result<Report, Error> {
        let cause = format!("fault {target} names no call of this command that can fail");
        let run = self.fail(target)?.ok_or(Error::BadInput(cause))?;
        self.reporter.output = run.output().map(String::from).collect();
        self.finish(1, Vec::new(), false)
    }

    pub fn fail_all(mut self, progress: &dyn Fn(Progress)) -> Result<Report, Error> {
        let Plan { points, left_out } = Plan::new(self.baseline, self.options.depth)?;
        let (mut missed, mut calls) = (Vec::new(), 0);
        for (done, point) in points.iter().enumerate() {
            progress(Progress::count("calls", done, points.len()));
            let (hits, misses) = self.fail_in_every_way(point)?;
            calls += usize::from(hits > 0);
            missed.extend((misses > 0).then_some(point));
        }
        // Threads may take another path, and a polling loop may end sooner. But a sweep that
        // failed nothing has proved nothing.
        let must_come = self.baseline.is_sequential() || calls == 0;
        let first_calls = missed.iter().filter(|it| must_come && it.nth == 1);
        first_calls.for_each(|point| self.report_unsteady(point));

        let how = match self.options.depth {
            Depth::Ends => " (the first, second and last were failed; --every-call fails all)",
            _ => "",
        };
        let not_run = [
            (left_out > 0).then(|| format!("repeats of a call site: {left_out}{how}")),
            (!missed.is_empty())
                .then(|| format!("calls that did not come again: {}", missed.len())),
            (self.baseline.has(&Record::OwnRig)).then(|| "calls on the program's own rigs".into()),
        ];
        let not_run = not_run.into_iter().flatten().collect();
        self.finish(calls, not_run, missed.is_empty())
    }

    fn finish(self, calls: usize, not_run: Vec<String>, is_whole: bool) -> Result<Report, Error> {
        self.reporter.finish(Totals {
            calls,
            runs: self.runs,
            not_run,
            is_whole,
            empty_launches: self.baseline.empty_launches(),
        })
    }

    /// Returns how many of its faults were injected, and how many were not.
    fn fail_in_every_way(&mut self, point: &Point<'_>) -> Result<(usize, usize), Error> {
        let (mut hits, mut misses) = (0, 0);
        // Where an error changes no call, or the same ones as another error did, later failures
        // would reach nothing new.
        let mut paths = Vec::from_iter(self.baseline.digest().map(Some));
        for &error in point.errors() {
            let Some(once) = self.fail(point.target(FaultMode::Once, error))? else {
                return Ok((hits, misses + 1));
            };
            hits += 1;
            let number = |(process, call): (usize, &Call)| (process, call.number);
            let is_moved = |seen| once.failed().map(number) != Some(number(seen));
            self.reporter.has_steady_numbers &= !point.seen.is_some_and(is_moved);
            if !point.is_thorough || paths.contains(&once.digest()) {
                continue;
            }
            paths.push(once.digest());
            for (mode, mark) in [
                (FaultMode::Kind, Record::CalledAgain),
                (FaultMode::From, Record::WentOn),
            ] {
                if once.has(&mark) {
                    misses += usize::from(self.fail(point.target(mode, error))?.is_none());
                }
            }
        }
        Ok((hits, misses))
    }

    /// Reports each run, and returns the one that failed the call, if any did.
    fn fail(&mut self, target: FaultTarget) -> Result<Option<Run>, Error> {
        for _ in 0..TRIES {
            let run = self.run(target)?;
            let failure = run.failed().map(|(process, call)| Failure {
                target,
                process,
                call: call.clone(),
            });
            let mut symptoms = self.new_symptoms(&run);
            let is_once = |it: &&Failure| it.target.fault.mode == FaultMode::Once;
            if let Some(failure) = failure
                .as_ref()
                .filter(|it| is_once(it) && run.exit.success())
            {
                match self.ignored_error(&run, failure) {
                    Some(symptom) => symptoms.push(symptom),
                    None => self.reporter.absorbed(&failure.call.site),
                }
            }
            self.reporter.add(Trial::of(&run, failure), symptoms);
            if run.failed().is_some() {
                return Ok(Some(run));
            }
            self.reporter.has_steady_numbers = false;
        }
        Ok(None)
    }

    fn run(&mut self, target: FaultTarget) -> Result<Run, Error> {
        let usual = GRACE + 10 * self.baseline.usage.wall;
        let limit = self.options.timeout.unwrap_or(usual);
        let run = (self.command).run(Some(target), self.needs_the_journal, limit)?;
        self.runs += 1;
        // A program may read the journal only once something has gone wrong.
        if run.has(&Record::ReadJournal) && !std::mem::replace(&mut self.needs_the_journal, true) {
            return self.run(target);
        }
        Ok(run)
    }

    /// Each symptom of the run with no fault hides only as many repeats as it had there, so a
    /// second leak from one call site is reported.
    fn new_symptoms(&self, run: &Run) -> Vec<Symptom> {
        let (mut symptoms, mut old) = (run.symptoms(), self.in_baseline.clone());
        symptoms.retain_mut(|symptom| {
            for old in &mut old {
                if !old.is_same_as(symptom) {
                    continue;
                }
                let hidden = old.count.min(symptom.count);
                (old.count, symptom.count) = (old.count - hidden, symptom.count - hidden);
            }
            symptom.count > 0
        });
        symptoms.extend(self.usual_leftovers.exceeded_in(run));
        symptoms
    }

    /// For a run that succeeded. One more call to the function is taken for a retry.
    fn ignored_error(&self, run: &Run, failure: &Failure) -> Option<Symptom> {
        let site = &failure.call.site;
        let has_retried = run.calls_to(&site.function) > self.baseline.calls_to(&site.function);
        let text = format!(
            "{} failed, and the command exited with status 0",
            site.function
        );
        (self.options.fails_ignored && !has_retried).then(|| Symptom {
            stack: site.stack.clone(),
            follows_a_fault: true,
            ..Symptom::new(Kind::IgnoredError, text)
        })
    }

    fn report_unsteady(&mut self, point: &Point<'_>) {
        let failure = point.seen.map(|(process, call)| Failure {
            target: point.target(FaultMode::Once, point.errors()[0]),
            process,
            call: call.clone(),
        });
        let text = "the command made other calls this time, so this one was not tried";
        let symptoms = vec![Symptom::new(Kind::Unsteady, text)];
        self.reporter
            .add(Trial::of(self.baseline, failure), symptoms);
    }
}
