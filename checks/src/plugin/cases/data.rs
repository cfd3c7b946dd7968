//! Puts, gets and signals: what arrives, and in what order.

use ginproof_seams::Status;
use ginproof_seams::abi::load::RawSignal;
use ginproof_seams::rma::{Signal, Transfer};

use super::prelude::*;
use crate::plugin::buffer::PAGE;
use crate::plugin::exchange::Resources;
use crate::plugin::plan::Spot;

/// Around the sizes at which a plugin may change its method, or split a transfer.
const SIZES: [usize; 14] = [
    1,
    2,
    3,
    7,
    8,
    63,
    64,
    255,
    1000,
    4096,
    4097,
    65535,
    65537,
    4 * MIB + 1,
];

rule_table! {
    Documented(6) => a_put_reaches_each_peer(Basic),
    Documented(12) => a_put_arrives_though_its_source_is_reused_once_done,
    Documented(14) => a_signal_shows_its_own_put,
    Documented(15) => a_strong_signal_shows_earlier_puts,
    Documented(15) => a_strong_signal_shows_earlier_signals,
    Documented(20) => a_flush_shows_finished_gets,
    Documented(11) => data_calls_do_not_wait_for_the_peer,
    Inferred(11) => a_put_changes_exactly_its_range,
    Inferred(11) => a_get_changes_exactly_its_range,
    Inferred(11) => nothing_is_read_beyond_a_source,
    Inferred(13) => the_newest_request_finishes_with_no_test_of_the_older,
    Inferred(16) => inc_adds_one_and_add_adds_its_value,
    Inferred(16) => senders_to_one_signal_lose_no_update,
    Inferred(16) => signal_ids_go_above_65535,
    Inferred(16) => an_unknown_signal_op_is_refused(BadInput),
    Documented(17) => signals_that_are_never_reset_count_from_zero,
    Inferred(17) => the_owner_may_reset_other_signals,
    Inferred(18) => a_signal_needs_no_data_handles,
    Inferred(18) => a_zero_byte_put_finishes_before_a_flush,
    Inferred(18) => a_zero_byte_put_signals_before_a_flush,
    Inferred(19) => a_rank_is_its_own_peer,
    Inferred(20) => a_flush_after_a_get_needs_no_signals,
}

fn a_put_reaches_each_peer(rank: &Rank) -> Result {
    rank.exchange(rank.plan(rank.pairs(rank.ranks).map(|pair| put(pair, 200))))
}

/// An exchange overwrites every source as soon as its put is done.
fn a_put_arrives_though_its_source_is_reused_once_done(rank: &Rank) -> Result {
    rank.exchange(
        rank.ring_plan(|pair| [8, 4 * KIB, 2 * MIB, 64, 256 * KIB].map(|size| put(pair, size))),
    )
}

fn a_signal_shows_its_own_put(rank: &Rank) -> Result {
    rank.exchange_repeatedly(rank.ring_plan(|pair| {
        let puts = [MIB, 8, 1, 4, 64 * KIB].map(|size| put(pair, size));
        puts.into_iter().flat_map(|put| [put.weak(), put.strong()])
    }))
}

/// The signal's own put is small, so that it would win a race.
fn a_strong_signal_shows_earlier_puts(rank: &Rank) -> Result {
    rank.exchange_repeatedly(rank.ring_plan(|pair| {
        let small = put(pair, 8);
        let run = [put(pair, MIB), small, put(pair, 128 * KIB), small.strong()];
        (0..2).flat_map(move |context| run.map(|op| op.on(context)))
    }))
}

fn a_strong_signal_shows_earlier_signals(rank: &Rank) -> Result {
    rank.exchange_repeatedly(rank.ring_plan(|pair| {
        let [large, medium, small] = [MIB, 64, 8].map(|size| put(pair, size));
        [large.weak(), medium.weak(), small.strong()]
    }))
}

fn a_flush_shows_finished_gets(rank: &Rank) -> Result {
    rank.needs_flush()?;
    rank.exchange_repeatedly(rank.ring_plan(|pair| {
        [8, MIB, 4 * KIB]
            .into_iter()
            .flat_map(move |size| [get(pair, size), get(pair, 64), flush(pair.0, true)])
    }))
}

