//! Set-up calls that wait for every rank. Each of a worker's ranks makes them on a thread
//! of its own, while the worker's thread is their bootstrap network.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use ginproof_fakes::Rig;
use ginproof_memory::Error;
use ginproof_seams::Status;
use ginproof_seams::bootstrap::Bootstrap;
use ginproof_seams::hip::{Handle, HandleType, Hip, Shareable};
use ginproof_seams::os::Fd;

use crate::testbed::batch::WorkerState;
use crate::testbed::subject::{Result, StepError};

enum Message {
    /// A rank, what it brings, and where it waits for all.
    Gather(u32, Vec<u8>, mpsc::Sender<Vec<Vec<u8>>>),
    Returned,
    Failed(String),
}

pub struct ThreadBootstrap {
    sender: mpsc::Sender<Message>,
    receiver: mpsc::Receiver<Message>,
}

impl ThreadBootstrap {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::channel();
        Self { sender, receiver }
    }

    /// It answers only during [`ThreadBootstrap::run`].
    pub fn for_rank(&self, rank: u32, hip: Arc<dyn Hip>) -> Arc<dyn Bootstrap> {
        let worker = self.sender.clone();
        Arc::new(RankBootstrap { rank, worker, hip })
    }

    /// Runs a call for each local rank. The first failure leaves the other threads where
    /// they are, since they may wait for ever.
    pub fn run<T, F>(&self, state: &WorkerState, rig: &Arc<Rig>, calls: Vec<F>) -> Result<Vec<T>>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T, Error> + Send + 'static,
    {
        let spawn = |((device, rank), call): ((i32, u32), F)| {
            let (rig, worker) = (Arc::clone(rig), self.sender.clone());
            std::thread::spawn(move || {
                rig.hip().set_device(device).expect("each rank has a GPU");
                let outcome = catch_unwind(AssertUnwindSafe(|| rig.capturing(call)));
                let message = match &outcome {
                    Ok(Ok(_)) => Message::Returned,
                    // The peer reports the cause itself.
                    Ok(Err(Error::Peer(_))) => return None,
                    Ok(Err(error)) => Message::Failed(format!("rank {rank}: {error}")),
                    Err(_) => Message::Failed(format!("rank {rank} panicked")),
                };
                worker.send(message).ok().and(outcome.ok()?.ok())
            })
        };
        let ranks = (0..).zip(state.local.clone());
        let threads: Vec<_> = ranks.zip(calls).map(spawn).collect();
        self.relay(state)?;
        let results = threads.into_iter().map(|it| it.join().ok().flatten());
        Ok(results.map(|it| it.expect("it has returned")).collect())
    }

    fn relay(&self, state: &WorkerState) -> Result {
        let (mut running, mut waiting) = (state.local.len(), Vec::new());
        while running > 0 {
            match self.receiver.recv().expect("we hold a sender") {
                Message::Returned => running -= 1,
                Message::Failed(why) => return Err(StepError::call_failed(why)),
                Message::Gather(rank, bytes, reply) => waiting.push((rank, bytes, reply)),
            }
            if waiting.len() == state.local.len() {
                waiting.sort_by_key(|waiter| waiter.0);
                let ours: Vec<_> = waiting.iter().map(|waiter| waiter.1.clone()).collect();
                let all = state.worker.all_gather(&ours).concat();
                for (_, _, reply) in waiting.drain(..) {
                    reply.send(all.clone()).expect("the rank waits for it");
                }
            }
        }
        Ok(())
    }
}

/// A team is one rank, or else all of them in one process. Windows send no messages.
struct RankBootstrap {
    rank: u32,
    worker: mpsc::Sender<Message>,
    hip: Arc<dyn Hip>,
}

impl Bootstrap for RankBootstrap {
    fn barrier(&self, team: Range<u32>, _: u32) -> Result<(), Status> {
        self.all_gather(team, &[]).map(drop)
    }

    fn all_gather(&self, team: Range<u32>, bytes: &[u8]) -> Result<Vec<Vec<u8>>, Status> {
        if team.len() == 1 {
            return Ok(vec![bytes.to_vec()]);
        }
        let (reply, answer) = mpsc::channel();
        let message = Message::Gather(self.rank, bytes.to_vec(), reply);
        self.worker.send(message).or(Err(Status::Remote))?;
        answer.recv().or(Err(Status::Remote))
    }

    fn send(&self, _: u32, _: u32, _: &[u8]) -> Result<(), Status> {
        Err(Status::InvalidUsage)
    }

    fn receive(&self, _: u32, _: u32, _: usize) -> Result<Vec<u8>, Status> {
        Err(Status::InvalidUsage)
    }

    fn fetch_fd(&self, _: u32, handle: Handle) -> Result<Fd, Status> {
        match self.hip.mem_export(handle, HandleType::PosixFd) {
            Ok(Shareable::Fd(fd)) => Ok(fd),
            _ => Err(Status::Hip),
        }
    }
}
