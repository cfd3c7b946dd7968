//! What a plugin still holds after the host has ended it, and after its library is unloaded.

use std::cell::OnceCell;
use std::thread;
use std::time::Duration;

use ginproof_seams::abi::load::{AnyTable, NetPlugin};

use super::prelude::*;
use crate::plugin::exchange::Resources;
use crate::plugin::usage::{Leak, Resource, find_leaks};

/// Long enough for a busy thread to run into code that is gone. No verdict depends on that.
const AFTER_UNLOAD: Duration = Duration::from_millis(2);

// A cycle makes many calls, since a plugin may take its memory in slabs, or from a fixed table.
const REQUESTS_PER_CYCLE: usize = 300;
const WINDOWS_PER_CYCLE: usize = 70;
const SETS_PER_CYCLE: usize = 12;
const CONNECTIONS_PER_CYCLE: usize = 5;

// Each cycle holds those before it, so a leak shows first in the narrowest.
rule_table! {
    Inferred(33) => requests_leak_nothing,
    Inferred(33) => registrations_leak_nothing,
    Inferred(33) => contexts_leak_nothing,
    Inferred(33) => connections_leak_nothing,
    Inferred(33) => init_and_finalize_leak_nothing(Plain, unstarted),
    Inferred(34) => the_library_is_unloaded_and_loaded_again(Plain, unstarted),
}

fn requests_leak_nothing(rank: &Rank) -> Result {
    let ops = |it: Pair| {
        let kinds = move |size| {
            [
                put(it, size),
                put(it, size).weak(),
                put(it, size).strong(),
                get(it, size),
            ]
        };
        let hinted = kinds(8).map(Op::hinted).into_iter();
        let plain = [8, 70 * KIB].into_iter().flat_map(kinds);
        let many = kinds(4).into_iter().cycle().take(REQUESTS_PER_CYCLE);
        let others = [
            put(it, MIB + 1),
            put(it, 0),
            bare_signal(it),
            put((it.0, it.0), 8),
        ];
        let flushed = hinted
            .chain(plain)
            .chain(many)
            .chain(rank.flush_if_any(it.0));
        flushed.chain(others)
    };
    rank.exchange_with(rank.ring_plan(ops), |exchange| {
        require_no_leak(rank.job, "requests of every kind", || {
            rank.finish(exchange)?;
            exchange.rewind(rank)
        })
    })
}

fn registrations_leak_nothing(rank: &Rank) -> Result {
    let (conn, plan) = (rank.connect(1)?, some_traffic(rank));
    let memory = plan.allocate(rank)?;
    let (room, mut made) = (rank.buffer(4 * MIB)?, 0);
    let cycle = || {
        // No two have the same base and size, or a cache that never evicts would stop growing.
        for nth in 0..WINDOWS_PER_CYCLE {
            made += 1;
            let size = if nth == 0 { 2 * MIB } else { 8 << (nth % 12) } + made % 1021;
            let flags = MrFlags::NONE.force_strong_order(nth % 2 == 1);
            let window = rank.register(conn, "a window", room.part(8 * made, size), flags)?;
            conn.deregister(window.mr)?;
        }
        rank.exchange_on(conn, &plan, &memory)
    };
    require_no_leak(rank.job, "regMrSym and deregMrSym", cycle)?;
    conn.close()
}

fn contexts_leak_nothing(rank: &Rank) -> Result {
    let (conn, plan) = (rank.connect(1)?, some_traffic(rank));
    let resources = Resources::register(rank, conn, &plan, &plan.allocate(rank)?)?;
    let mut exchange = Exchange::new(rank, conn, resources, plan)?;
    require_no_leak(rank.job, "createContext and destroyContext", || {
        let make = |nth| Ok(conn.with_another_set(1 + u32::from(nth == 0))?.set);
        let sets = (0..SETS_PER_CYCLE).map(make).collect::<Result<Vec<_>>>()?;
        exchange.resources.sets = sets.iter().rev().copied().enumerate().collect();
        exchange.rewind(rank)?;
        rank.finish(&mut exchange)?;
        Ok((sets.iter()).try_for_each(|set| conn.plugin.destroy_context(*set))?)
    })?;
    exchange.deregister()?;
    conn.close()
}

fn connections_leak_nothing(rank: &Rank) -> Result {
    let memory = OnceCell::new();
    let cycle = || {
        for _ in 1..CONNECTIONS_PER_CYCLE {
            let conn = rank.connect(1)?;
            rank.worker.barrier();
            conn.close()?;
        }
        connect_and_close(rank, &memory)
    };
    require_no_leak(rank.job, "listen, connect and closing", cycle)
}

fn init_and_finalize_leak_nothing(job: &Job) -> Result {
    let ((table, net), memory) = (job.load()?, OnceCell::new());
    let cycle = || init_and_finalize(job, table, net, &memory);
    require_no_leak(job, "init and finalize", cycle)
}

