//! A launched process other than the first: it stands between its worker and the coordinator.

use std::os::fd::AsFd;
use std::time::Duration;

use super::message::{ABSENCE, CoordinatorMessage, Job, RelayMessage, Verdict, wait_for_any};
use super::worker::Process;
use crate::clock::Clock;
use crate::process::Port;

/// Runs our part of `job`. The error says how the coordinator was lost.
pub fn run(job: Job, rank: u32, coordinator: &mut Port) -> Result<Verdict, String> {
    let lost_hub = |why: String| format!("lost the process launched as rank 0: {why}");
    let mut process = Process::fork(&job, rank);
    let mut clock = Clock::start();
    let (mut listening, mut heard_at) = (true, clock.look());
    loop {
        let said = listening.then(|| process.hear()).flatten();
        let was_idle = said.is_none();
        if let Some(said) = said {
            listening = said.is_ok();
            coordinator.send(&RelayMessage::Heard(said));
        }
        let Some(order) = coordinator.poll_open(Duration::ZERO).map_err(lost_hub)? else {
            if clock.since(heard_at) > job.limit.saturating_add(ABSENCE) {
                return Err(lost_hub("it does not answer".to_owned()));
            }
            if was_idle {
                wait_for_any(
                    process
                        .port()
                        .filter(|_| listening)
                        .into_iter()
                        .chain([coordinator.as_fd()]),
                );
            }
            continue;
        };
        heard_at = clock.look();
        match order {
            CoordinatorMessage::Gathered(values) => process.answer(&values),
            // The coordinator has read it already, so this can't fail.
            CoordinatorMessage::Report(rank, report) => drop((job.on_report)(rank, report)),
            CoordinatorMessage::Heartbeat => {}
            CoordinatorMessage::Freeze => {
                listening = false;
                coordinator.send(&RelayMessage::Frozen(process.freeze()));
            }
            CoordinatorMessage::Verdict(verdict) => return Ok(verdict),
        }
    }
}
