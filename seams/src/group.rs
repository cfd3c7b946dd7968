//! NCCL's groups: calls that are queued, and then run together.
//!
//! ```
//! use ginproof_seams::Status;
//! use ginproof_seams::group::{Group, Queue, Ungrouped};
//!
//! let queued = Ungrouped.enqueue(Queue::Tasks, Box::new(|| Err(Status::Remote)));
//! assert_eq!(queued, Err(Status::Remote));
//! ```

use crate::Status;

/// Work for the end of a group. Dropping it cancels it.
pub type Work = Box<dyn FnOnce() -> Result<(), Status> + Send>;

/// The queues of a group, in the order that they run. Each runs oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Queue {
    /// Registrations of windows.
    Windows,
    /// Creations of device communicators.
    DeviceComms,
    /// A communicator's other tasks.
    Tasks,
    /// Management jobs, which belong to no communicator.
    Jobs,
}

/// The calling thread's group, as one communicator sees it.
pub trait Group: Send + Sync {
    /// `ncclGroupStart`. Groups nest.
    fn open(&self);

    /// Adds `work` to the open group. If that fails, the work has been dropped.
    fn enqueue(&self, queue: Queue, work: Work) -> Result<(), Status>;

    /// Records the open group's error, which cancels all of its work.
    fn fail(&self, status: Status);

    /// `ncclGroupEnd`. The outermost one runs the work, up to the first failure.
    fn close(&self) -> Result<(), Status>;

    /// `ncclCommGetAsyncError`: how the work of a non-blocking communicator stands.
    fn async_state(&self) -> Result<(), Status>;
}

/// For a caller that has no groups: work runs as it is queued, and fails the queueing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ungrouped;

impl Group for Ungrouped {
    fn open(&self) {}

    fn enqueue(&self, _: Queue, work: Work) -> Result<(), Status> {
        work()
    }

    fn fail(&self, _: Status) {}

    fn close(&self) -> Result<(), Status> {
        Ok(())
    }

    fn async_state(&self) -> Result<(), Status> {
        Ok(())
    }
}
