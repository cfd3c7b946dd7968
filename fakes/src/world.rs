//! The one path of every fake call: fault plan, hooks, behaviour, journal.

use std::cell::Cell;
use std::panic::Location;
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
    #[track_caller]
    pub fn dispatch<C: Call>(
        &self,
        call: C,
        behaviour: &dyn Fn(C) -> C::Reply,
        failed: &dyn Fn(C),
    ) -> C::Reply {
        let arguments = || call.show_arguments(self.ledger());
        let show = |reply: &C::Reply| reply.show(self.ledger());
        self.dispatch_shown(call.clone(), &arguments, behaviour, failed, &show)
    }

    /// As [`World::dispatch`], for a caller that says how the call reads in the journal.
    #[track_caller]
    pub(crate) fn dispatch_shown<C: Call>(
        &self,
        call: C,
        arguments: &dyn Fn() -> Vec<String>,
        behaviour: &dyn Fn(C) -> C::Reply,
        failed: &dyn Fn(C),
        show: &dyn Fn(&C::Reply) -> String,
    ) -> C::Reply {
        let Shared {
            faults,
            hooks,
            journal,
            ..
        } = &*self.0;
        let entry = entry_point::take();
        let name = entry.map_or(C::NAME, |entry| entry.name);
        let (number, is_recorded) = journal.begin(name, &call, arguments);
        if let Some(numbered) = entry.and_then(|entry| entry.numbered) {
            numbered(number);
        }
        let site = (number, name);
        let source = match entry {
            Some(entry) => entry.source,
            None => Some(Location::caller() as _),
        };
        let _scope = CallScope::enter(site, source);

        if let Some(answer) = entry.and_then(|entry| entry.answer) {
            if answer.is_failure {
                failed(call.clone());
            }
            journal.end(site.0, answer.text.to_owned(), true);
            return C::Reply::fault(None).unwrap_or_else(|| behaviour(call));
        }

        let reached_fake = Cell::new(false);
        let can_fail = C::Reply::fault(None).is_some();
        let is_chosen = entry.is_some_and(|entry| entry.is_chosen);
        let failure = can_fail.then(|| faults.failure(site, is_chosen)).flatten();
        let reply = match failure.and_then(C::Reply::fault) {
            Some(fault) => fault,
            None => hooks.run(call.clone(), &|call| {
                reached_fake.set(true);
                behaviour(call)
            }),
        };
        let injected = !reached_fake.get();
        if injected && reply.is_failure() {
            failed(call);
        }
        if is_recorded {
            journal.end(number, show(&reply), injected);
        }
        if entry.is_some() && can_fail {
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
