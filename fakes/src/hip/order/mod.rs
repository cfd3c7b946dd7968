//! The order of asynchronous work, and the races in it.
//!
//! Each operation carries a vector clock of what it must follow. It goes through three states:
//! queued, done, and *seen* once the host has learnt that it is done. Only what is not seen can
//! race, since all later work follows what the host has waited for. The host counts as one
//! thread: we can't see its locks, so a wait by any thread orders what any other does next.

mod clock;
mod races;
mod scheduler;
mod timeline;

pub(super) use clock::{Clock, Queue};
pub(super) use races::{Caller, Race, Touch, Verb};
pub(super) use scheduler::Scheduler;

type Job = Box<dyn FnOnce() + Send>;

/// What an operation does when its turn comes.
pub(super) enum Action {
    Inline(Job),
    /// The program's own code, which may block, and so gets a thread.
    Threaded(Job),
    /// Holds up its queue until this is true.
    Until(Box<dyn Fn() -> bool + Send>),
}

/// One operation.
pub(super) struct Work {
    pub action: Action,
    pub touches: Vec<Touch>,
    /// Whether the host may wait for it without calling HIP, as for a callback. Such work is done
    /// soon, and tells the host that what came before it is done.
    pub signals_host: bool,
}

impl Work {
    pub fn new(action: Action) -> Self {
        Self {
            action,
            touches: Vec::new(),
            signals_host: false,
        }
    }

    pub fn inline(job: impl FnOnce() + Send + 'static) -> Self {
        Self::new(Action::Inline(Box::new(job)))
    }

    pub fn touching(self, touches: Vec<Touch>) -> Self {
        Self { touches, ..self }
    }

    pub fn signalling_host(mut self) -> Self {
        self.signals_host = true;
        self
    }
}
