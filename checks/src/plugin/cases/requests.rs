//! Requests: how many there may be, and what moves them.

use super::prelude::*;

rule_table! {
    Inferred(22) => every_data_call_yields_a_request,
    Inferred(23) => request_ids_go_above_65535,
    Inferred(24) => a_full_pool_loses_no_put,
    Inferred(24) => five_contexts_hold_32_signals_each_to_one_peer,
    Documented(25) => a_hint_changes_neither_data_nor_order,
    Documented(25) => a_flush_may_end_a_hinted_run,
    Inferred(26) => hinted_work_is_released_by_test_and_progress,
    Inferred(27) => a_burst_of_increments_arrives_by_progress_alone,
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
    plan.depth = rank.full_depth()? / 2;
    rank.exchange(plan)
}

fn a_full_pool_loses_no_put(rank: &Rank) -> Result {
    let depth = rank.full_depth()?;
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
