//! Calls that only a kernel with a bug brings about. The proxy passes its numbers on unchecked.

use ginproof_seams::rma::{Lane, Mr, Request, Signal, Transfer};

use super::prelude::*;

const SIZE: usize = 4 * KIB;

rule_table! {
    Inferred(35) => a_rank_or_a_range_that_is_not_there_is_an_error(BadInput),
    Inferred(35) => a_device_that_is_not_there_is_an_error(BadInput),
}

/// A sound put with a signal, for a case to spoil.
struct Call {
    lane: Lane,
    transfer: Transfer,
    signal: Signal,
}

type Spoil = fn(&mut Call, &Rank);

const SPOILED: [(&str, Spoil); 6] = [
    ("to a rank that is not there", |it, rank| {
        it.lane.peer = rank.ranks
    }),
    ("from past a window's end", |it, _| {
        it.transfer.source.offset = SIZE as u64 - 8
    }),
    ("to past a window's end", |it, _| {
        it.transfer.destination.offset = SIZE as u64 - 8
    }),
    ("with a signal past a window's end", |it, _| {
        it.signal.place.offset = 16
    }),
    ("with a signal that is not aligned", |it, _| {
        it.signal.place.offset = 4
    }),
    ("with a null handle for its signal", |it, _| {
        it.signal.place.mr = Mr::NULL
    }),
];

/// An error may end a connection, so each call has its own.
fn a_rank_or_a_range_that_is_not_there_is_an_error(rank: &Rank) -> Result {
    for (what, spoil) in SPOILED {
        let conn = rank.connect(1)?;
        let plan = rank.ring_plan(|pair| [put(pair, SIZE).at_word(1)]);
        let exchange = Exchange::prepare(rank, conn, plan)?;
        let [source, destination, place] =
            [SOURCE, DESTINATION, SIGNALS].map(|id| exchange.window(id).at(0));
        let mut call = Call {
            lane: conn.lane((rank.me + 1) % rank.ranks),
            transfer: Transfer::new(source, destination, 16),
            signal: Signal {
                place,
                op: SignalOp::Inc,
                value: 1,
                strong: true,
            },
        };
        spoil(&mut call, rank);
        let request = conn
            .plugin
            .put_signal(call.lane, call.transfer, call.signal);
        let mut doomed = BadCall {
            conn,
            has_failed: request.is_err(),
            request: request.ok(),
        };
        let warning = format!("a put {what} gave no error");
        rank.wait_or_warn(
            &mut doomed,
            rank.options.timeout / 10,
            BadCall::unfinished,
            &warning,
        )?;
        // After an error these may fail too.
        let _ = conn.plugin.destroy_context(conn.set);
        let _ = exchange.deregister();
        let _ = conn.close_coll();
    }
    Ok(())
}

fn a_device_that_is_not_there_is_an_error(rank: &Rank) -> Result {
    let device = rank.plugin.devices()?;
    let fault = format!("getProperties succeeded for device {device}, which is not there");
    rank.rule
        .require(rank.plugin.properties(device).is_err(), fault)
}

struct BadCall<'a> {
    conn: Connection<'a>,
    request: Option<Request>,
    has_failed: bool,
}

impl Traffic for BadCall<'_> {
    fn step(&mut self) -> Result<bool> {
        self.conn.progress();
        if let Some(request) = self.request {
            let tested = self.conn.plugin.test(self.conn.coll, request);
            self.request = (tested == Ok(false)).then_some(request);
            self.has_failed |= tested.is_err();
        }
        self.has_failed |= !matches!(self.conn.has_failed(), Ok(false));
        Ok(false)
    }

    fn unfinished(&mut self) -> Result<Option<CaseError>> {
        let silence = || CaseError::TimedOut(Inferred(35), Symptom::Unreported, String::new());
        Ok((!self.has_failed).then(silence))
    }
}