/// NCCL closes the library when its last communicator ends, and opens it for the next.
fn the_library_is_unloaded_and_loaded_again(job: &Job) -> Result {
    if !job.options.source.is_a_library() {
        return Err(CaseError::lacking("a plugin in a library of its own"));
    }
    if job.options.net {
        return Err(CaseError::lacking(
            "a library that --init-net does not keep loaded",
        ));
    }
    // A thread that ends afterwards runs whatever destructors the plugin left for it.
    let on_a_thread = thread::scope(|scope| scope.spawn(|| load_repeatedly(job)).join());
    let leaks = on_a_thread.expect("a plugin's call does not unwind");
    for Leak { resource, text } in leaks.map_err(|error| error.failing(job.rule))? {
        let fault = format!("loading and unloading the library left {text}");
        match resource {
            Resource::Threads => {
                return Err(CaseError::Leaked(job.rule.as_failure(), resource, fault));
            }
            _ => job.warn(CaseError::Leaked(job.rule, resource, fault)),
        }
    }
    Ok(())
}

fn load_repeatedly(job: &Job) -> Result<Vec<Leak>> {
    let (options, tracker, memory) = (job.options, job.worker.tracker(), OnceCell::new());
    // It is usual in C to allocate something once, and keep it to the end.
    let watched = measurable(job, &[Resource::Threads, Resource::Descriptors]);
    let leaks = find_leaks(job.worker, &watched, || {
        let life = |table| init_and_finalize(job, table, None, &memory);
        let lived = options.source.load_for(tracker, options.version, life);
        lived.map_err(|why| CaseError::Refused(None, why))??;
        let _call = tracker.enter("dlclose");
        thread::sleep(AFTER_UNLOAD);
        match (1..=libc::SIGRTMAX()).find(|signal| has_a_dangling_handler(*signal)) {
            Some(signal) => {
                let fault = format!("the handler of signal {signal} is in the unloaded library");
                Err(job.rule.as_failure().broken(fault))
            }
            None => Ok(()),
        }
    });
    // So a crash at the end of this thread is named too.
    std::mem::forget(
        leaks
            .is_ok()
            .then(|| tracker.enter("a thread's exit after dlclose")),
    );
    leaks
}

fn has_a_dangling_handler(signal: i32) -> bool {
    // SAFETY: zeroes are valid for both records, and the calls only fill them in.
    unsafe {
        let (mut action, mut place) = std::mem::zeroed::<(libc::sigaction, libc::Dl_info)>();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        let handler = action.sa_sigaction;
        ![libc::SIG_DFL, libc::SIG_IGN].contains(&handler)
            && libc::dladdr(std::ptr::without_provenance(handler), &mut place) == 0
    }
}

fn some_traffic(rank: &Rank) -> Plan {
    rank.ring_plan(|pair| [put(pair, 100).strong(), get(pair, 100)])
}

/// The memory is allocated only once, since ours is never freed.
fn connect_and_close(rank: &Rank, memory: &OnceCell<Result<[Buffer; 3]>>) -> Result {
    let (conn, plan) = (rank.connect(1)?, some_traffic(rank));
    let memory = memory.get_or_init(|| plan.allocate(rank)).clone()?;
    rank.exchange_on(conn, &plan, &memory)?;
    conn.close()
}

fn init_and_finalize(
    job: &Job,
    table: AnyTable,
    net: Option<NetPlugin>,
    memory: &OnceCell<Result<[Buffer; 3]>>,
) -> Result {
    let rank = Rank::start(job, table, net).map_err(|error| match error {
        CaseError::DidNotStart(why) if memory.get().is_some() => {
            CaseError::Refused(None, format!("a later init failed: {why}"))
        }
        error => error,
    })?;
    rank.properties()?;
    connect_and_close(&rank, memory)?;
    Rank::finalize(rank)
}

fn measurable(job: &Job, resources: &[Resource]) -> Vec<Resource> {
    let measurable = Vec::from_iter(resources.iter().copied().filter(|it| it.is_measurable()));
    if measurable != resources {
        job.lacks("/proc, and glibc's own malloc");
    }
    measurable
}

/// A call that starts to fail after some cycles has run out of something, so that fails too.
fn require_no_leak(job: &Job, calls: &str, cycle: impl FnMut() -> Result) -> Result {
    let leaks = find_leaks(job.worker, &measurable(job, &Resource::ALL), cycle);
    match leaks.map_err(|error| error.failing(job.rule))?.first() {
        Some(Leak { resource, text }) => {
            let fault = format!("{calls} left {text}");
            Err(CaseError::Leaked(job.rule.as_failure(), *resource, fault))
        }
        None => Ok(()),
    }
}
