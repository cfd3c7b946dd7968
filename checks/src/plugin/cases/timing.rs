//! Ranks that are out of step with each other, and the accidents of a host's process.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::prelude::*;
use crate::plugin::usage::Resource;

/// For how long one rank lags, or waits for another. No verdict of a sound plugin depends on it.
const LAG: Duration = Duration::from_millis(1);
const LAGS: usize = 30;

rule_table! {
    Inferred(7) => a_window_is_usable_once_its_registration_returns,
    Inferred(7) => a_signal_handler_ends_no_wait,
    Inferred(27) => a_target_runs_ahead_of_its_senders,
    Inferred(30) => a_peer_that_closes_changes_nothing_here,
    Inferred(33) => descriptor_0_is_like_any_other,
}

fn lag(mut meanwhile: impl FnMut()) {
    for _ in 0..LAGS {
        meanwhile();
        thread::sleep(LAG);
    }
}

/// Rank 1 registers late, and serves its peers meanwhile. No barrier follows, since a
/// registration on InfiniBand is one.
fn a_window_is_usable_once_its_registration_returns(rank: &Rank) -> Result {
    rank.needs_a_peer()?;
    let conn = rank.connect(1)?;
    for id in [DESTINATION, SIGNALS] {
        let plan = rank.ring_plan(|pair| [put(pair, 100).weak()]);
        let flags = if id == SIGNALS {
            plan.signal_flags
        } else {
            MrFlags::NONE
        };
        let mut exchange = Exchange::prepare(rank, conn, plan)?;
        let old = exchange.window(id).clone();
        conn.deregister(old.mr)?;
        rank.worker.barrier();
        if rank.me == 1 {
            lag(|| conn.progress());
        }
        let new = rank.register(conn, &old.name, old.buffer, flags)?;
        exchange.resources.windows.insert(id, new);
        rank.finish(&mut exchange)?;
        exchange.deregister()?;
    }
    conn.close()
}

/// A profiler's timer, or a child that ends, makes a blocking system call return `EINTR`.
fn a_signal_handler_ends_no_wait(rank: &Rank) -> Result {
    extern "C" fn ignore(_: i32) {}
    rank.needs_a_peer()?;
    let (listener, addresses) = rank.listen(&rank.plugin)?;
    // SAFETY: zeroes are a valid record, with no `SA_RESTART`, and the handler does nothing.
    let waiter = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = ignore as extern "C" fn(i32) as usize;
        libc::sigaction(libc::SIGPROF, &action, std::ptr::null_mut());
        libc::pthread_self()
    };
    if rank.me == 1 {
        lag(|| ());
    }
    let (has_connected, is_late) = (AtomicBool::new(false), rank.me == 1);
    let coll = thread::scope(|scope| {
        scope.spawn(|| {
            lag(|| {
                if !is_late && !has_connected.load(Relaxed) {
                    // SAFETY: that thread outlives this one.
                    unsafe { libc::pthread_kill(waiter, libc::SIGPROF) };
                }
            });
        });
        let coll = rank.plugin.connect(listener, &addresses, rank.me, None);
        has_connected.store(true, Relaxed);
        coll
    })?;
    let conn = Connection::new(&rank.plugin, Some(listener), coll, 1, Peers::Stride(1))?;
    rank.exchange_and_close(conn, two_puts(rank))
}

/// Rank 0 issues, and then makes no call. So rank 1 has more answers than it can be rid of.
fn a_target_runs_ahead_of_its_senders(rank: &Rank) -> Result {
    rank.needs_a_peer()?;
    let ops = [get((0, 1), 32 * KIB), put((0, 1), 8).at_word(0)];
    let mut plan = rank.plan(ops.repeat(16));
    plan.depth = 32;
    rank.exchange_with(plan, |exchange| {
        exchange.issue()?;
        rank.worker.barrier();
        if rank.me == 1 {
            lag(|| exchange.conn.progress());
        }
        rank.worker.barrier();
        Ok(())
    })
}

/// The proxy goes on calling progress until its own rank closes.
fn a_peer_that_closes_changes_nothing_here(rank: &Rank) -> Result {
    rank.needs_a_peer()?;
    let conn = rank.connect(1)?;
    let mut exchange = Exchange::prepare(rank, conn, two_puts(rank))?;
    rank.finish(&mut exchange)?;
    let close = |exchange: &Exchange| exchange.deregister().and_then(|()| conn.close());
    if rank.me == 0 {
        close(&exchange)?;
    }
    rank.worker.barrier();
    if rank.me == 1 {
        lag(|| conn.progress());
        exchange.check_no_stray_write()?;
    }
    rank.worker.barrier();
    if rank.me != 0 {
        close(&exchange)?;
    }
    Ok(())
}

/// A daemon has no standard input, so the next descriptor that is opened is 0. Here that is
/// first one of `listen`, and then one of `connect`.
fn descriptor_0_is_like_any_other(rank: &Rank) -> Result {
    // SAFETY: a worker never reads its standard input, and owns no other descriptor 0.
    let free_it = || _ = unsafe { libc::close(0) };
    // SAFETY: it only asks.
    let is_free = || unsafe { libc::fcntl(0, libc::F_GETFD) } < 0;
    // Whatever the plugin opens once and keeps is open after this.
    rank.exchange(two_puts(rank))?;
    for is_for_listen in [true, false] {
        let placeholder = (!is_for_listen).then(|| std::fs::File::open("/dev/null"));
        if is_for_listen {
            free_it();
        }
        let (listener, addresses) = rank.listen(&rank.plugin)?;
        drop(placeholder);
        let coll = rank.plugin.connect(listener, &addresses, rank.me, None)?;
        let conn = Connection::new(&rank.plugin, Some(listener), coll, 1, Peers::Stride(1))?;
        rank.exchange_and_close(conn, two_puts(rank))?;
        let fault = "descriptor 0 is still open after the connection that took it was closed";
        if !is_free() {
            rank.deferred.warn(CaseError::Leaked(
                rank.rule,
                Resource::Descriptors,
                fault.into(),
            ));
        }
    }
    Ok(())
}
