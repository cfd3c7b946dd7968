//! The process that sees every rank: it completes all-gathers, and is the watchdog.

use std::ops::ControlFlow::{self, Break, Continue};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use serde_json::Value;

use super::failure::{Cause, JobFailure, RankSnapshot};
use super::message::{CoordinatorMessage, JobResult, PEER_TIMEOUT, RelayMessage, WorkerMessage};
use super::worker::{Job, WorkerProcess};
use crate::process::{ChildFailure, Exit, Port, wait_at_most, wait_readable};

/// Runs `job`. The error says which launched process was lost.
pub fn run(job: Job, relays: &mut [Port]) -> Result<JobResult, String> {
    let local = (0..job.size - relays.len() as u32)
        .map(|rank| RankHandle::Local(Box::new(WorkerProcess::fork(&job, rank))));
    let ranks: Vec<_> = local
        .chain(relays.iter_mut().map(RankHandle::Remote))
        .collect();
    let mut coordinator = Coordinator {
        states: ranks.iter().map(|_| RankState::Working).collect(),
        ranks,
        job,
    };
    let ending = coordinator.watch()?;
    let snapshots = coordinator.freeze()?;
    let verdict = coordinator.judge(ending, snapshots);
    coordinator.broadcast(&CoordinatorMessage::Finished(verdict.clone()));
    Ok(verdict)
}

enum RankHandle<'a> {
    Local(Box<WorkerProcess>),
    Remote(&'a mut Port),
}

enum RankState {
    Working,
    Gathering(Value),
    Done(Value),
}

enum Ending {
    Finished,
    TimedOut,
    Failed(u32, Cause<Value>),
}

/// What a message means for the job: nothing yet, progress, or its end.
type Event = Option<ControlFlow<Ending>>;

struct Coordinator<'a, 'job> {
    job: Job<'job>,
    ranks: Vec<RankHandle<'a>>,
    states: Vec<RankState>,
}

impl Coordinator<'_, '_> {
    fn watch(&mut self) -> Result<Ending, String> {
        loop {
            let event = wait_at_most(self.job.limit, |time| self.poll(time))?;
            if let Break(ending) = event.unwrap_or(Break(Ending::TimedOut)) {
                return Ok(ending);
            }
        }
    }

    /// Handles one message from each rank that has sent any, or else waits for at most `time`.
    fn poll(&mut self, time: Duration) -> Result<Event, String> {
        let (mut progress, mut is_idle) = (None, true);
        for rank in 0..self.job.size {
            let Some(message) = self.ranks[rank as usize].poll(rank)? else {
                continue;
            };
            is_idle = false;
            match message.and_then(|message| self.handle(rank, message)) {
                Ok(end @ Some(Break(_))) => return Ok(end),
                Ok(event) => progress = progress.or(event),
                Err(failure) => {
                    return Ok(Some(Break(Ending::Failed(rank, Cause::Process(failure)))));
                }
            }
        }
        if is_idle {
            wait_readable(self.ranks.iter().filter_map(RankHandle::port), time);
        }
        Ok(progress)
    }

    fn handle(&mut self, rank: u32, message: WorkerMessage) -> Result<Event, ChildFailure> {
        let state = match message {
            WorkerMessage::Gather(value) => RankState::Gathering(value),
            WorkerMessage::Done(value) => RankState::Done(value),
            WorkerMessage::Failed(failure) => {
                return Ok(Some(Break(Ending::Failed(rank, Cause::Failed(failure)))));
            }
            WorkerMessage::Report(report) => {
                (self.job.on_report)(rank, report.clone())?;
                return Ok(self.progress(&CoordinatorMessage::Report(rank, report)));
            }
            WorkerMessage::Heartbeat => return Ok(self.progress(&CoordinatorMessage::Heartbeat)),
        };
        let before = std::mem::replace(&mut self.states[rank as usize], state);
        let count =
            |is: fn(&RankState) -> bool| self.states.iter().filter(|state| is(state)).count();
        let gathering = count(|state| matches!(state, RankState::Gathering(_)));
        let done = count(|state| matches!(state, RankState::Done(_)));
        if !matches!(before, RankState::Working) || gathering > 0 && done > 0 {
            return Err(ChildFailure::ProtocolError(
                "it is out of step with the others".to_owned(),
            ));
        }
        if gathering == self.states.len() {
            let values = self.take_values();
            for handle in &mut self.ranks {
                if let RankHandle::Local(process) = handle {
                    process.send_gathered(&values);
                }
            }
            return Ok(self.progress(&CoordinatorMessage::Gathered(values)));
        }
        Ok((done == self.states.len()).then_some(Break(Ending::Finished)))
    }

