//! Operations that can't succeed: the plugin has to say so, and survive.

use std::cell::Cell;
use std::io;

use super::prelude::*;

/// The rank that dies. It is neither the first nor the last, where there are three.
const VICTIM: u32 = 1;

/// How many steps a rank takes before it dies. Its transfers need many more.
const STEPS_TO_LIVE: usize = 2;

/// InfiniBand finds a peer dead only when its retries run out. With NCCL's defaults that takes
/// half a minute, and on Soft-RoCE for ever, since it takes 7 retries to mean no limit.
const QUICK_RETRIES: [(&str, &str); 2] = [("NCCL_IB_TIMEOUT", "15"), ("NCCL_IB_RETRY_CNT", "6")];

rule_table! {
    Inferred(28) => a_failure_is_reported(BadInput),
    Inferred(28) => a_peer_dies_in_the_middle_of_traffic(Mixed, unstarted),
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
        conn.deregister(exchange.window(SOURCE).mr)?;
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
        Err(CaseError::TimedOut(_, _, what) | CaseError::Wrong(_, _, what)) => {
            Err(CaseError::TimedOut(
                rank.rule,
                Symptom::Unreported,
                format!("its peer had deregistered, no error was reported, and {what}"),
            ))
        }
        Err(other) => Err(other),
        // The right bytes came, so there was no failure to report.
        Ok(()) => {
            rank.needs_for_a_pass(false, "a get from a deregistered window to fail");
            Ok(())
        }
    }
}

/// One rank dies. A worker's death would end the job, so that one plays its rank in a
/// child, and takes the child's place at the barriers that are left.
fn a_peer_dies_in_the_middle_of_traffic(job: &Job) -> Result {
    let worker = job.worker;
    if worker.size() == 1 {
        return Err(CaseError::lacking("2 ranks"));
    }
    for (name, value) in QUICK_RETRIES {
        if std::env::var_os(name).is_none() {
            // SAFETY: a worker has one thread until it loads the plugin.
            unsafe { std::env::set_var(name, value) };
        }
    }
    if worker.rank() == VICTIM && outlive_a_fork()? {
        worker.barrier();
        worker.barrier();
        return Ok(());
    }
    job.with_plugin(|rank| {
        let conn = rank.connect(1)?;
        let [mut during, mut after] = [MIB, 4 * KIB].map(|size| plan_with(rank, size));
        (during.depth, after.depth) = (8, 8);
        let reports = Reports::default();
        let mut during = Doomed::prepare(rank, conn, during, &reports)?;
        let mut after = Doomed::prepare(rank, conn, after, &reports)?;
        during.exchange.issue()?;
        worker.barrier();
        if rank.me == VICTIM {
            (0..STEPS_TO_LIVE).try_for_each(|_| during.step().map(drop))?;
            // SAFETY: it ends this process, which is the fork.
            unsafe { libc::raise(libc::SIGKILL) };
        }
        let limit = rank.options.timeout;
        let waited = (rank.barrier_while(|| during.step()))
            .and_then(|()| rank.wait(&mut during, limit, Doomed::unfinished))
            .and_then(|()| after.step())
            .and_then(|_| rank.wait(&mut after, limit, Doomed::unfinished))
            .and_then(|()| rank.wait(&mut after, limit / 10, Doomed::missing));
        if let Err(CaseError::TimedOut(_, _, what) | CaseError::Wrong(_, _, what)) = waited {
            let fault = format!("rank {VICTIM} died, no error was reported, and {what}");
            return Err(CaseError::TimedOut(rank.rule, Symptom::Unreported, fault));
        }
        waited?;
        // The proxy goes on calling progress after an error, until its thread is stopped.
        (0..10).for_each(|_| conn.progress());
        rank.barrier_while(|| after.step())?;

        // A host now aborts the communicator. Any of these may fail, but each has to return.
        let _ = conn.plugin.destroy_context(conn.set);
        let _ = [during, after].map(|doomed| doomed.exchange.deregister());
        let _ = conn.close_coll();
        Ok(())
    })
}

