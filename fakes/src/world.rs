//! The one path of every fake call: fault plan, hooks, behaviour, journal.

use std::cell::Cell;
use std::sync::Arc;

use crate::call_site::CallScope;
use crate::fault::FaultPlan;
use crate::hooks::{HookBuilder, Hooks};
use crate::journal::Journal;
use crate::{Call, Ledger, Reply, Show, entry_point};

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

impl World {
    /// The record of what is live, and of what went wrong.
    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    /// Sends one call through the fault plan and the hooks to `behaviour`, and records it.
    /// `failed` is told if a fault or a hook fails it in the fake's place. The methods that
    /// [`fake_seam!`](crate::fake_seam) writes call this.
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
        let entry = entry_point::take();
        let name = entry.map_or(C::NAME, |entry| entry.name);
        let site = (journal.begin(name, &call, ledger), name);
        let _scope = CallScope::enter(site);

        if let Some(answer) = entry.and_then(|entry| entry.answer) {
            if answer.is_failure {
                failed(call.clone());
            }
            journal.end(site.0, answer.text.to_owned(), true);
            return C::Reply::fault().unwrap_or_else(|| behaviour(call));
        }

        let reached_fake = Cell::new(false);
        let reply = match C::Reply::fault() {
            Some(fault) if faults.should_fail(site) => fault,
            _ => hooks.run(call.clone(), &|call| {
                reached_fake.set(true);
                behaviour(call)
            }),
        };
        let injected = !reached_fake.get();
        if injected && reply.is_failure() {
            failed(call);
        }
        journal.end(site.0, reply.show(ledger), injected);
        if entry.is_some() && C::Reply::fault().is_some() {
            entry_point::note_fallible(site.0, injected);
        }
        reply
    }

    #[track_caller]
    pub(crate) fn on<C: Call>(&self) -> HookBuilder<'_, C> {
        HookBuilder::on(self.hooks(), self.ledger())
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
