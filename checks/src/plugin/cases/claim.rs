//! The one guarantee that a plugin may add: `flushesAllPutsOnAnySignal`.

use ginproof_seams::rma::{Request, Transfer};

use super::prelude::*;
use crate::plugin::buffer::Window;

rule_table! {
    Documented(21) => any_signal_shows_all_puts_if_that_is_claimed,
}

/// Rank 1 puts to rank 0, and gets the bytes back until it has proof that they were
/// received. The last rank then signals on another context.
fn any_signal_shows_all_puts_if_that_is_claimed(rank: &Rank) -> Result {
    rank.needs_a_peer()?;
    let conn = rank.connect(2)?;
    let properties = conn.plugin.coll_properties(conn.coll)?;
    let is_claimed = properties.flushes_all_puts_on_any_signal;
    let is_claimed = rank.worker.all_gather(&is_claimed).contains(&true);
    rank.needs_for_a_pass(is_claimed, "a plugin that claims flushesAllPutsOnAnySignal");
    if !is_claimed {
        return conn.close();
    }
    // With two, the signal comes from the peer that made the put.
    rank.needs_ranks_for_a_pass(3);
    let mut puts = Exchange::prepare(rank, conn, rank.plan([put((1, 0), 64 * KIB)]))?;
    let signal = rank.plan([put((rank.ranks - 1, 0), 8).weak().on(1)]);
    let mut signal = Exchange::prepare(rank, conn, signal)?;
    let mut read_back = ReadBack::new(rank, &puts)?;
    rank.wait_for_requests(&mut puts)?;
    rank.wait_for_requests(&mut read_back)?;
    rank.barrier_while(|| read_back.step())?;

    rank.wait(&mut signal, rank.options.timeout / 2, Exchange::missing)?;
    if let Some(CaseError::TimedOut(_, _, fault)) = puts.missing()? {
        return Err(rank.rule.broken(format!(
            "a signal showed before a put that had been received: {fault}"
        )));
    }
    rank.finish(&mut signal)?;
    rank.finish(&mut puts)?;
    [puts, signal].iter().try_for_each(Exchange::deregister)?;
    conn.deregister(read_back.window.mr)?;
    conn.close()
}

/// Rank 1's gets of rank 0's destination, which go on until they read what it put there.
struct ReadBack<'a> {
    conn: Connection<'a>,
    window: Window,
    transfer: Transfer,
    /// `None` on the other ranks.
    awaited: Option<Vec<u8>>,
    request: Option<Request>,
}

impl<'a> ReadBack<'a> {
    fn new(rank: &Rank, puts: &Exchange<'a>) -> Result<Self> {
        let (conn, size) = (puts.conn, puts.window(DESTINATION).buffer.size());
        let window = rank.window(conn, size, MrFlags::NONE)?;
        let (source, destination) = (puts.window(DESTINATION).at(0), window.at(0));
        let transfer = Transfer::new(source, destination, size as u64);
        let awaited = (rank.me == 1)
            .then(|| puts.window(SOURCE).buffer.read(0, size))
            .transpose()?;
        rank.worker.barrier();
        Ok(Self {
            conn,
            window,
            transfer,
            awaited,
            request: None,
        })
    }
}

impl Traffic for ReadBack<'_> {
    fn step(&mut self) -> Result<bool> {
        let Connection { plugin, coll, .. } = self.conn;
        self.conn.progress();
        match (self.request, &self.awaited) {
            (Some(request), _) => self.request = (!plugin.test(coll, request)?).then_some(request),
            (None, Some(bytes)) if *bytes == self.window.buffer.read(0, bytes.len())? => {
                self.awaited = None
            }
            (None, Some(_)) => self.request = Some(plugin.get(self.conn.lane(0), self.transfer)?),
            (None, None) => {}
        }
        Ok(false)
    }

    fn unfinished(&mut self) -> Result<Option<CaseError>> {
        let fault = "no get read back what had been put";
        let error = || CaseError::TimedOut(Documented(21), Symptom::Bytes, fault.into());
        Ok(self.awaited.is_some().then(error))
    }
}