/// Rank 1 makes no call meanwhile, and there is more data than a socket would buffer.
fn data_calls_do_not_wait_for_the_peer(rank: &Rank) -> Result {
    rank.needs_a_peer()?;
    let pair = (0, 1);
    let puts = [put(pair, 8 * MIB), put(pair, 8), put(pair, MIB).strong()];
    let flushes = rank.flush_if_any(0);
    let ops = puts.into_iter().chain(flushes).chain([get(pair, MIB)]);
    let plan = rank.plan(ops.chain(flushes));
    rank.exchange_with(plan, |exchange| {
        for _ in (0..10).filter(|_| rank.me == 0) {
            exchange.step()?;
        }
        rank.worker.barrier();
        Ok(())
    })
}

fn a_put_changes_exactly_its_range(rank: &Rank) -> Result {
    rank.exchange(every_size(rank, put))
}

/// A get owes its bytes only after a flush.
fn a_get_changes_exactly_its_range(rank: &Rank) -> Result {
    let flushes = (0..rank.ranks).filter_map(|me| rank.flush_if_any(me));
    rank.exchange(every_size(rank, get).with(flushes))
}

/// The source's window lies between pages that can't be read.
fn nothing_is_read_beyond_a_source(rank: &Rank) -> Result {
    let fenced = Buffer::between_holes(PAGE).map_err(|why| CaseError::Blocked(why.to_string()))?;
    let conn = rank.connect(1)?;
    let destination = rank.buffer(2 * PAGE)?.numbered(DESTINATION);
    let areas = vec![fenced.clone(), destination.with_guards()];
    let source = rank.register(conn, "the source window", fenced, MrFlags::NONE);
    let is_refused = rank.gpu.is_some() && matches!(source, Err(CaseError::Blocked(_)));
    rank.needs(!is_refused, "a plugin that takes host memory")?;
    let destination = rank.register(conn, "the destination window", destination, MrFlags::NONE)?;
    let windows = [(SOURCE, source?), (DESTINATION, destination)].into_iter();
    let flushed = (SIGNALS, rank.window(conn, 8, rank.plan([]).signal_flags)?);
    let (sets, windows) = ([(0, conn.set)].into(), windows.chain([flushed]).collect());
    let resources = Resources {
        sets,
        windows,
        areas,
    };
    for (op, size) in [put, get]
        .into_iter()
        .flat_map(|op| [1, 7, 100, 4097].map(|size| (op, size)))
    {
        let ends = |pair| {
            [(0, 3), (PAGE - size, PAGE + 3)].map(|(from, to)| {
                op(pair, size).between(Spot::new(SOURCE, from), Spot::new(DESTINATION, to))
            })
        };
        let plan = rank.plan([]).with_placed(rank.ring().flat_map(ends));
        rank.finish(&mut Exchange::new(rank, conn, resources.clone(), plan)?)?;
    }
    (resources.windows.values()).try_for_each(|window| conn.deregister(window.mr))?;
    conn.close()
}

/// The first range starts its window, and the last ends it.
fn every_size(rank: &Rank, op: fn(Pair, usize) -> Op) -> Plan {
    let mut plan = rank.plan([]);
    plan.unaligned = true;
    plan.with(rank.ring().flat_map(|it| SIZES.map(|size| op(it, size))))
}

fn the_newest_request_finishes_with_no_test_of_the_older(rank: &Rank) -> Result {
    let plan = rank.ring_plan(|pair| {
        let small = put(pair, 8);
        [put(pair, 256 * KIB), get(pair, KIB), small.weak(), small]
    });
    rank.exchange_with(plan, |exchange| {
        exchange.testing = Testing::Newest;
        exchange.issue()?;
        let warning = "the newest request was done only once older ones were tested";
        let limit = rank.options.timeout / 2;
        rank.wait_or_warn(exchange, limit, Exchange::unfinished, warning)?;
        exchange.testing = Testing::All;
        Ok(())
    })
}

fn inc_adds_one_and_add_adds_its_value(rank: &Rank) -> Result {
    rank.exchange(rank.ring_plan(|pair| {
        let by = move |op, value, word| put(pair, 8).by(op, value).at_word(word);
        [
            by(SignalOp::Inc, 0, 0),
            by(SignalOp::Inc, 77, 1),
            by(SignalOp::Add, 5, 2),
            by(SignalOp::Add, 0, 2),
            by(SignalOp::Add, 65_537, 3),
            by(SignalOp::Add, u32::MAX.into(), 4),
            by(SignalOp::Inc, 1, 4),
            by(SignalOp::Add, 0xFEDC_BA98_7654_3210, 5),
        ]
    }))
}

