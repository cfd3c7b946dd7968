//! What a C library needs in order to stand in front of a rig's fakes. It is for
//! ginproof's own shims, and is no part of the stable interface.

use std::cell::Cell;

use crate::{Calls, Fault, Finding, World};

/// What the front has already answered in the fake's place.
#[derive(Clone, Copy)]
pub struct ShimReply {
    /// How it reads in the journal.
    pub text: &'static str,
    /// Whether the caller saw a failure, which excuses what it tried to release.
    pub is_failure: bool,
}

/// A call that a fault plan could have failed.
#[derive(Clone, Copy)]
pub struct FallibleCall {
    /// Its number in the journal.
    pub number: usize,
    /// Whether it was failed.
    pub injected: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Behalf {
    pub name: &'static str,
    pub answer: Option<ShimReply>,
}

// Neither has a destructor, so both work while a thread exits.
thread_local! {
    static BEHALF: Cell<Option<Behalf>> = const { Cell::new(None) };
    static FALLIBLE: Cell<Option<FallibleCall>> = const { Cell::new(None) };
}

pub(crate) fn take_behalf() -> Option<Behalf> {
    BEHALF.take()
}

pub(crate) fn note_fallible(number: usize, injected: bool) {
    FALLIBLE.set(Some(FallibleCall { number, injected }));
}

/// What came of [`on_behalf_of`].
pub struct Forwarded<T> {
    /// What the action returned.
    pub value: T,
    /// Whether it called a fake at all.
    pub called: bool,
    /// That call, if it can fail.
    pub fallible: Option<FallibleCall>,
}

/// Runs `action`, whose first call to a fake is called `name` in the journal and in
/// findings. With an `answer` that call is only recorded, and fails if it can.
pub fn on_behalf_of<T>(
    name: &'static str,
    answer: Option<ShimReply>,
    action: impl FnOnce() -> T,
) -> Forwarded<T> {
    BEHALF.set(Some(Behalf { name, answer }));
    Forwarded {
        value: action(),
        called: BEHALF.take().is_none(),
        fallible: FALLIBLE.take(),
    }
}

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
