//! Requests: how many there may be, what moves them, and how they fail.

use std::cell::Cell;

use ginproof_seams::rma::MAX_REQUESTS;

use super::prelude::*;

/// The most requests on a lane that a case issues, whatever the device advertises.
const MAX_DEPTH: usize = 4096;

rule_table! {
    Inferred(22) => every_data_call_yields_a_request,
    Inferred(23) => request_ids_go_above_65535,
    Inferred(24) => a_full_pool_loses_no_put,
    Inferred(24) => five_contexts_hold_32_signals_each_to_one_peer,
    Documented(25) => a_hint_changes_neither_data_nor_order,
    Documented(25) => a_flush_may_end_a_hinted_run,
    Inferred(26) => hinted_work_is_released_by_test_and_progress,
    Inferred(27) => a_burst_of_increments_arrives_by_progress_alone,
    Inferred(28) => a_failure_is_reported(gives_bad_input),
}

fn full_depth(rank: &Rank) -> Result<usize> {
    let max_recvs = rank.properties()?.max_recvs.max(1) as usize;
    Ok(MAX_DEPTH.min(max_recvs * MAX_REQUESTS as usize))
}

/// Issues `depth` requests on each lane before any rank tests or progresses.
fn all_at_once(rank: &Rank, mut plan: Plan, depth: usize) -> Result {
    plan.depth = depth;
    rank.exchange_with(plan, |exchange| {
        exchange.issue()?;
        rank.worker.barrier();
        Ok(())
    })
}

fn every_data_call_yields_a_request(rank: &Rank) -> Result {
    let ops = |it| [put(it, 8), put(it, 64 * KIB), put(it, 8).weak(), get(it, 8)];
    all_at_once(rank, rank.ring_plan(|pair| ops(pair).repeat(8)), 32)
}

/// A pool that doesn't take its requests back runs dry, and a short counter wraps.
fn request_ids_go_above_65535(rank: &Rank) -> Result {
    let pair = (0, 1 % rank.ranks);
    let puts = std::iter::repeat_n(put(pair, 4), 66_000);
    let mut plan = rank.plan(puts.chain([put(pair, 8).at_word(0)]));
    // Short of the limit, which has its own case.
    plan.depth = full_depth(rank)? / 2;
    rank.exchange(plan)
}

fn a_full_pool_loses_no_put(rank: &Rank) -> Result {
    let depth = full_depth(rank)?;
    let puts = |pair| (0..2 * depth as u32).map(move |nth| put(pair, 40).on(nth % 2));
    all_at_once(rank, rank.plan(rank.pairs(7).flat_map(puts)), depth)
}

fn five_contexts_hold_32_signals_each_to_one_peer(rank: &Rank) -> Result {
    let signals = |pair| {
        (0..5 * 32).map(move |nth| put(pair, 8).strong().at_word(nth % 5).on(nth as u32 % 5))
    };
    all_at_once(rank, rank.ring_plan(signals), 32)
}

/// Runs to different peers and on different contexts follow each other.
fn a_hint_changes_neither_data_nor_order(rank: &Rank) -> Result {
    rank.needs_version(15)?;
    let run = |pair| {
        let (large, small) = (put(pair, 256 * KIB), put(pair, 8));
        let hinted = [large, small.weak(), get(pair, 64), small, small.strong()].map(Op::hinted);
        let run = hinted.into_iter().chain([small.strong()]);
        (0..2).flat_map(move |context| run.clone().map(move |op| op.on(context)))
    };
    rank.exchange_repeatedly(rank.plan(rank.pairs(2).flat_map(run)))
}

fn a_flush_may_end_a_hinted_run(rank: &Rank) -> Result {
    rank.needs_version(15)?;
    rank.needs_flush()?;
    rank.exchange(rank.ring_plan(|pair| {
        let (first, second) = (put(pair, KIB), put(pair, 8).strong());
        [first.hinted(), second.hinted(), flush(pair.0, true)]
    }))
}

