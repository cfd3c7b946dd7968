//! The one guarantee that a plugin may add: `flushesAllPutsOnAnySignal`.

use ginproof_seams::rma::{Request, Transfer};

use super::prelude::*;
use crate::plugin::exchange::Window;

cases! {
    Documented(21) => any_signal_shows_all_puts_if_that_is_claimed,
}

/// Rank 1 puts to rank 0, and gets the bytes back until it has proof that they were
/// received. The last rank then signals on another context.
fn any_signal_shows_all_puts_if_that_is_claimed(rank: &Rank) -> Step {
    rank.needs_a_peer()?;
    let link = rank.link(2)?;
    let is_claimed = link
        .plugin
        .coll_properties(link.coll)?
        .flushes_all_puts_on_any_signal;
    let is_claimed = rank.worker.all_gather(&is_claimed).contains(&true);
    rank.needs_to_pass(is_claimed, "a plugin that claims flushesAllPutsOnAnySignal");
    if !is_claimed {
        return link.close();
    }
    // With two, the signal comes from the peer that made the put.
    rank.needs_ranks_to_pass(3);
    let mut puts = Exchange::prepare(rank, link, rank.plan().with([put((1, 0), 64 * KIB)]))?;
    let mut signal = Exchange::prepare(
        rank,
        link,
        rank.plan().with([put((rank.ranks - 1, 0), 8).weak().on(1)]),
    )?;
    let mut echo = Echo::of(rank, &puts)?;
    rank.await_requests(&mut puts)?;
    rank.await_requests(&mut echo)?;
    rank.meet(|| echo.step())?;

    rank.wait(&mut signal, rank.options.timeout / 2, |signal| {
        signal.missing()
    })?;
    if let Some(Stop::TimedOut(_, fault)) = puts.missing()? {
        return Err(rank.rule.broken(format!(
            "a signal showed before a put that had been received: {fault}"
        )));
    }
    rank.finish(&mut signal)?;
    rank.finish(&mut puts)?;
    [puts, signal].iter().try_for_each(Exchange::deregister)?;
    link.deregister(echo.window.mr)?;
    link.close()
}

/// Rank 1's gets of rank 0's destination, which go on until they read what it put there.
struct Echo<'a> {
    link: Link<'a>,
    window: Window,
    transfer: Transfer,
    /// `None` on the other ranks.
    awaited: Option<Vec<u8>>,
    request: Option<Request>,
}

impl<'a> Echo<'a> {
    fn of(rank: &Rank, puts: &Exchange<'a>) -> Step<Self> {
        let (link, size) = (puts.link, puts.destination.buffer.size());
        let window = rank.window(link, size, MrFlags::default())?;
        let (source, destination) = (puts.destination.at(0), window.at(0));
        let transfer = Transfer::new(source, destination, size as u64);
        let awaited = (rank.me == 1)
            .then(|| puts.source.buffer.read(0, size))
            .transpose()?;
        rank.worker.barrier();
        Ok(Self {
            link,
            window,
            transfer,
            awaited,
            request: None,
        })
    }
}

impl Traffic for Echo<'_> {
    fn step(&mut self) -> Step<bool> {
        let Link { plugin, coll, .. } = self.link;
        self.link.progress();
        match (self.request, &self.awaited) {
            (Some(request), _) => self.request = (!plugin.test(coll, request)?).then_some(request),
            (None, Some(bytes)) if *bytes == self.window.buffer.read(0, bytes.len())? => {
                self.awaited = None
            }
            (None, Some(_)) => self.request = Some(plugin.get(self.link.lane(0), self.transfer)?),
            (None, None) => {}
        }
        Ok(false)
    }

    fn unfinished(&mut self) -> Step<Option<Stop>> {
        let stop = || {
            Stop::TimedOut(
                Documented(21),
                "no get read back what had been put".to_owned(),
            )
        };
        Ok(self.awaited.is_some().then(stop))
    }
}
