//! The process that sees every rank: it completes all-gathers, and is the watchdog.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::message::{
    ABSENCE, CoordinatorMessage, Job, MOMENT, RelayMessage, Verdict, WorkerMessage, wait_for_any,
};
use super::worker::Process;
use super::{Cause, JobFailure, RankSnapshot};
use crate::clock::Clock;
use crate::process::{ChildFailure, Port};

/// Runs `job`. The error says which launched process was lost.
pub fn run(job: Job, relays: &mut [Port]) -> Result<Verdict, String> {
    let here =
        (0..job.size - relays.len() as u32).map(|rank| RankHandle::Here(Process::fork(&job, rank)));
    let seats: Vec<_> = here
        .chain(relays.iter_mut().map(RankHandle::Away))
        .collect();
    let mut coordinator = Coordinator {
        stages: seats.iter().map(|_| Stage::Working).collect(),
        seats,
        alive_at: Instant::now(),
        job,
    };
    let ending = coordinator.watch()?;
    let snapshots = coordinator.freeze()?;
    let verdict = coordinator.judge(ending, snapshots);
    coordinator.broadcast(&CoordinatorMessage::Verdict(verdict.clone()));
    Ok(verdict)
}

enum RankHandle<'a> {
    Here(Process),
    Away(&'a mut Port),
}

enum Stage {
    Working,
    Gathering(Value),
    Done(Value),
}

enum Ending {
    Finished,
    Silence,
    Fault(u32, Cause<Value>),
}

struct Coordinator<'a, 'job> {
    job: Job<'job>,
    seats: Vec<RankHandle<'a>>,
    stages: Vec<Stage>,
    alive_at: Instant,
}

impl Coordinator<'_, '_> {
    fn watch(&mut self) -> Result<Ending, String> {
        let mut clock = Clock::start();
        loop {
            // Read before the ports are, so that our own delay is never taken for a hang.
            let (silence, mut heard) = (clock.since(self.alive_at), false);
            for rank in 0..self.job.size {
                let Some(said) = self.seats[rank as usize].hear(rank)? else {
                    continue;
                };
                heard = true;
                match said.and_then(|said| self.take(rank, said)) {
                    Ok(None) => {}
                    Ok(Some(ending)) => return Ok(ending),
                    Err(lost) => return Ok(Ending::Fault(rank, Cause::Process(lost))),
                }
            }
            if !heard {
                if silence > self.job.limit {
                    return Ok(Ending::Silence);
                }
                wait_for_any(self.seats.iter().filter_map(RankHandle::port));
            }
        }
    }

    fn take(&mut self, rank: u32, said: WorkerMessage) -> Result<Option<Ending>, ChildFailure> {
        let stage = match said {
            WorkerMessage::Gather(value) => Stage::Gathering(value),
            WorkerMessage::Done(value) => Stage::Done(value),
            WorkerMessage::Failed(failure) => {
                return Ok(Some(Ending::Fault(rank, Cause::Failed(failure))));
            }
            WorkerMessage::Report(report) => {
                (self.job.on_report)(rank, report.clone())?;
                self.is_alive(&CoordinatorMessage::Report(rank, report));
                return Ok(None);
            }
            WorkerMessage::Heartbeat => {
                self.is_alive(&CoordinatorMessage::Heartbeat);
                return Ok(None);
            }
        };
        let before = std::mem::replace(&mut self.stages[rank as usize], stage);
        let count = |is: fn(&Stage) -> bool| self.stages.iter().filter(|stage| is(stage)).count();
        let gathering = count(|stage| matches!(stage, Stage::Gathering(_)));
        let done = count(|stage| matches!(stage, Stage::Done(_)));
        if !matches!(before, Stage::Working) || gathering > 0 && done > 0 {
            return Err(ChildFailure::ProtocolError(
                "it is out of step with the others".to_owned(),
            ));
        }
        if gathering == self.stages.len() {
            let values = self.take_values();
            for seat in &mut self.seats {
                if let RankHandle::Here(process) = seat {
                    process.answer(&values);
                }
            }
            self.is_alive(&CoordinatorMessage::Gathered(values));
        }
        Ok((done == self.stages.len()).then_some(Ending::Finished))
    }