/// Of its first three peers, one gets from the victim, one puts to it, and one does both. So an
/// error that one kind of request reports can't cover for the other. The victim sends to all three.
fn plan_with(rank: &Rank, size: usize) -> Plan {
    let others = (0..rank.ranks).filter(|other| *other != VICTIM);
    rank.plan(others.zip(0..3).flat_map(|(other, role)| {
        let pair = (other, VICTIM);
        let puts = [put(pair, size), put(pair, size).strong()].into_iter();
        let gets = [get(pair, size); 2]
            .into_iter()
            .chain(rank.flush_if_any(other));
        let ops = puts
            .filter(move |_| role != 0)
            .chain(gets.filter(move |_| role != 1));
        // Only what is on its way at the death. Nothing can come later.
        let back = [
            put((VICTIM, other), size).strong(),
            get((VICTIM, other), size),
        ];
        ops.chain(back.into_iter().filter(move |_| size == MIB))
    }))
}

/// Forks. Returns `false` in the child, and `true` in this process once the child was killed.
/// If the child ends in any other way, so does this process.
fn outlive_a_fork() -> Result<bool> {
    let mut status = 0;
    // SAFETY: a worker has one thread until it loads the plugin. The child goes on as the
    // worker, and this process touches nothing of theirs until it has ended.
    unsafe {
        match libc::fork() {
            0 => return Ok(false),
            child if child > 0 && libc::waitpid(child, &mut status, 0) == child => {}
            _ => {
                let why = io::Error::last_os_error();
                return Err(CaseError::Blocked(format!("could not fork a peer: {why}")));
            }
        }
        match libc::WIFSIGNALED(status).then_some(libc::WTERMSIG(status)) {
            Some(libc::SIGKILL) => return Ok(true),
            Some(signal) => _ = libc::raise(signal),
            None => {}
        }
        libc::_exit(libc::WEXITSTATUS(status))
    }
}

/// What the plugin has told this rank. It may forget an error once it has reported it.
#[derive(Default)]
struct Reports {
    by_a_call: Cell<bool>,
    by_last_error: Cell<bool>,
}

/// An exchange with a rank that dies. It owes nothing more once an error was reported.
struct Doomed<'a> {
    exchange: Exchange<'a>,
    reports: &'a Reports,
    has_failed: bool,
}

impl<'a> Doomed<'a> {
    fn prepare(
        rank: &Rank<'a>,
        conn: Connection<'a>,
        plan: Plan,
        reports: &'a Reports,
    ) -> Result<Self> {
        let mut exchange = Exchange::prepare(rank, conn, plan)?;
        exchange.expects_errors = true;
        Ok(Self {
            exchange,
            reports,
            has_failed: false,
        })
    }

    fn is_excused(&self) -> bool {
        let (flag, now) = (&self.reports.by_last_error, self.exchange.conn.has_failed());
        flag.set(flag.get() || !matches!(now, Ok(false)));
        self.has_failed || flag.get()
    }
}

impl Traffic for Doomed<'_> {
    fn step(&mut self) -> Result<bool> {
        if self.has_failed {
            // A request that has failed may be gone, so none is tested again.
            self.exchange.conn.progress();
            return Ok(false);
        }
        match self.exchange.step() {
            Err(CaseError::Refused(None, _)) => self.reports.by_a_call.set(true),
            Err(_) if self.is_excused() => {}
            stepped => return stepped,
        }
        self.has_failed = true;
        Ok(true)
    }

    /// A host stops at the first error, so later requests may stay pending.
    fn unfinished(&mut self) -> Result<Option<CaseError>> {
        let is_reported = self.reports.by_a_call.get() || self.is_excused();
        Ok(self.exchange.unfinished()?.filter(|_| !is_reported))
    }

    /// But none may be done with the wrong bytes, unless `queryLastError` takes that back.
    fn missing(&mut self) -> Result<Option<CaseError>> {
        if self.is_excused() || self.exchange.unfinished()?.is_some() {
            return Ok(None);
        }
        self.exchange.missing()
    }
}
