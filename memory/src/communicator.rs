//! One rank's view of the ranks that it works with.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ginproof_seams::bootstrap::Bootstrap;
use ginproof_seams::group::{Group, Queue, Ungrouped};

use crate::error::{Attempt, Result, require};
use crate::{Allocators, Error};

/// What every rank knows about one of them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peer {
    /// The same for all ranks on one machine.
    pub host: u64,
    /// The same for all ranks in one process of a machine.
    pub process: u64,
    /// The ordinal of its GPU, in its own process.
    pub device: i32,
    /// The memory of its GPU, in bytes; 0 by default.
    pub total_memory: usize,
    /// Whether it has an RMA plugin; it does by default.
    pub rma: bool,
    /// Its place in a fabric, if it has fabric handles; it doesn't by default.
    pub fabric: Option<Fabric>,
}

impl Peer {
    /// A rank on that machine, in that process, with that GPU.
    pub fn new(host: u64, process: u64, device: i32) -> Self {
        Self {
            host,
            process,
            device,
            total_memory: 0,
            rma: true,
            fabric: None,
        }
    }
}

/// A GPU's place in a fabric of several machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fabric {
    /// How far the fabric has come up.
    pub state: FabricState,
    /// The same for all GPUs of a domain; zeros if there is none.
    pub cluster: [u8; 16],
    /// The same for the GPUs of a domain that reach each other's memory.
    pub clique: u32,
}

/// How far a fabric has come up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FabricState {
    /// It has not begun.
    Unconfigured,
    /// It is set up, and can't be used yet.
    Configured,
    /// It can be used.
    Ready,
    /// It is in use.
    Active,
    /// It has failed.
    Failed,
}

/// One rank of a communicator. Clones are the same rank.
///
/// A collective call votes before each step that needs the others. When one rank fails
/// they all do, with [`Error::Peer`], and none is left waiting.
#[derive(Clone)]
pub struct Communicator {
    pub(crate) process: Allocators,
    pub(crate) rank: u32,
    pub(crate) peers: Arc<[Peer]>,
    pub(crate) bootstrap: Option<Arc<dyn Bootstrap>>,
    pub(crate) group: Arc<dyn Group>,
    pub(crate) blocking: bool,
}

/// Where queued work leaves its result.
pub(crate) type Outcome<T> = Arc<OnceLock<Result<T>>>;

impl Communicator {
    /// Number `rank` of `peers`. Only a rank that is alone can do without a bootstrap.
    pub fn join(
        allocators: &Allocators,
        rank: u32,
        peers: Vec<Peer>,
        bootstrap: Option<Arc<dyn Bootstrap>>,
    ) -> Result<Self> {
        let is_listed = (rank as usize) < peers.len();
        require(
            is_listed,
            Error::Argument("the rank is not one of the peers"),
        )?;
        let can_communicate = bootstrap.is_some() || peers.len() == 1;
        require(
            can_communicate,
            Error::Argument("several ranks need a bootstrap"),
        )?;
        Ok(Self {
            process: allocators.clone(),
            rank,
            peers: peers.into(),
            bootstrap,
            group: Arc::new(Ungrouped),
            blocking: true,
        })
    }

    /// Queues collective calls in `group`. Without one they run at once.
    #[must_use]
    pub fn with_group(self, group: Arc<dyn Group>) -> Self {
        Self { group, ..self }
    }

    /// Has suspend and resume return the state of the queued work (M19).
    #[must_use]
    pub fn non_blocking(mut self) -> Self {
        self.blocking = false;
        self
    }

    pub(crate) fn own_peer(&self) -> &Peer {
        &self.peers[self.rank as usize]
    }

    pub(crate) fn world(&self) -> Range<u32> {
        0..self.peers.len() as u32
    }

    pub(crate) fn shares_process_with(&self, peer: &Peer) -> bool {
        (peer.host, peer.process) == (self.own_peer().host, self.own_peer().process)
    }

    /// Passes on `own` if every rank's is a success.
    ///
    /// `own` must not come from the bootstrap: a rank whose link has broken can't vote,
    /// and the others find that out by themselves.
    pub(crate) fn agree<T>(&self, own: Result<T>) -> Result<T> {
        let votes = self.gather(self.world(), &[own.is_ok().into()]);
        let value = own?;
        Self::check_votes(&votes?).map(|()| value)
    }

    /// Fails with the first rank that reported a failure.
    pub(crate) fn check_votes(votes: &[Vec<u8>]) -> Result<()> {
        let against = votes.iter().position(|vote| vote[0] == 0);
        against.map_or(Ok(()), |rank| Err(Error::Peer(rank as u32)))
    }

    /// The `bytes` of each rank of `team`.
    pub(crate) fn gather(&self, team: Range<u32>, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let Some(bootstrap) = &self.bootstrap else {
            return Ok(vec![bytes.to_vec()]);
        };
        let gathered = bootstrap.all_gather(team, bytes);
        gathered.trying_to("gather from the other ranks")
    }

    pub(crate) fn gather_words(&self, team: Range<u32>, words: &[u64]) -> Result<Vec<Vec<u64>>> {
        let gathered = self.gather(team, &to_bytes(words))?;
        Ok(gathered.iter().map(|bytes| to_words(bytes)).collect())
    }

    pub(crate) fn barrier(&self, team: Range<u32>, tag: u32) -> Result<()> {
        let passed = self.bootstrap.as_ref().map(|all| all.barrier(team, tag));
        passed.unwrap_or(Ok(())).trying_to("meet the other ranks")
    }

    /// Runs collective `work` with our GPU current. It is told whether the switch worked,
    /// so that a failure counts in its first vote.
    pub(crate) fn on_device<T>(&self, work: impl FnOnce(Result<()>) -> Result<T>) -> Result<T> {
        let saved = self.process.save_device();
        let switch = |_| self.process.set_device(self.own_peer().device);
        work(saved.as_ref().map_err(|&error| error).and_then(switch))
    }

    /// Opens a group, queues the work that `prepare` gives, and closes the group. The
    /// outcome is still empty if an outer group is open.
    pub(crate) fn in_group<T, W>(
        &self,
        queue: Queue,
        prepare: impl FnOnce() -> Result<W>,
    ) -> Result<Outcome<T>>
    where
        T: Copy + Send + Sync + 'static,
        W: FnOnce() -> Result<T> + Send + 'static,
    {
        let outcome = Outcome::default();
        let kept = Arc::clone(&outcome);
        self.group.open();
        let queued = prepare().and_then(|work| {
            let work = move || Ok((*kept.get_or_init(work)).map(drop)?);
            let queued = self.group.enqueue(queue, Box::new(work));
            queued.trying_to("queue the work")
        });
        if let Err(error) = queued {
            self.group.fail(error.status());
        }
        let closed = self.group.close().trying_to("end the group");
        // The work's own error says more than the status that the group passed on.
        outcome.get().copied().transpose()?;
        queued.and(closed).map(|()| outcome)
    }
}

pub(crate) fn to_bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub(crate) fn to_words(bytes: &[u8]) -> Vec<u64> {
    let words = bytes.as_chunks().0.iter();
    words.map(|&word| u64::from_le_bytes(word)).collect()
}