    fn take_values(&mut self) -> Vec<Value> {
        let take = |stage| match std::mem::replace(stage, Stage::Working) {
            Stage::Gathering(value) | Stage::Done(value) => Some(value),
            Stage::Working => None,
        };
        self.stages.iter_mut().filter_map(take).collect()
    }

    fn is_alive(&mut self, sign: &CoordinatorMessage) {
        self.broadcast(sign);
        self.alive_at = Instant::now();
    }

    fn broadcast(&mut self, order: &CoordinatorMessage) {
        for seat in &mut self.seats {
            if let RankHandle::Away(relay) = seat {
                relay.send(order);
            }
        }
    }

    fn freeze(&mut self) -> Result<Vec<RankSnapshot>, String> {
        self.broadcast(&CoordinatorMessage::Freeze);
        let seats = (0..).zip(&mut self.seats);
        seats.map(|(rank, seat)| seat.freeze(rank)).collect()
    }

    fn judge(&mut self, ending: Ending, snapshots: Vec<RankSnapshot>) -> Verdict {
        let death = (0..)
            .zip(&snapshots)
            .find_map(|(rank, snapshot)| Some((rank, snapshot.end.clone()?)));
        let (rank, cause) = match (ending, death) {
            (Ending::Fault(rank, lost @ Cause::Process(_)), _) => (rank, lost),
            (_, Some((rank, lost))) => (rank, Cause::Process(lost)),
            (Ending::Fault(rank, failed), None) => (rank, failed),
            (Ending::Silence, None) => (
                self.most_stuck(&snapshots),
                Cause::Process(ChildFailure::Hung),
            ),
            (Ending::Finished, None) => return Ok(self.take_values()),
        };
        Err(JobFailure {
            rank,
            cause,
            snapshots,
        })
    }

    /// A rank that has long been in one call, or else one that the others wait for.
    fn most_stuck(&self, snapshots: &[RankSnapshot]) -> u32 {
        let suspicion = |rank: &u32| {
            let call = snapshots[*rank as usize].call.as_ref();
            let age = call.map_or(Duration::ZERO, |call| call.age);
            let is_awaited = matches!(self.stages[*rank as usize], Stage::Working);
            (age > self.job.limit / 2, is_awaited, age)
        };
        (0..self.job.size).rev().max_by_key(suspicion).unwrap_or(0)
    }
}

impl RankHandle<'_> {
    fn hear(&mut self, rank: u32) -> Result<Option<Result<WorkerMessage, ChildFailure>>, String> {
        match self {
            Self::Here(process) => Ok(process.hear()),
            Self::Away(relay) => match news(relay, rank, Duration::ZERO)? {
                Some(RelayMessage::Heard(said)) => Ok(Some(said)),
                Some(RelayMessage::Frozen(_)) | None => Ok(None),
            },
        }
    }

    fn freeze(&mut self, rank: u32) -> Result<RankSnapshot, String> {
        let relay = match self {
            Self::Here(process) => return Ok(process.freeze()),
            Self::Away(relay) => relay,
        };
        let mut clock = Clock::start();
        let asked = clock.look();
        while clock.since(asked) < ABSENCE {
            if let Some(RelayMessage::Frozen(snapshot)) = news(relay, rank, MOMENT)? {
                return Ok(snapshot);
            }
        }
        Err(format!(
            "the process launched as rank {rank} does not answer"
        ))
    }

    fn port(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Here(process) => process.port(),
            Self::Away(relay) => Some(relay.as_fd()),
        }
    }
}

fn news(relay: &mut Port, rank: u32, time: Duration) -> Result<Option<RelayMessage>, String> {
    let news = relay.poll_open(time);
    news.map_err(|why| format!("lost the process launched as rank {rank}: {why}"))
}
