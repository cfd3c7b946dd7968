//! The second process of the IPC cases. It loads the runtime only when a case first needs it.

use std::cell::LazyCell;
use std::sync::Arc;

use ginproof_harness::Error;
use ginproof_harness::process::{Child, Port};
use ginproof_suites::hip::{Errand, Peer, PeerReply};
use parking_lot::Mutex;

use super::{Options, TIMEOUTS, extras_of, open};

/// Call this before the runtime is loaded, since a process that has started one can't fork.
pub(super) fn start(options: &Options) -> Result<Peer, Error> {
    let child = Child::fork("open IPC handles", |worker| serve(options, worker));
    let child = child.map_err(|why| Error::CannotRun(format!("a second process {why}")))?;
    let child = Mutex::new(child);
    Ok(Arc::new(move |errand| {
        let mut child = child.lock();
        child.send(&errand);
        let reply = child.receive::<Result<PeerReply, Error>>(TIMEOUTS);
        let reply = reply.unwrap_or_else(|why| panic!("the second process {why}"));
        reply.unwrap_or_else(|why| panic!("the second process has no runtime: {why}"))
    }))
}

fn serve(options: &Options, worker: &mut Port) {
    let runtime = LazyCell::new(|| open(options).and_then(|hip| Ok((extras_of(&hip)?, hip))));
    while let Some(errand) = worker.receive::<Errand>() {
        let runtime = runtime.as_ref();
        worker.send(&runtime.map(|(extras, hip)| errand.run(hip, extras)));
    }
}
