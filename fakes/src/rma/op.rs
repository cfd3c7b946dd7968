//! The record of a data call.

use ginproof_seams::rma::{Lane, Mr, Place, Request, Signal, Transfer};

pub(super) const SIGNAL_BYTES: u64 = 8;

/// A data call that the plugin accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Op {
    /// Where it goes.
    pub lane: Lane,
    /// What it does.
    pub action: Action,
    /// For a put of up to 8 bytes from host memory, the bytes that were there.
    pub inline: Option<u64>,
    /// Its request, numbered from 1. A flush that is done at once has none.
    pub request: Option<Request>,
}

/// What an [`Op`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// A put.
    Put(Transfer),
    /// A put, and then a signal.
    PutSignal(Transfer, Signal),
    /// A get.
    Get(Transfer),
    /// A flush.
    Flush(Mr),
}

impl Op {
    /// The bytes that it moves; a flush has none.
    pub fn transfer(&self) -> Option<Transfer> {
        match self.action {
            Action::Put(transfer) | Action::PutSignal(transfer, _) | Action::Get(transfer) => {
                Some(transfer)
            }
            Action::Flush(_) => None,
        }
    }

    /// Its signal, if it has one.
    pub fn signal(&self) -> Option<Signal> {
        match self.action {
            Action::PutSignal(_, signal) => Some(signal),
            _ => None,
        }
    }

    /// Whether it carries the aggregation hint.
    pub fn is_hinted(&self) -> bool {
        self.transfer()
            .is_some_and(|transfer| transfer.more_follows)
    }

    /// Each place that it touches, with the bytes touched.
    pub(super) fn places(&self) -> Vec<(Place, u64)> {
        let mut places = Vec::new();
        if let Some(transfer) = self.transfer() {
            places.extend([transfer.source, transfer.destination].map(|at| (at, transfer.size)));
        }
        places.extend(self.signal().map(|signal| (signal.place, SIGNAL_BYTES)));
        if let Action::Flush(mr) = self.action {
            places.push((Place { mr, offset: 0 }, 1));
        }
        places
    }
}
