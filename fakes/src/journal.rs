//! The record of every call to a rig's fakes, in the order that they began.

use std::any::Any;
use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Call;

/// Older entries are forgotten, so that a polling loop can't fill the memory.
const CAPACITY: usize = 100_000;

/// One call in the journal.
#[derive(Clone)]
#[non_exhaustive]
pub struct Entry {
    /// Its place in the journal, from 1.
    pub number: usize,
    /// The seam method, such as `rma.put`.
    pub name: &'static str,
    /// The arguments, with names for addresses.
    pub arguments: String,
    /// The reply; `None` while the call is running.
    pub reply: Option<String>,
    /// Whether a fault or a hook answered in the fake's place.
    pub injected: bool,
    call: Arc<dyn Any + Send + Sync>,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.name, self.arguments)?;
        match self.reply.as_deref() {
            None => write!(f, " has not returned"),
            Some(reply) if self.injected => write!(f, " -> {reply} (injected)"),
            Some("ok") => Ok(()),
            Some(reply) => write!(f, " -> {reply}"),
        }
    }
}

/// A part of the journal. It displays as one line a call, for snapshots.
#[derive(Clone, Default)]
pub struct Calls(Vec<Entry>);

impl Calls {
    /// The entries, oldest first.
    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    /// The name of each call.
    pub fn names(&self) -> Vec<&'static str> {
        self.0.iter().map(|entry| entry.name).collect()
    }

    /// The arguments of each call to one method.
    pub fn of<C: Call>(&self) -> Vec<C> {
        self.0
            .iter()
            .filter_map(|entry| entry.call.downcast_ref())
            .cloned()
            .collect()
    }

    /// Only the calls whose name starts with one of `prefixes`, such as `"rma."`.
    #[must_use]
    pub fn only(mut self, prefixes: &[&str]) -> Self {
        self.0
            .retain(|entry| prefixes.iter().any(|prefix| entry.name.starts_with(prefix)));
        self
    }
}

impl fmt::Display for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|entry| writeln!(f, "{entry}"))
    }
}

#[derive(Default)]
pub(crate) struct Journal(Mutex<State>);

#[derive(Default)]
struct State {
    entries: VecDeque<Entry>,
    forgotten: usize,
    is_closed: bool,
}

impl Journal {
    /// Records a call as it begins, because a resource that it releases may then lose its name.
    ///
    /// Returns its number, and whether [`Journal::end`] has a use for its reply.
    pub fn begin<C: Call>(
        &self,
        name: &'static str,
        call: &C,
        arguments: &dyn Fn() -> Vec<String>,
    ) -> (usize, bool) {
        let mut state = self.0.lock();
        if state.is_closed {
            state.forgotten += 1;
            return (state.forgotten, false);
        }
        drop(state);
        let mut arguments = arguments();
        arguments.retain(|argument| !argument.is_empty());
        let mut state = self.0.lock();
        if state.entries.len() == CAPACITY {
            state.entries.pop_front();
            state.forgotten += 1;
        }
        let number = state.forgotten + state.entries.len() + 1;
        state.entries.push_back(Entry {
            number,
            name,
            arguments: arguments.join(", "),
            reply: None,
            injected: false,
            call: Arc::new(call.clone()),
        });
        (number, true)
    }

    /// Forgets all calls, and those to come.
    pub fn close(&self) {
        let mut state = self.0.lock();
        state.forgotten += std::mem::take(&mut state.entries).len();
        state.is_closed = true;
    }

    pub fn end(&self, number: usize, reply: String, injected: bool) {
        let mut state = self.0.lock();
        if let Some(index) = number.checked_sub(state.forgotten + 1) {
            let entry = &mut state.entries[index];
            (entry.reply, entry.injected) = (Some(reply), injected);
        }
    }

    /// How many calls have begun.
    pub fn count(&self) -> usize {
        let state = self.0.lock();
        state.forgotten + state.entries.len()
    }

    /// Every call after the first `skipped`.
    ///
    /// Panics if some were forgotten: "this was never called" must not pass on a
    /// journal with a hole in it.
    pub fn after(&self, skipped: usize) -> Calls {
        let state = self.0.lock();
        let start = skipped.checked_sub(state.forgotten).unwrap_or_else(|| {
            panic!("the journal keeps only the last {CAPACITY} calls; record a shorter stretch")
        });
        Calls(state.entries.range(start..).cloned().collect())
    }
}
