//! The one path of every fake call: fault plan, hooks, behaviour, journal.

use std::cell::Cell;
use std::sync::Arc;

use crate::fault::FaultPlan;
use crate::hooks::Hooks;
use crate::journal::Journal;
use crate::{Call, Ledger, Reply, Show, c_shim};

/// What the fakes of one [`Rig`](crate::Rig) share. Clones are the same world.
#[derive(Clone, Default)]
pub struct World(Arc<Shared>);

#[derive(Default)]
struct Shared {
    faults: FaultPlan,
    hooks: Hooks,
    journal: Journal,
    ledger: Ledger,
}

/// A call's number in the journal, and its name.
pub(crate) type CallSite = (usize, &'static str);

thread_local! {
    static CURRENT: Cell<Option<CallSite>> = const { Cell::new(None) };
}

/// The fake call that this thread is inside, so that findings can name it.
pub(crate) fn current_call() -> Option<CallSite> {
    CURRENT.get()
}

/// Restores the enclosing call, also when a hook panics.
struct Inside(Option<CallSite>);

impl Drop for Inside {
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

impl World {
    /// The record of what is live, and of what went wrong.
    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    /// Makes one call. [`fake_seam!`](crate::fake_seam) writes the uses of this.
    ///
    /// No lock is held while a hook or `behaviour` runs, so both may call fakes.
    pub fn dispatch<C: Call>(
        &self,
        call: C,
        behaviour: &dyn Fn(C) -> C::Reply,
        failed: &dyn Fn(C),
    ) -> C::Reply {
        let Shared {
            faults,
            hooks,
            journal,
            ledger,
        } = &*self.0;
        let behalf = c_shim::take_behalf();
        let name = behalf.map_or(C::NAME, |behalf| behalf.name);
        let site = (journal.begin(name, &call, ledger), name);
        let _inside = Inside(CURRENT.replace(Some(site)));

        if let Some(answer) = behalf.and_then(|behalf| behalf.answer) {
            if answer.is_failure {
                failed(call.clone());
            }
            journal.end(site.0, answer.text.to_owned(), true);
            return C::Reply::fault().unwrap_or_else(|| behaviour(call));
        }

        let behaved = Cell::new(false);
        let reply = match C::Reply::fault() {
            Some(fault) if faults.should_fail(site) => fault,
            _ => hooks.run(call.clone(), &|call| {
                behaved.set(true);
                behaviour(call)
            }),
        };
        let injected = !behaved.get();
        if injected && reply.is_failure() {
            failed(call);
        }
        journal.end(site.0, reply.show(ledger), injected);
        if behalf.is_some() && C::Reply::fault().is_some() {
            c_shim::note_fallible(site.0, injected);
        }
        reply
    }

    pub(crate) fn faults(&self) -> &FaultPlan {
        &self.0.faults
    }

    pub(crate) fn hooks(&self) -> &Hooks {
        &self.0.hooks
    }

    pub(crate) fn journal(&self) -> &Journal {
        &self.0.journal
    }
}
