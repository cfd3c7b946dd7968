//! Several ranks in one test, which take turns.
//!
//! Each rank has a thread, but only one runs at a time, so the journal reads the same on
//! every run and a fault sweep works across ranks. A rank that would wait for ever gets
//! an error, and the test a finding.
//!
//! ```
//! use ginproof_fakes::{Rig, bootstrap::Ranks};
//!
//! let rig = Rig::new();
//! let ranks = Ranks::new(&rig, 3);
//! let gathered = ranks.run(|rank| ranks.bootstrap(rank).all_gather(0..3, &[rank as u8]));
//! assert_eq!(gathered[2], Ok(vec![vec![0], vec![1], vec![2]]));
//! ```

mod network;

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::{panic, thread};

use ginproof_seams::Status;
use ginproof_seams::bootstrap::Bootstrap;
use ginproof_seams::hip::{Handle, HandleType, Hip, Shareable};
use ginproof_seams::os::Fd;

use crate::hip::FakeHip;
use crate::{Finding, Rig, World, fake_seam, show_by_debug};
use network::{Channel, Network, Route};

thread_local! {
    static RUNNING: Cell<Option<u32>> = const { Cell::new(None) };
}

/// The rank that this thread plays, for a hook that is meant for one rank.
pub fn running_rank() -> Option<u32> {
    RUNNING.get()
}

/// The ranks of one communicator.
pub struct Ranks<'rig> {
    rig: &'rig Rig,
    network: Arc<Network>,
}

impl<'rig> Ranks<'rig> {
    /// `count` ranks, which share the rig's fakes.
    pub fn new(rig: &'rig Rig, count: u32) -> Self {
        let network = Arc::new(Network::new(count));
        Self { rig, network }
    }

    /// One rank's end of the network. It can wait for others only inside [`Ranks::run`].
    pub fn bootstrap(&self, rank: u32) -> Arc<dyn Bootstrap> {
        assert!(rank < self.network.ranks(), "there is no rank {rank}");
        Arc::new(FakeBootstrap {
            world: self.rig.world().clone(),
            hip: self.rig.hip(),
            network: Arc::clone(&self.network),
            rank,
        })
    }

    /// Runs `body` for every rank, and returns what each returned. Rank 0 runs on this
    /// thread. Links that broke in an earlier run work again.
    pub fn run<T: Send>(&self, body: impl Fn(u32) -> T + Sync) -> Vec<T> {
        let run_rank = |rank| {
            let _turn = Turn::take(&self.network, rank);
            body(rank)
        };
        self.network.begin_round();
        let results = thread::scope(|scope| {
            let spawn = |rank| scope.spawn(move || self.rig.capturing(|| run_rank(rank)));
            let others: Vec<_> = (1..self.network.ranks()).map(spawn).collect();
            let first = run_rank(0);
            let others = others.into_iter().map(|other| other.join());
            let others = others.map(|other| other.unwrap_or_else(|why| panic::resume_unwind(why)));
            std::iter::once(first).chain(others).collect()
        });
        for Route { from, to, channel } in self.network.end_round() {
            let message = format!("rank {to} never took {channel} from rank {from}");
            self.rig.ledger().report(Finding::misuse(message));
        }
        results
    }
}

/// Hands the turn on when a rank is done, also if it panics.
struct Turn<'a>(&'a Network, u32);

impl<'a> Turn<'a> {
    fn take(network: &'a Network, rank: u32) -> Self {
        network.enter(rank);
        RUNNING.set(Some(rank));
        Self(network, rank)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        RUNNING.set(None);
        self.0.leave(self.1);
    }
}

struct FakeBootstrap {
    world: World,
    hip: Arc<FakeHip>,
    network: Arc<Network>,
    rank: u32,
}

