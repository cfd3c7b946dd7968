//! The fake call that a thread is inside, so that findings can name it.

use std::cell::Cell;
use std::fmt::Display;

/// A call's number in the journal, and its name.
pub(crate) type CallSite = (usize, &'static str);

/// Where in the source a call was made. It is displayed only for a finding, so that may be slow.
pub type Source = &'static (dyn Display + Sync);

type Current = Option<(CallSite, Option<Source>)>;

thread_local!(static CURRENT: Cell<Current> = const { Cell::new(None) });

pub(crate) fn current_call() -> Option<CallSite> {
    CURRENT.get().map(|(site, _)| site)
}

pub(crate) fn current_source() -> Option<Source> {
    CURRENT.get()?.1
}

/// Restores the enclosing call when it is dropped, also when a hook panics.
pub(crate) struct CallScope(Current);

impl CallScope {
    pub fn enter(site: CallSite, source: Option<Source>) -> Self {
        Self(CURRENT.replace(Some((site, source))))
    }
}

impl Drop for CallScope {
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}
