//! The C function on whose behalf a thread calls a fake.

use std::cell::Cell;

use crate::call_site::Source;

/// What the C shim has already answered in the fake's place.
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

/// One call of a C function.
#[derive(Clone, Copy, Default)]
pub struct EntryPoint {
    /// What it is called in the journal and in findings.
    pub name: &'static str,
    /// With this the call is only recorded, and fails if it can.
    pub answer: Option<ShimReply>,
    /// Where the program made it.
    pub source: Option<Source>,
    /// Whether the fault starts here, whatever the call's number.
    pub is_chosen: bool,
    /// Is told the number of the call, before any finding can name it.
    pub numbered: Option<fn(usize)>,
}

// Neither has a destructor, so both work while a thread exits.
thread_local! {
    static ENTRY_POINT: Cell<Option<EntryPoint>> = const { Cell::new(None) };
    static FALLIBLE: Cell<Option<FallibleCall>> = const { Cell::new(None) };
}

pub(crate) fn take() -> Option<EntryPoint> {
    ENTRY_POINT.take()
}

pub(crate) fn note_fallible(number: usize, injected: bool) {
    FALLIBLE.set(Some(FallibleCall { number, injected }));
}

/// The result of [`on_behalf_of`].
pub struct Forwarded<T> {
    /// What the action returned.
    pub value: T,
    /// Whether it called a fake at all.
    pub called: bool,
    /// The call that it made, if that is one that can fail.
    pub fallible: Option<FallibleCall>,
}

/// Runs `action`, whose first call to a fake counts as `entry`.
pub fn on_behalf_of<T>(entry: EntryPoint, action: impl FnOnce() -> T) -> Forwarded<T> {
    ENTRY_POINT.set(Some(entry));
    Forwarded {
        value: action(),
        called: ENTRY_POINT.take().is_none(),
        fallible: FALLIBLE.take(),
    }
}
