//! The fake call that a thread is inside, so that findings can name it.

use std::cell::Cell;

/// A call's number in the journal, and its name.
pub(crate) type CallSite = (usize, &'static str);

thread_local!(static CURRENT: Cell<Option<CallSite>> = const { Cell::new(None) });

pub(crate) fn current_call() -> Option<CallSite> {
    CURRENT.get()
}

/// Restores the enclosing call when it is dropped, also when a hook panics.
pub(crate) struct CallScope(Option<CallSite>);

impl CallScope {
    pub fn enter(site: CallSite) -> Self {
        Self(CURRENT.replace(Some(site)))
    }
}

impl Drop for CallScope {
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}
