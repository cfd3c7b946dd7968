//! How the plugin's handles and arguments read in the ledger and the journal.

use ginproof_seams::rma::{
    Abort, Address, Coll, CollProperties, ContextConfig, ContextSet, Lane, Listener, Mr, MrFlags,
    NetProperties, OptionalCalls, Place, Request, Signal, Transfer, UNSET_TRAFFIC_CLASS,
};

use crate::Reply;
use crate::show::{handles, show};

handles!(Listener.0: "listener", Coll.0: "coll", ContextSet.0: "ctx", Mr.0: "mr", Request.0: "req");

impl Reply for OptionalCalls {}

show! {
    NetProperties => |properties, _| properties.name.clone();
    Address => |_, _| "address".to_owned();
    Abort => |_, _| "abort flag".to_owned();
    Place => |place, ledger| format!("{}+{}", place.mr.show(ledger), place.offset);
    OptionalCalls => |has, _| {
        let calls = [
            (has.get, "get"),
            (has.flush, "flush"),
            (has.progress, "progress"),
            (has.last_error, "last_error"),
        ];
        format!("[{}]", words(&calls))
    };
    CollProperties => |properties, _| {
        let flushes = properties.flushes_all_puts_on_any_signal;
        format!("[{}]", words(&[(flushes, "flushes_all_puts")]))
    };
    ContextConfig => |config, _| {
        let class = match config.traffic_class {
            UNSET_TRAFFIC_CLASS => String::new(),
            class => format!(", class {class}"),
        };
        format!("{} contexts, {:?}{class}", config.contexts, config.peers)
    };
    MrFlags => |flags, _| {
        words(&[(flags.force_strong_order, "FORCE_SO"), (flags.signal_never_reset, "NEVER_RESET")])
    };
    Lane => |lane, ledger| {
        format!("{}[{}], peer {}", lane.set.show(ledger), lane.context, lane.peer)
    };
    Transfer => |transfer, ledger| {
        let (from, to) = (transfer.source.show(ledger), transfer.destination.show(ledger));
        let hint = if transfer.more_follows { ", hinted" } else { "" };
        format!("{} B from {from} to {to}{hint}", transfer.size)
    };
    Signal => |signal, ledger| {
        let strength = if signal.strong { "strong" } else { "weak" };
        format!("{strength} {:?}({}) at {}", signal.op, signal.value, signal.place.show(ledger))
    };
}

/// The words whose condition holds.
fn words(words: &[(bool, &str)]) -> String {
    let chosen = words.iter().filter_map(|&(set, word)| set.then_some(word));
    chosen.collect::<Vec<_>>().join(" ")
}
