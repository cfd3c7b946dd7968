//! A launched process other than the first: it stands between its worker and the coordinator.

use std::os::fd::AsFd;
use std::time::Duration;

use super::message::{CoordinatorMessage, JobResult, PEER_TIMEOUT, RelayMessage};
use super::worker::{Job, WorkerProcess};
use crate::process::{Port, wait_at_most, wait_readable};

/// Runs our part of `job`. The error says how the coordinator was lost.
pub fn run(job: Job, rank: u32, coordinator: &mut Port) -> Result<JobResult, String> {
    let mut process = WorkerProcess::fork(&job, rank);
    let mut listening = true;
    loop {
        let message = wait_at_most(job.limit.saturating_add(PEER_TIMEOUT), |time| {
            let from_worker = listening.then(|| process.poll()).flatten();
            let is_idle = from_worker.is_none();
            if let Some(message) = from_worker {
                listening = message.is_ok();
                coordinator.send(&RelayMessage::FromWorker(message));
            }
            let message = coordinator.poll_open(Duration::ZERO)?;
            if is_idle && message.is_none() {
                let worker = process.port().filter(|_| listening);
                wait_readable(worker.into_iter().chain([coordinator.as_fd()]), time);
            }
            Ok(message)
        });
        let message = message.and_then(|it| it.ok_or_else(|| "it does not answer".to_owned()));
        match message.map_err(|why| format!("lost the process launched as rank 0: {why}"))? {
            CoordinatorMessage::Gathered(values) => process.send_gathered(&values),
            // The coordinator has read it already, so this can't fail.
            CoordinatorMessage::Report(rank, report) => drop((job.on_report)(rank, report)),
            CoordinatorMessage::Heartbeat => {}
            CoordinatorMessage::Freeze => {
                listening = false;
                coordinator.send(&RelayMessage::Frozen(process.freeze()));
            }
            CoordinatorMessage::Finished(verdict) => return Ok(verdict),
        }
    }
}
