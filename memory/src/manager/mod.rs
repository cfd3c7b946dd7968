//! The memory manager: gives a communicator's GPU memory back while it is idle, and later
//! puts it at the same addresses again (M1 to M22).

mod resume;
mod suspend;
mod tracking;

use std::sync::Arc;

use ginproof_seams::group::Queue;
use ginproof_seams::params::Param;
use parking_lot::Mutex;

pub use crate::tracking::{
    Allocation, ByKind, EntryState, Kind, Origin, Totals, Tracking, Untracked,
};

use crate::error::{Attempt, Result, require};
use crate::tracking::state::ManagerState;
use crate::{Communicator, Error};

/// `NCCL_SUSPEND_MEM`, the one flag of [`Manager::suspend`].
pub const SUSPEND_MEM: i32 = 1;

const DISABLE: Param = Param {
    name: "NCCL_DISABLE_MEM_MANAGER",
    default: 0,
};

const AS_JOB: Param = Param {
    name: "NCCL_ENQUEUE_REARCH_ENABLE",
    default: 0,
};

/// One communicator's memory manager.
pub struct Manager {
    comm: Communicator,
    /// `None` if the manager is disabled. Each tracked block keeps the state alive too.
    state: Option<Arc<Mutex<ManagerState>>>,
    /// A count of the communicators that share the state.
    owners: Arc<()>,
    /// For each direction, a reference count of its queued work. Cancelled work drops its own.
    queued: [Arc<()>; 2],
}

/// `ncclCommMemStat_t`. Imported memory is in none of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stat {
    /// The bytes that a suspend gives back.
    Suspendable,
    /// 1 while suspended, else 0.
    Suspended,
    /// The bytes that stay.
    Persistent,
    /// The bytes of every kind.
    Total,
}

impl Stat {
    /// The statistic that NCCL gives this number.
    pub fn from_code(code: usize) -> Result<Self> {
        let all = [
            Self::Suspendable,
            Self::Suspended,
            Self::Persistent,
            Self::Total,
        ];
        let found = all.get(code).copied();
        found.ok_or(Error::Argument("there is no such memory statistic"))
    }
}

#[derive(Clone, Copy)]
enum Direction {
    Suspend,
    Resume,
}

impl Direction {
    fn opposite(self) -> Self {
        match self {
            Self::Suspend => Self::Resume,
            Self::Resume => Self::Suspend,
        }
    }

    fn require_state(self, suspended: bool) -> Result<()> {
        match self {
            Self::Suspend => require(!suspended, Error::Usage("the memory is suspended already")),
            Self::Resume => require(suspended, Error::Usage("the memory is not suspended")),
        }
    }
}

impl Manager {
    /// A manager with nothing in it. With `NCCL_DISABLE_MEM_MANAGER=1` it stays so (M1).
    pub fn start(comm: &Communicator) -> Self {
        let enabled = comm.process.param(DISABLE) == 0;
        Self {
            comm: comm.clone(),
            state: enabled.then(|| Arc::new(Mutex::new(ManagerState::new(&comm.process)))),
            owners: Arc::default(),
            queued: Default::default(),
        }
    }

    /// The same manager, for a communicator that was split off. While both live neither
    /// can suspend (M5, M20).
    #[must_use]
    pub fn share(&self, comm: &Communicator) -> Self {
        Self {
            comm: comm.clone(),
            state: self.state.clone(),
            owners: Arc::clone(&self.owners),
            queued: Default::default(),
        }
    }

    /// `ncclCommSuspend`, on every rank at once. After a failure no rank counts as
    /// suspended, and the next call deals with what is left.
    pub fn suspend(&self, flags: i32) -> Result<()> {
        let message = "the flags of a suspend must be NCCL_SUSPEND_MEM";
        require(flags == SUSPEND_MEM, Error::Argument(message))?;
        self.submit(Direction::Suspend)
    }

    /// `ncclCommResume`, on every rank at once. After a failure every rank still counts
    /// as suspended, and the next call deals with what is left.
    pub fn resume(&self) -> Result<()> {
        self.submit(Direction::Resume)
    }

    /// `ncclCommMemStats`.
    pub fn stat(&self, stat: Stat) -> Result<usize> {
        let state = self.enabled()?.lock();
        let local = state.totals.local;
        let suspendable = local.scratch + local.offload;
        Ok(match stat {
            Stat::Suspendable => suspendable,
            Stat::Suspended => state.suspended.into(),
            Stat::Persistent => local.persist,
            Stat::Total => local.persist + suspendable,
        })
    }

    fn enabled(&self) -> Result<&Arc<Mutex<ManagerState>>> {
        let state = self.state.as_ref();
        state.ok_or(Error::Usage("NCCL_DISABLE_MEM_MANAGER is set"))
    }

    fn submit(&self, direction: Direction) -> Result<()> {
        let comm = &self.comm;
        let saved = comm.process.save_device()?;
        let queue = match comm.process.param(AS_JOB) {
            0 => Queue::Tasks,
            _ => Queue::Jobs,
        };
        comm.in_group(queue, || {
            comm.process.set_device(comm.own_peer().device)?;
            self.work(direction)
        })?;
        saved.close()?;
        if comm.blocking {
            return Ok(());
        }
        comm.group.async_state().trying_to("finish the queued work")
    }

    fn work(&self, direction: Direction) -> Result<impl FnOnce() -> Result<()> + use<>> {
        let state = Arc::clone(self.enabled()?);
        let is_alone = Arc::strong_count(&self.owners) == 1;
        require(
            is_alone,
            Error::Usage("split communicators share this memory"),
        )?;
        if Arc::strong_count(&self.queued[direction.opposite() as usize]) == 1 {
            direction.require_state(state.lock().suspended)?;
        }
        let (comm, ticket) = (self.comm.clone(), self.queued[direction as usize].clone());
        Ok(move || {
            let _ticket = ticket;
            let mut state = state.lock();
            comm.on_device(|switched| {
                let ready = switched.and(direction.require_state(state.suspended));
                match direction {
                    Direction::Suspend => state.suspend(&comm, ready),
                    Direction::Resume => state.resume(&comm, ready),
                }
            })
        })
    }
}