fn senders_to_one_signal_lose_no_update(rank: &Rank) -> Result {
    // Rank 0 only receives, and it takes two senders to race.
    rank.needs_ranks_for_a_pass(3);
    let senders = (rank.ranks > 1) as u32..rank.ranks;
    let adds = senders.flat_map(|from| {
        let add = put((from, 0), 8).by(SignalOp::Add, 1 + u64::from(from));
        (0..200).map(move |nth| add.at_word(0).on(nth % 2))
    });
    rank.exchange(rank.plan(adds))
}

/// Cut to 16 bits, the ids or their offsets would name other words.
fn signal_ids_go_above_65535(rank: &Rank) -> Result {
    let words = [1, 8_193, 65_535, 65_536, 65_537, 200_000];
    rank.exchange(rank.ring_plan(|pair| words.map(|word| put(pair, 8).at_word(word))))
}

fn an_unknown_signal_op_is_refused(rank: &Rank) -> Result {
    rank.exchange_with(rank.ring_plan(|pair| [put(pair, 8).weak()]), |exchange| {
        exchange.expects_errors = true;
        let (conn, place) = (exchange.conn, exchange.window(SIGNALS).at(0));
        let (source, destination) = [SOURCE, DESTINATION]
            .map(|id| exchange.window(id).at(0))
            .into();
        let transfer = Transfer::new(source, destination, 8);
        let lane = conn.lane((rank.me + 1) % rank.ranks);
        let signal = Signal {
            place,
            op: SignalOp::Add,
            value: 1,
            strong: true,
        };
        let answer = conn.plugin.call("iputSignal", |plugin| {
            plugin.put_raw_signal(lane, transfer, RawSignal { signal, op: 3 })
        });
        let code = Status::code(answer.map(drop));
        let fault = format!("iputSignal returned {code} for op 3, not 4 (invalid argument)");
        rank.rule.require(code == 4, fault)
    })
}

fn signals_that_are_never_reset_count_from_zero(rank: &Rank) -> Result {
    // Senders and contexts share the words, which a total that is kept for each would get wrong.
    let signals = |pair: Pair| {
        (0..40).map(move |nth| {
            let op = [SignalOp::Inc, SignalOp::Add][nth / 2 % 2];
            let signal = put(pair, 8).by(op, 1 + nth as u64 + u64::from(pair.0));
            signal.at_word(nth % 3).on(nth as u32 % 2)
        })
    };
    let mut plan = rank.plan(rank.pairs(3).flat_map(signals));
    plan.signal_flags.signal_never_reset = true;
    rank.exchange(plan)
}

fn the_owner_may_reset_other_signals(rank: &Rank) -> Result {
    let plan = rank.ring_plan(|pair| [put(pair, 8).at_word(0); 3]);
    rank.exchange_with(plan, |exchange| {
        rank.finish(exchange)?;
        exchange.rewind(rank)
    })
}

fn a_signal_needs_no_data_handles(rank: &Rank) -> Result {
    rank.exchange(rank.ring_plan(|pair| {
        let signal = bare_signal(pair);
        [signal, put(pair, 64 * KIB), signal.strong()]
    }))
}

fn a_zero_byte_put_finishes_before_a_flush(rank: &Rank) -> Result {
    before_a_flush(rank, |pair| put(pair, 0))
}

fn a_zero_byte_put_signals_before_a_flush(rank: &Rank) -> Result {
    before_a_flush(rank, |pair| put(pair, 0).strong())
}

/// The put in between shows that the lane still works.
fn before_a_flush(rank: &Rank, op: fn(Pair) -> Op) -> Result {
    rank.exchange(rank.ring_plan(|pair| {
        let flushed = [op(pair)].into_iter().chain(rank.flush_if_any(pair.0));
        flushed.clone().chain([put(pair, 8)]).chain(flushed)
    }))
}

fn a_rank_is_its_own_peer(rank: &Rank) -> Result {
    let ops = |it| [put(it, 100 * KIB), get(it, 100), put(it, 8).at_word(0)];
    rank.exchange(rank.plan((0..rank.ranks).flat_map(|me| ops((me, me)))))
}

/// With no signals, the proxy has no handle to give.
fn a_flush_after_a_get_needs_no_signals(rank: &Rank) -> Result {
    rank.needs_flush()?;
    rank.exchange(rank.ring_plan(|pair| [get(pair, 4 * KIB), flush(pair.0, false)]))
}
