//! Threads, and the orders in which a host closes things.

use std::thread;

use super::prelude::*;

rule_table! {
    Inferred(29) => two_threads_progress_two_connections,
    Inferred(29) => set_up_overlaps_progress,
    Inferred(30) => contexts_may_go_before_registrations,
    Inferred(30) => a_connection_closes_with_its_contexts_open,
    Inferred(30) => a_later_set_outlives_the_first,
    Inferred(30) => a_connection_outlives_another,
    Inferred(30) => processes_close_in_turn,
    Inferred(30) => one_thread_closes_all_ranks_in_turn,
}

/// Long enough for two threads to overlap.
fn long_plan(rank: &Rank) -> Plan {
    rank.ring_plan(|pair| [put(pair, 16 * KIB), put(pair, 8), put(pair, 64).at_word(0)].repeat(100))
}

fn two_threads_progress_two_connections(rank: &Rank) -> Result {
    let prepare = || Exchange::prepare(rank, rank.connect(1)?, long_plan(rank));
    let mut exchanges = [prepare()?, prepare()?];
    rank.finish_on_threads(&mut exchanges, || Ok(()))?;
    exchanges
        .iter()
        .try_for_each(|exchange| exchange.deregister().and_then(|()| exchange.conn.close()))
}

fn set_up_overlaps_progress(rank: &Rank) -> Result {
    let conn = rank.connect(1)?;
    let mut exchanges = [Exchange::prepare(rank, conn, long_plan(rank))?];
    let mut made = Vec::new();
    rank.finish_on_threads(&mut exchanges, || {
        for _ in 0..4 {
            let other = conn.with_another_set(1)?;
            made.push((other, rank.window(conn, 4 * KIB, MrFlags::NONE)?));
            conn.has_failed()?;
        }
        Ok(())
    })?;
    for (other, window) in made {
        conn.deregister(window.mr)?;
        conn.plugin.destroy_context(other.set)?;
    }
    exchanges[0].deregister()?;
    conn.close()
}

fn finished<'a>(rank: &'a Rank) -> Result<Exchange<'a>> {
    let mut exchange = Exchange::prepare(rank, rank.connect(1)?, two_puts(rank))?;
    rank.finish(&mut exchange)?;
    Ok(exchange)
}

fn contexts_may_go_before_registrations(rank: &Rank) -> Result {
    let exchange = finished(rank)?;
    rank.plugin.destroy_context(exchange.conn.set)?;
    exchange.deregister()?;
    exchange.conn.close_coll()
}

fn a_connection_closes_with_its_contexts_open(rank: &Rank) -> Result {
    let exchange = finished(rank)?;
    exchange.deregister()?;
    exchange.conn.close_coll()
}

fn a_later_set_outlives_the_first(rank: &Rank) -> Result {
    let mut exchange = finished(rank)?;
    let (first, later) = (exchange.conn, exchange.conn.with_another_set(1)?);
    rank.plugin.destroy_context(first.set)?;
    exchange.conn.set = later.set;
    exchange.resources.sets.insert(0, later.set);
    exchange.rewind(rank)?;
    rank.finish(&mut exchange)?;
    exchange.deregister()?;
    exchange.conn.close()
}

/// The first and the last are closed, and the one between them goes on.
fn a_connection_outlives_another(rank: &Rank) -> Result {
    let [first, mut kept, last] = [finished(rank)?, finished(rank)?, finished(rank)?];
    for closed in [first, last] {
        closed.deregister()?;
        closed.conn.close()?;
        kept.rewind(rank)?;
        rank.finish(&mut kept)?;
    }
    kept.deregister()?;
    kept.conn.close()
}

fn processes_close_in_turn(rank: &Rank) -> Result {
    rank.needs_a_peer()?;
    let exchange = finished(rank)?;
    for turn in 0..rank.ranks {
        if turn == rank.me {
            exchange.deregister()?;
            exchange.conn.close()?;
        }
        rank.worker.barrier();
    }
    Ok(())
}

/// Three ranks in one process, as after `ncclCommInitAll`. Only worker 0 takes part.
fn one_thread_closes_all_ranks_in_turn(rank: &Rank) -> Result {
    if rank.me != 0 {
        return Ok(());
    }
    let plugin = &*rank.plugin;
    let ends = (0..3).map(|_| plugin.listen(rank.options.device));
    let (listeners, addresses): (Vec<_>, Vec<_>) = ends.collect::<Result<_, _>>()?;
    let connect = |me: u32| {
        let listener = listeners[me as usize];
        let coll = plugin.connect(listener, &addresses, me, None)?;
        Connection::new(plugin, Some(listener), coll, 1, Peers::Stride(1))
    };
    let conns = thread::scope(|scope| {
        let threads = [0, 1, 2].map(|me| scope.spawn(move || connect(me)));
        threads.map(|thread| thread.join().expect("a plugin's call does not unwind"))
    });
    conns.into_iter().try_for_each(|conn| conn?.close())
}