fake_seam! {
    impl Bootstrap for FakeBootstrap as "bootstrap" {
        Barrier = fn barrier(&self, team: Range<u32>, tag: u32)
            -> Result<(), Status> => on_barrier else break_link;
        AllGather = fn all_gather(&self, team: Range<u32>, bytes: &[u8] as Vec<u8>)
            -> Result<Vec<Vec<u8>>, Status> => on_all_gather else break_link;
        SendTo = fn send(&self, to: u32, tag: u32, bytes: &[u8] as Vec<u8>)
            -> Result<(), Status> => on_send else break_link;
        Receive = fn receive(&self, from: u32, tag: u32, len: usize)
            -> Result<Vec<u8>, Status> => on_receive else break_link;
        FetchFd = fn fetch_fd(&self, owner: u32, handle: Handle)
            -> Result<Fd, Status> => on_fetch_fd;
    }
}

impl FakeBootstrap {
    fn on_barrier(&self, Barrier { team, tag }: Barrier) -> Result<(), Status> {
        let channel = Channel::Barrier {
            team: (team.start, team.end),
            tag,
        };
        self.exchange(team, channel, &[]).map(drop)
    }

    fn on_all_gather(&self, AllGather { team, bytes }: AllGather) -> Result<Vec<Vec<u8>>, Status> {
        let channel = Channel::Gather {
            team: (team.start, team.end),
        };
        self.exchange(team, channel, &bytes)
    }

    fn on_send(&self, SendTo { to, tag, bytes }: SendTo) -> Result<(), Status> {
        self.require_peer(to)?;
        self.put(to, Channel::Direct { tag }, bytes);
        Ok(())
    }

    fn on_receive(&self, Receive { from, tag, len }: Receive) -> Result<Vec<u8>, Status> {
        self.require_peer(from)?;
        self.take(from, Channel::Direct { tag }, len)
    }

    fn on_fetch_fd(&self, FetchFd { owner, handle }: FetchFd) -> Result<Fd, Status> {
        self.require_peer(owner)?;
        // The owner has given up, and may have released the handle.
        if self.network.is_broken() {
            return Err(Status::Remote);
        }
        match self.hip.mem_export(handle, HandleType::PosixFd) {
            Ok(Shareable::Fd(fd)) => Ok(fd),
            _ => Err(Status::System),
        }
    }

    fn break_link<C>(&self, _: C) {
        self.network.break_link();
    }

    fn exchange(
        &self,
        team: Range<u32>,
        channel: Channel,
        bytes: &[u8],
    ) -> Result<Vec<Vec<u8>>, Status> {
        if !team.contains(&self.rank) || team.end > self.network.ranks() {
            return Err(self.refuse(format!("{team:?} is not a team of rank {}", self.rank)));
        }
        for to in team.clone() {
            self.put(to, channel, bytes.to_vec());
        }
        team.map(|from| self.take(from, channel, bytes.len()))
            .collect()
    }

    fn put(&self, to: u32, channel: Channel, bytes: Vec<u8>) {
        let from = self.rank;
        self.network.put(Route { from, to, channel }, bytes);
    }

    fn take(&self, from: u32, channel: Channel, len: usize) -> Result<Vec<u8>, Status> {
        let to = self.rank;
        match self.network.take(Route { from, to, channel }) {
            Ok(bytes) if bytes.len() == len => Ok(bytes),
            Ok(bytes) => Err(self.refuse(format!(
                "rank {to} expected {len} bytes in {channel}, and rank {from} sent {}",
                bytes.len()
            ))),
            Err(deadlock) if deadlock.link_broke => Err(Status::Remote),
            Err(_) => {
                self.refuse(format!(
                    "rank {to} was left waiting for rank {from} at {channel}"
                ));
                Err(Status::Remote)
            }
        }
    }

    fn require_peer(&self, peer: u32) -> Result<(), Status> {
        if peer == self.rank || peer >= self.network.ranks() {
            return Err(self.refuse(format!("{peer} is not a peer of rank {}", self.rank)));
        }
        Ok(())
    }

    fn refuse(&self, message: String) -> Status {
        self.world.ledger().report(Finding::misuse(message));
        Status::InvalidArgument
    }
}

show_by_debug!(Range<u32>);

#[cfg(test)]
mod tests;
