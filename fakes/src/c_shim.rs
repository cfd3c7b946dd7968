//! What a C library needs in order to forward its calls to a rig's fakes, as the fake HIP
//! library does.

pub use crate::call_site::Source;
pub use crate::entry_point::{EntryPoint, FallibleCall, Forwarded, ShimReply, on_behalf_of};
use crate::{Calls, Fault, Finding, World};

/// The parts of a [`Rig`](crate::Rig) that any thread of a C program may use.
pub struct CShim(pub World);

impl CShim {
    /// Sets the fault of the calls to come.
    pub fn set_fault(&self, fault: Option<Fault>) {
        self.0.faults().0.lock().fault = fault;
    }

    /// As [`Rig::armed`](crate::Rig::armed).
    pub fn armed(&self, action: impl FnOnce()) {
        self.0.faults().armed(action);
    }

    /// From now on calls are only counted, for a run whose journal nobody will read.
    pub fn keep_no_journal(&self) {
        self.0.journal().close();
    }

    /// How many calls have begun.
    pub fn call_count(&self) -> usize {
        self.0.journal().count()
    }

    /// Every call after the first `skipped`. Panics if the journal has forgotten some.
    pub fn calls_after(&self, skipped: usize) -> Calls {
        self.0.journal().after(skipped.min(self.call_count()))
    }

    /// What was reported after the first `skipped` findings. Leaks are not reported.
    pub fn reported_after(&self, skipped: usize) -> Vec<Finding> {
        self.0.ledger().reported_after(skipped)
    }

    /// All that was reported, and then what would leak if the rig ended now.
    pub fn findings(&self) -> Vec<Finding> {
        self.0.ledger().findings()
    }
}
