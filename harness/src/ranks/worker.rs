//! One rank's process, from inside and from outside.

use std::convert::Infallible;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::failure::RankSnapshot;
use super::message::{WorkerMessage, to_value};
use super::tracker::CallTracker;
use crate::clock::Clock;
use crate::process::{Child, ChildFailure, Port};

/// How many of a worker's last lines a [`RankSnapshot`] has, and how much of each.
const OUTPUT_LINES: usize = 12;
const LINE_CHARS: usize = 300;

/// A rank's view of its job. One of its threads at a time may be in an all-gather.
pub struct Worker {
    rank: u32,
    size: u32,
    tracker: CallTracker,
    port: Mutex<Port>,
}

impl Worker {
    /// This rank, from 0.
    pub fn rank(&self) -> u32 {
        self.rank
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    /// Where to note each call that might crash or hang, so that a failure can name it.
    pub fn tracker(&self) -> &CallTracker {
        &self.tracker
    }

    /// Hands `report` to the caller of [`Team::run_with`](super::Team::run_with).
    pub fn report(&self, report: &impl Serialize) {
        self.send(&WorkerMessage::Report(to_value(report)));
    }

    /// Tells the watchdog that the job is making progress.
    pub fn heartbeat(&self) {
        self.send(&WorkerMessage::Heartbeat);
    }

    /// Waits for every rank's value.
    ///
    /// # Panics
    ///
    /// If another rank gave another type.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, ours: &T) -> Vec<T> {
        let Ok(all) = self.gather(ours, Duration::from_millis(20), || Ok::<_, Infallible>(()));
        all
    }

    pub fn barrier(&self) {
        self.all_gather(&());
    }

    /// [`Worker::barrier`] for a rank that others need to keep working: it calls `work`
    /// over and over meanwhile. After an error from that, the job must fail.
    pub fn barrier_while<E>(&self, work: impl FnMut() -> Result<(), E>) -> Result<(), E> {
        self.gather(&(), Duration::ZERO, work).map(drop)
    }

    fn gather<T: Serialize + DeserializeOwned, E>(
        &self,
        ours: &T,
        pause: Duration,
        mut work: impl FnMut() -> Result<(), E>,
    ) -> Result<Vec<T>, E> {
        self.send(&WorkerMessage::Gather(to_value(ours)));
        loop {
            let answer = self.port.lock().poll(pause);
            match answer.expect("every rank gathers the same type") {
                Some(all) => return Ok(all),
                None => work()?,
            }
        }
    }

    fn send(&self, message: &WorkerMessage) {
        self.port.lock().send(message);
    }
}

/// A job whose results and reports are plain JSON.
pub struct Job<'a> {
    pub size: u32,
    pub limit: Duration,
    pub body: &'a dyn Fn(&Worker) -> WorkerMessage,
    pub on_report: &'a mut dyn FnMut(u32, Value) -> Result<(), ChildFailure>,
}

/// A worker, as the process that forked it sees it. Dropping this kills it and its children.
pub struct WorkerProcess {
    forked: Result<(Child, CallTracker), ChildFailure>,
    /// For the ages of its calls.
    clock: Clock,
}

impl WorkerProcess {
    pub fn fork(job: &Job, rank: u32) -> Self {
        let tracker = CallTracker::new().map_err(ChildFailure::from);
        let forked = tracker.and_then(|tracker| {
            let child = Child::fork(format_args!("rank {rank} of {}", job.size), |port| {
                let port = port.as_fd().try_clone_to_owned().map(Port::over);
                let port = Mutex::new(port.expect("the fork has freed a descriptor"));
                let (size, tracker) = (job.size, tracker.clone());
                let worker = Worker {
                    rank,
                    size,
                    tracker,
                    port,
                };
                worker.send(&(job.body)(&worker));
                // To exit now would look like a death, to the parent and to the peers.
                while worker.port.lock().receive::<IgnoredAny>().is_some() {}
            });
            Ok((child?, tracker))
        });
        let clock = Clock::start();
        Self { forked, clock }
    }

    /// Its next message, if one has come.
    pub fn poll(&mut self) -> Option<Result<WorkerMessage, ChildFailure>> {
        self.clock.look();
        match &mut self.forked {
            Ok((child, _)) => child.poll(Duration::ZERO).transpose(),
            Err(failure) => Some(Err(failure.clone())),
        }
    }

    pub fn send_gathered(&mut self, gathered: &[Value]) {
        if let Ok((child, _)) = &mut self.forked {
            child.send(&gathered);
        }
    }

    pub fn port(&self) -> Option<BorrowedFd<'_>> {
        self.forked.as_ref().ok().map(|(child, _)| child.as_fd())
    }

    /// Stops it where it is. Were it killed, a peer might die of that and take the blame.
    pub fn freeze(&mut self) -> RankSnapshot {
        let Ok((child, tracker)) = &mut self.forked else {
            return RankSnapshot::default();
        };
        let (end, output) = (child.freeze(), child.output());
        let shorten = |line: &str| line.chars().take(LINE_CHARS).collect::<String>();
        let mut last: Vec<_> = output
            .lines()
            .rev()
            .take(OUTPUT_LINES)
            .map(shorten)
            .collect();
        last.reverse();
        let (call, output) = (tracker.longest(&mut self.clock), last.join("\n"));
        RankSnapshot { call, output, end }
    }
}
