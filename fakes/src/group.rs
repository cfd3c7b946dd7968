//! Fake groups, which run their work on the thread that ends them.
//!
//! ```
//! use ginproof_fakes::{Rig, group::FakeGroup};
//! use ginproof_seams::Status;
//! use ginproof_seams::group::{Group, Queue};
//!
//! let rig = Rig::new();
//! let group = rig.fake::<FakeGroup>();
//! group.open();
//! assert_eq!(group.enqueue(Queue::Tasks, Box::new(|| Err(Status::Remote))), Ok(()));
//! assert_eq!(group.close(), Err(Status::Remote));
//! ```

#![allow(
    rustdoc::private_intra_doc_links,
    reason = "`Enqueue` links to `Admit`"
)]

use std::collections::HashMap;
use std::thread::{self, ThreadId};

use ginproof_seams::Status;
use ginproof_seams::group::{Group, Queue, Work};
use parking_lot::Mutex;

use crate::{Fake, Finding, Rig, World, fake_seam, show_by_debug};

/// A [`Group`] for each thread. One that is left open is a finding.
pub struct FakeGroup {
    world: World,
    open: Mutex<HashMap<ThreadId, OpenGroup>>,
}

#[derive(Default)]
struct OpenGroup {
    depth: usize,
    error: Option<Status>,
    work: Vec<(Queue, Work)>,
}

impl Fake for FakeGroup {
    fn attach(rig: &Rig) -> Self {
        Self {
            world: rig.world().clone(),
            open: Mutex::default(),
        }
    }

    fn finish(&self) {
        let left = std::mem::take(&mut *self.open.lock());
        if !left.is_empty() {
            self.misuse("a group was never closed");
        }
    }
}

/// The part of [`Group::enqueue`] that is journaled. The journal would keep the work alive.
trait Admit {
    fn enqueue(&self, queue: Queue) -> Result<(), Status>;
}

fake_seam! {
    impl Admit for FakeGroup as "group" {
        Enqueue = fn enqueue(&self, queue: Queue) -> Result<(), Status> => on_enqueue;
    }
}

fake_seam! {
    impl Group for FakeGroup as "group" {
        Open = fn open(&self) -> () => on_open;
        Fail = fn fail(&self, status: Status) -> () => on_fail;
        Close = fn close(&self) -> Result<(), Status> => on_close else close_failed;
        AsyncState = fn async_state(&self) -> Result<(), Status> => on_async_state;
    }
    with {
        fn enqueue(&self, queue: Queue, work: Work) -> Result<(), Status> {
            Admit::enqueue(self, queue)?;
            self.in_group(|group| group.work.push((queue, work)))
        }
    }
}

impl FakeGroup {
    fn on_open(&self, _: Open) {
        let mut open = self.open.lock();
        open.entry(thread::current().id()).or_default().depth += 1;
    }

    fn on_enqueue(&self, _: Enqueue) -> Result<(), Status> {
        self.in_group(|_| ())
    }

    fn on_fail(&self, call: Fail) {
        let _ = self.in_group(|group| *group.error.get_or_insert(call.status));
    }

    fn on_close(&self, _: Close) -> Result<(), Status> {
        let Some(mut group) = self.leave()? else {
            return Ok(());
        };
        group.error.map_or(Ok(()), Err)?;
        group.work.sort_by_key(|(queue, _)| *queue);
        group.work.into_iter().try_for_each(|(_, work)| work())
    }

    /// A group that fails to end is over all the same, and its work never runs.
    fn close_failed(&self, _: Close) {
        let _ = self.leave();
    }

    fn on_async_state(&self, _: AsyncState) -> Result<(), Status> {
        Ok(())
    }

    /// Closes one level of nesting, and returns the group if that was the outermost.
    fn leave(&self) -> Result<Option<OpenGroup>, Status> {
        let depth = self.in_group(|group| {
            group.depth -= 1;
            group.depth
        })?;
        let last = (depth == 0).then(|| self.open.lock().remove(&thread::current().id()));
        Ok(last.flatten())
    }

    fn in_group<T>(&self, action: impl FnOnce(&mut OpenGroup) -> T) -> Result<T, Status> {
        let mut open = self.open.lock();
        let group = open.get_mut(&thread::current().id()).ok_or_else(|| {
            self.misuse("no group is open");
            Status::InvalidUsage
        })?;
        Ok(action(group))
    }

    fn misuse(&self, message: &str) {
        self.world.ledger().report(Finding::misuse(message));
    }
}

show_by_debug!(Queue);