    fn take_values(&mut self) -> Vec<Value> {
        let take = |state| match std::mem::replace(state, RankState::Working) {
            RankState::Gathering(value) | RankState::Done(value) => Some(value),
            RankState::Working => None,
        };
        self.states.iter_mut().filter_map(take).collect()
    }

    fn progress(&mut self, message: &CoordinatorMessage) -> Event {
        self.broadcast(message);
        Some(Continue(()))
    }

    fn broadcast(&mut self, message: &CoordinatorMessage) {
        for handle in &mut self.ranks {
            if let RankHandle::Remote(relay) = handle {
                relay.send(message);
            }
        }
    }

    fn freeze(&mut self) -> Result<Vec<RankSnapshot>, String> {
        self.broadcast(&CoordinatorMessage::Freeze);
        let ranks = (0..).zip(&mut self.ranks);
        ranks.map(|(rank, handle)| handle.freeze(rank)).collect()
    }

    fn judge(&mut self, ending: Ending, snapshots: Vec<RankSnapshot>) -> JobResult {
        let death = (0..)
            .zip(&snapshots)
            .find_map(|(rank, snapshot)| Some((rank, snapshot.end.clone()?)));
        let (rank, cause) = match (ending, death) {
            (Ending::Failed(rank, failure @ Cause::Process(_)), _) => (rank, failure),
            (_, Some((rank, failure))) => (rank, Cause::Process(failure)),
            (Ending::Failed(rank, failed), None) => (rank, failed),
            (Ending::TimedOut, None) => (
                self.most_stuck(&snapshots),
                Cause::Process(Exit::Hung.into()),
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
            let is_awaited = matches!(self.states[*rank as usize], RankState::Working);
            (age > self.job.limit / 2, is_awaited, age)
        };
        (0..self.job.size).rev().max_by_key(suspicion).unwrap_or(0)
    }
}

impl RankHandle<'_> {
    fn poll(&mut self, rank: u32) -> Result<Option<Result<WorkerMessage, ChildFailure>>, String> {
        match self {
            Self::Local(process) => Ok(process.poll()),
            Self::Remote(relay) => match poll_relay(relay, rank, Duration::ZERO)? {
                Some(RelayMessage::FromWorker(message)) => Ok(Some(message)),
                Some(RelayMessage::Frozen(_)) | None => Ok(None),
            },
        }
    }

    fn freeze(&mut self, rank: u32) -> Result<RankSnapshot, String> {
        let relay = match self {
            Self::Local(process) => return Ok(process.freeze()),
            Self::Remote(relay) => relay,
        };
        let snapshot = wait_at_most(PEER_TIMEOUT, |time| {
            poll_relay(relay, rank, time).map(|message| match message? {
                RelayMessage::Frozen(snapshot) => Some(snapshot),
                RelayMessage::FromWorker(_) => None,
            })
        })?;
        snapshot.ok_or_else(|| format!("the process launched as rank {rank} does not answer"))
    }

    fn port(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Local(process) => process.port(),
            Self::Remote(relay) => Some(relay.as_fd()),
        }
    }
}

fn poll_relay(relay: &mut Port, rank: u32, time: Duration) -> Result<Option<RelayMessage>, String> {
    let message = relay.poll_open(time);
    message.map_err(|why| format!("lost the process launched as rank {rank}: {why}"))
}
