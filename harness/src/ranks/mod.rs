//! A process for each rank, under one watchdog.
//!
//! A [`Team`] runs jobs. For each it forks fresh workers, which all run the same closure
//! and talk through their [`Worker`]. The first failure, death or hang of any of them
//! ends the job with a [`JobFailure`]. However a job ends, its workers are reaped before `run`
//! returns, and they die with the thread that called it. What [`Child`](crate::process::Child)
//! says of forking holds here too.
//!
//! Under `mpirun` or `srun`, each process that the launcher started joins the team by
//! [`Team::join`], and forks only its own rank's worker. All of them see the same
//! reports and results in the same order, so one program drives both kinds of team.
//!
//! ```
//! use std::time::Duration;
//! use ginproof_harness::ranks::Team;
//!
//! let sums = Team::local(3).run(Duration::from_secs(60), |worker| {
//!     let squares: Vec<u32> = worker.all_gather(&worker.rank().pow(2));
//!     Ok::<u32, ()>(squares.iter().sum())
//! });
//! assert_eq!(sums.unwrap(), [5, 5, 5]);
//! ```

mod coordinator;
mod failure;
mod message;
mod relay;
mod rendezvous;
mod signals;
mod tracker;
mod worker;

use std::io;
use std::time::Duration;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

pub use failure::{Cause, JobFailure, RankSnapshot};
pub use rendezvous::Rendezvous;
pub use tracker::{Call, CallGuard, CallTracker};
pub use worker::Worker;

use self::failure::from_value;
use self::message::{WorkerMessage, to_value};
use self::worker::Job;
use crate::process::{ChildFailure, Port};

pub struct Team {
    size: u32,
    role: Role,
    /// Set once a launched process has lost its connection to another.
    broken: Option<String>,
}

enum Role {
    /// Judges each job. It has a port to each of the last ranks, and forks the rest.
    Coordinator(Vec<Port>),
    /// Forks this rank, and passes messages between it and the coordinator.
    Relay(u32, Port),
}

impl Team {
    /// `size` ranks, all forked from this process.
    pub fn local(size: u32) -> Self {
        Self::of(size, Role::Coordinator(Vec::new()))
    }

    /// Joins the other processes of a launcher, and waits until all have joined.
    pub fn join(rendezvous: &Rendezvous) -> io::Result<Self> {
        let role = match rendezvous.rank {
            0 => Role::Coordinator(rendezvous.listen()?),
            rank => Role::Relay(rank, rendezvous.connect()?),
        };
        Ok(Self::of(rendezvous.size, role))
    }

    fn of(size: u32, role: Role) -> Self {
        let broken = None;
        Self { size, role, broken }
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    /// Whether this is the one process that should print the results.
    pub fn is_coordinator(&self) -> bool {
        matches!(self.role, Role::Coordinator(_))
    }

    /// Runs `body` on every rank, and returns what each returned.
    ///
    /// The job hangs if `limit` passes with no all-gather completed, no report and no
    /// heartbeat. [`ChildFailure::NotStarted`] means that the machine or the launcher failed.
    pub fn run<T, E>(
        &mut self,
        limit: Duration,
        body: impl Fn(&Worker) -> Result<T, E>,
    ) -> Result<Vec<T>, JobFailure<E>>
    where
        T: Serialize + DeserializeOwned,
        E: Serialize + DeserializeOwned,
    {
        self.run_with(limit, body, |_, _: IgnoredAny| {})
    }

    /// [`Team::run`], which hands `on_report` each [`Worker::report`] as it comes, with
    /// its rank.
    pub fn run_with<T, E, R>(
        &mut self,
        limit: Duration,
        body: impl Fn(&Worker) -> Result<T, E>,
        mut on_report: impl FnMut(u32, R),
    ) -> Result<Vec<T>, JobFailure<E>>
    where
        T: Serialize + DeserializeOwned,
        E: Serialize + DeserializeOwned,
        R: DeserializeOwned,
    {
        let job = Job {
            size: self.size,
            limit,
            body: &|worker| match body(worker) {
                Ok(result) => WorkerMessage::Done(to_value(&result)),
                Err(failure) => WorkerMessage::Failed(to_value(&failure)),
            },
            on_report: &mut |rank, report| from_value(report).map(|report| on_report(rank, report)),
        };
        let verdict = match (self.broken.clone(), &mut self.role) {
            (Some(why), _) => Err(why),
            (None, Role::Coordinator(relays)) => coordinator::run(job, relays),
            (None, Role::Relay(rank, coordinator)) => relay::run(job, *rank, coordinator),
        };
        let results = verdict.map_err(|why| self.disconnect(why))?;
        let results = (0..).zip(results.map_err(JobFailure::typed)?);
        results
            .map(|(rank, result)| {
                from_value(result).map_err(|failure| JobFailure::bare(rank, failure))
            })
            .collect()
    }

    /// Closes the ports, so that the others need not wait to learn of it.
    fn disconnect<E>(&mut self, why: String) -> JobFailure<E> {
        match &mut self.role {
            Role::Coordinator(relays) => relays.iter_mut().for_each(Port::close),
            Role::Relay(_, coordinator) => coordinator.close(),
        }
        self.broken = Some(why.clone());
        JobFailure::bare(0, ChildFailure::NotStarted(why))
    }
}
