//! Seeded mixes of all that a host may do, compared with a model of memory.

mod generate;
mod play;
mod program;
#[cfg(test)]
mod tests;

use ginproof_harness::ranks::{Cause, Team};
use ginproof_harness::{Error, Progress, Replay};
use ginproof_suites::shrink;
use serde::{Deserialize, Serialize};

use self::generate::generate;
use self::program::Program;
use super::error::{CaseError, Rule};
use super::options::{Options, StepList};
use super::rank::Job;
use super::verdict::{Failure, Verdict};

pub const RULE: Rule = Rule::Inferred(32);

/// Shrinking stops after this many runs. A count, so that all ranks of a launcher agree.
const MOST_TRIALS: usize = 150;

/// How many of the last steps a finding lists.
const STEPS_SHOWN: usize = 12;

/// A run that did not pass.
pub struct Counterexample {
    pub failure: Failure,
    program: Program,
    /// Whether `program` is a part of its seed's.
    is_part: bool,
    /// The round that it ended in.
    round: usize,
    /// Every round that failed, in this run and in any that were made after it.
    pub failed_rounds: Vec<FailedRound>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FailedRound {
    pub seed: u64,
    pub round: usize,
    pub crashed: bool,
    pub message: String,
}

/// The first run that fails, or else the first that does not pass.
pub fn run(
    team: &mut Team,
    options: &Options,
    progress: &dyn Fn(Progress),
) -> Result<Option<Counterexample>, Error> {
    let (mut all, runs) = (Vec::new(), options.runs.unwrap_or(1));
    for done in 0..runs {
        if runs > 1 {
            progress(Progress::count("random runs", done as usize, runs as usize));
        }
        let mut program = generate(options.seed.wrapping_add(done), team.size());
        if let Some(steps) = &options.steps {
            program = program.only(&steps.numbers(program.steps.len())?);
        }
        while let Some(found) = try_once(team, options, program, options.steps.is_some())? {
            if found.fails() && !options.may_be_accepted {
                return Ok(Some(found));
            }
            // An accepted failure must not hide the rounds after it.
            let rest = found.program.after(found.round).filter(|_| found.fails());
            all.push(found);
            let Some(rest) = rest else { break };
            program = rest;
        }
    }
    let failed_rounds = Vec::from_iter(all.iter().flat_map(|it| it.failed_rounds.clone()));
    let first = all.into_iter().min_by_key(|it| !it.fails());
    Ok(first.map(|first| Counterexample {
        failed_rounds,
        ..first
    }))
}

fn try_once(
    team: &mut Team,
    options: &Options,
    program: Program,
    is_part: bool,
) -> Result<Option<Counterexample>, Error> {
    let body = |job: &Job| {
        // A refused registration or context would leave the rest of the run unchecked.
        (job.with_plugin(|rank| play::play(rank, &program)))
            .map_err(|it: CaseError| it.failing(RULE))
    };
    let mut round = 0;
    let job = |worker: &_| Job::run(worker, options, RULE, body);
    let outcome = team.run_with(options.timeout, job, |_, now: usize| round = round.max(now));
    let failure = outcome.err().map(Failure::of_the_subject).transpose()?;
    Ok(failure.map(|failure| {
        let fails = Verdict::of(&failure, RULE).is_some_and(|verdict| verdict.fails);
        let failed_round = fails.then(|| FailedRound {
            seed: program.seed,
            round,
            crashed: matches!(failure.cause, Cause::Process(_)),
            message: failure.to_string(),
        });
        Counterexample {
            failure,
            is_part: is_part && !program.steps.is_empty(),
            program,
            round,
            failed_rounds: Vec::from_iter(failed_round),
        }
    }))
}

impl Counterexample {
    fn fails(&self) -> bool {
        !self.failed_rounds.is_empty()
    }

    /// Leaves out the steps that the failure does not need.
    pub fn shrink(
        self,
        team: &mut Team,
        options: &Options,
        progress: &dyn Fn(Progress),
    ) -> Result<Self, Error> {
        if !self.fails() || options.steps.is_some() {
            return Ok(self);
        }
        let mut hasty = options.clone();
        hasty.timeout /= 5;
        let (whole, round) = (&self.program, self.round);
        let (mut trials, mut error) = (0, None);
        let mut still_fails = |numbers: &[usize]| {
            trials += 1;
            if trials > MOST_TRIALS || error.is_some() {
                return false;
            }
            progress(Progress::count("shrinking", trials, MOST_TRIALS));
            let tried = try_once(team, &hasty, whole.only(numbers), true);
            let found = tried.map_err(|it| error = Some(it)).ok().flatten();
            found.is_some_and(|it| it.fails())
        };
        // Most faults need only the round that showed them, or that and the set-up before it.
        let likely = [
            whole.numbers(|it| it.round == round),
            whole.numbers(|it| it.round == round || it.round < round && it.is_set_up()),
        ];
        let start = likely.into_iter().find(|it| still_fails(it));
        let start = start.unwrap_or_else(|| whole.numbers(|it| it.round <= round));
        let least = whole.only(&shrink(start, still_fails));
        error.map_or(Ok(()), Err)?;
        // With the whole time, since a trial may have failed only for haste. A race may take a
        // few runs to show again.
        for _ in 0..3 {
            let again = try_once(team, options, least.clone(), true)?;
            if let Some(found) = again.filter(Self::fails) {
                let failed_rounds = self.failed_rounds;
                return Ok(Self {
                    failed_rounds,
                    ..found
                });
            }
        }
        Ok(self)
    }

    /// Adds the flags that make this run again.
    pub fn replay(&self, command: Replay) -> Replay {
        let steps = StepList::of(self.program.numbers(|_| true));
        let command = command.flag("--seed", self.program.seed);
        command.flags("--steps", self.is_part.then_some(steps))
    }

    /// What it did, for a finding.
    pub fn describe(&self) -> Vec<String> {
        let later = self.failed_rounds.iter().skip(1).take(STEPS_SHOWN);
        let later = later.map(|it| {
            format!(
                "also in round {} of seed {}: {}",
                it.round, it.seed, it.message
            )
        });
        self.describe_steps().into_iter().chain(later).collect()
    }

    fn describe_steps(&self) -> Vec<String> {
        if !self.is_part {
            return vec![format!(
                "in round {} of seed {}",
                self.round, self.program.seed
            )];
        }
        let steps = &self.program.steps;
        let earlier = steps.len().saturating_sub(STEPS_SHOWN);
        let unlisted = (earlier > 0).then(|| format!("after {earlier} earlier steps:"));
        let listed = steps[earlier..].iter().map(ToString::to_string);
        unlisted.into_iter().chain(listed).collect()
    }
}