fn hinted_work_is_released_by_test_and_progress(rank: &Rank) -> Result {
    rank.needs_version(15)?;
    let conn = rank.connect(1)?;
    let run = |pair| [put(pair, KIB), get(pair, 8), put(pair, 8).weak()].map(Op::hinted);
    let mut hinted = Exchange::prepare(rank, conn, rank.ring_plan(run))?;
    let unhinted = Exchange::prepare(rank, conn, rank.ring_plan(|pair| [put(pair, 8)]))?;
    hinted.issue()?;
    let pending = |it: &mut Exchange| match it.unfinished()? {
        None => it.missing(),
        unfinished => Ok(unfinished),
    };
    let warning = "hinted work was held until an operation with no hint followed";
    rank.wait_or_warn(&mut hinted, rank.options.timeout / 2, pending, warning)?;
    let mut both = vec![hinted, unhinted];
    rank.finish(&mut both)?;
    both.iter().try_for_each(Exchange::deregister)?;
    conn.close()
}

/// A kernel that waits for a signal makes the proxy issue nothing more, so a plugin that
/// merges increments must not hold the last back.
fn a_burst_of_increments_arrives_by_progress_alone(rank: &Rank) -> Result {
    // Without that slot, a plugin has only `test` to work in.
    let can_progress = rank.plugin.optional_calls().progress;
    rank.needs_for_a_pass(can_progress, "rmaProgress");
    let mut plan = rank.ring_plan(|pair| [bare_signal(pair).at_word(0); 32]);
    plan.depth = 32;
    rank.exchange_with(plan, |exchange| {
        if can_progress {
            exchange.testing = Testing::None;
            exchange.issue()?;
            let warning = "increments arrived only once their requests were tested";
            let limit = rank.options.timeout / 10;
            rank.wait_or_warn(exchange, limit, Exchange::missing, warning)?;
            exchange.testing = Testing::All;
        }
        Ok(())
    })
}

/// Rank 1 ends a registration, and rank 0 then reads from it. While the get is pending,
/// either of them may report that. Once it is done only rank 0 can, since it is rank 0
/// that goes on to use the bytes.
fn a_failure_is_reported(rank: &Rank) -> Result {
    rank.needs_a_peer()?;
    rank.skip_finalize();
    let conn = rank.connect(1)?;
    let mut exchange = Exchange::prepare(rank, conn, rank.plan([get((0, 1), 4 * KIB)]))?;
    exchange.expects_errors = true;
    if rank.me == 1 {
        conn.deregister(exchange.source.mr)?;
    }
    rank.worker.barrier();

    let timeout = rank.options.timeout;
    // A plugin may forget an error once it has reported it.
    let has_reported = Cell::new(false);
    let reports = || {
        has_reported.set(has_reported.get() || !matches!(conn.has_failed(), Ok(false)));
        has_reported.get()
    };
    let unless_failed = |error: Option<CaseError>| Ok(error.filter(|_| !reports()));
    let requested = rank.wait(&mut exchange, timeout / 2, |it| {
        unless_failed(it.unfinished()?)
    });
    let is_pending = requested.is_err();
    let outcome = requested.and_then(|()| {
        rank.wait(&mut exchange, timeout / 10, |it| {
            unless_failed(it.missing()?)
        })
    });
    rank.barrier_while(|| {
        conn.progress();
        Ok(false)
    })?;
    let reported = rank.worker.all_gather(&reports());
    let is_reported = reported[0] || is_pending && reported[1];
    match outcome {
        _ if rank.me != 0 || is_reported => Ok(()),
        Err(CaseError::Refused(None, _)) => Ok(()),
        Err(CaseError::TimedOut(_, what) | CaseError::Broken(_, what)) => Err(CaseError::TimedOut(
            rank.rule,
            format!("its peer had deregistered, no error was reported, and {what}"),
        )),
        Err(other) => Err(other),
        // The right bytes came, so there was no failure to report.
        Ok(()) => {
            rank.needs_for_a_pass(false, "a get from a deregistered window to fail");
            Ok(())
        }
    }
}
