//! How the plugin's handles and arguments read in the ledger and the journal.

use ginproof_seams::rma::{
    Address, Coll, CollProperties, ContextConfig, ContextSet, Lane, Listener, Mr, MrFlags,
    NetProperties, OptionalCalls, Place, Request, Signal, Transfer, UNSET_TRAFFIC_CLASS,
};

use crate::{Id, Kind, Ledger, Reply, Show};

pub(super) trait Handle: Copy {
    fn id(self) -> Id;
}

macro_rules! handles {
    ($($handle:ident: $prefix:literal),*) => {$(
        impl Handle for $handle {
            fn id(self) -> Id {
                Kind::new($prefix).id(self.0.into())
            }
        }

        impl Show for $handle {
            fn show(&self, ledger: &Ledger) -> String {
                if u64::from(self.0) == 0 { "null".to_owned() } else { ledger.name(self.id()) }
            }
        }
    )*};
}

handles!(Listener: "listener", Coll: "coll", ContextSet: "ctx", Mr: "mr", Request: "req");

/// The words whose condition holds.
fn words<const N: usize>(words: [(bool, &str); N]) -> String {
    let set: Vec<&str> = words
        .into_iter()
        .filter_map(|(set, word)| set.then_some(word))
        .collect();
    set.join(" ")
}

impl Reply for OptionalCalls {}

impl Show for OptionalCalls {
    fn show(&self, _: &Ledger) -> String {
        let Self {
            get,
            flush,
            progress,
            last_error,
            ..
        } = *self;
        let calls = [
            (get, "get"),
            (flush, "flush"),
            (progress, "progress"),
            (last_error, "last_error"),
        ];
        format!("[{}]", words(calls))
    }
}

impl Show for NetProperties {
    fn show(&self, _: &Ledger) -> String {
        self.name.clone()
    }
}

impl Show for CollProperties {
    fn show(&self, _: &Ledger) -> String {
        format!(
            "[{}]",
            words([(self.flushes_all_puts_on_any_signal, "flushes_all_puts")])
        )
    }
}

impl Show for Address {
    fn show(&self, _: &Ledger) -> String {
        "address".to_owned()
    }
}

impl Show for ginproof_seams::rma::Abort {
    fn show(&self, _: &Ledger) -> String {
        "abort flag".to_owned()
    }
}

impl Show for ContextConfig {
    fn show(&self, _: &Ledger) -> String {
        let class = match self.traffic_class {
            UNSET_TRAFFIC_CLASS => String::new(),
            class => format!(", class {class}"),
        };
        format!("{} contexts, {:?}{class}", self.contexts, self.peers)
    }
}

impl Show for MrFlags {
    fn show(&self, _: &Ledger) -> String {
        words([
            (self.force_strong_order, "FORCE_SO"),
            (self.signal_never_reset, "NEVER_RESET"),
        ])
    }
}

impl Show for Lane {
    fn show(&self, ledger: &Ledger) -> String {
        format!(
            "{}[{}], peer {}",
            self.set.show(ledger),
            self.context,
            self.peer
        )
    }
}

impl Show for Place {
    fn show(&self, ledger: &Ledger) -> String {
        format!("{}+{}", self.mr.show(ledger), self.offset)
    }
}

impl Show for Transfer {
    fn show(&self, ledger: &Ledger) -> String {
        let (source, destination) = (self.source.show(ledger), self.destination.show(ledger));
        let hint = if self.more_follows { ", hinted" } else { "" };
        format!("{} B from {source} to {destination}{hint}", self.size)
    }
}

impl Show for Signal {
    fn show(&self, ledger: &Ledger) -> String {
        let strength = if self.strong { "strong" } else { "weak" };
        format!(
            "{strength} {:?}({}) at {}",
            self.op,
            self.value,
            self.place.show(ledger)
        )
    }
}
