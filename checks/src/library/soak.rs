//! Takes one ring past its 2^32nd descriptor, for a proxy whose indices can't be set.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use ginproof_fakes::gpu::put;
use ginproof_fakes::{Finding, Rig};
use ginproof_harness::process::{Child, Timeouts};
use ginproof_harness::{Error, Progress};
use ginproof_plugins::Example;
use ginproof_proxy::Proxy;
use ginproof_seams::gin::Gin;
use ginproof_seams::rma::OptionalCalls;
use ginproof_suites::proxy::{Feature, Own, ProxyRig, Subject};
use serde::{Deserialize, Serialize};

use crate::implementation::{Loaded, worker_error};
use crate::occurrence::{Observation, Occurrence};
use crate::released::Released;

/// Enough to wrap the indices, and then to go round the ring a few more times.
const DESCRIPTORS: u64 = (1 << 32) + 1024;
/// How many descriptors are posted between two messages to the parent.
const HEARTBEAT_INTERVAL: u64 = 1 << 20;
/// A ring has stalled after so many ticks without credit. One that works needs two at most, since
/// the plugin finishes a request when it is first tested.
const IDLE_TICKS: u32 = 1000;

const TIMEOUTS: Timeouts = Timeouts {
    cpu: Duration::from_secs(60),
    wall: Duration::from_secs(3600),
};

#[derive(Serialize, Deserialize)]
enum Message {
    Posted(u64),
    Done(Vec<Occurrence>),
}

/// A proxy on the example plugin, since the recording fake would take days.
struct Unrecorded(Option<Arc<Released>>);

impl Subject for Unrecorded {
    fn has(&self, feature: Feature) -> bool {
        self.0
            .as_ref()
            .map_or(Own.has(feature), |it| it.has(feature))
    }

    fn start(&self, rig: &Rig) -> Box<dyn Gin> {
        match &self.0 {
            Some(it) => Box::new(it.library.gin_over::<Example>(rig, OptionalCalls::ALL)),
            None => Box::new(Proxy::start(Arc::new(Example::default()), rig.host())),
        }
    }
}

pub fn run(
    loaded: &Loaded,
    is_asked_for: bool,
    progress: &dyn Fn(Progress),
) -> Result<Observation, Error> {
    if !is_asked_for {
        return Ok(Observation::not_run("it takes minutes; ask with --soak"));
    }
    if !loaded.is_own() && loaded.released.is_none() {
        return Ok(Observation::not_run("it needs a library"));
    }
    let child = Child::fork("the soak test", |parent| {
        let rig = loaded.rig();
        rig.set_subject(Arc::new(Unrecorded(loaded.released.clone())));
        let mut heartbeat = |posted| parent.send(&Message::Posted(posted));
        let verdict = rig.run(|rig| soak(rig, DESCRIPTORS, &mut heartbeat));
        parent.send(&Message::Done(Occurrence::of_findings(verdict.findings)));
    });
    let mut child = child.map_err(worker_error)?;
    let count = |done| Progress::count("descriptors", done as usize, DESCRIPTORS as usize);
    let occurrences = loop {
        match child.receive(TIMEOUTS) {
            Ok(Message::Posted(done)) => progress(count(done)),
            Ok(Message::Done(occurrences)) => break occurrences,
            Err(failure) => break vec![Occurrence::of_child(failure, &child.output())?],
        }
    };
    Ok(Observation::of_one_run(occurrences).with_flags(&["--soak"]))
}

/// Keeps one ring full of puts until `total` are posted, and expects them all to finish.
fn soak(rig: &Rig, total: u64, heartbeat: &mut dyn FnMut(u64)) {
    let comm = rig.try_connect(1).expect("the proxy did not connect");
    let ctx = comm.create(rig.config().counters(1));
    let mut ctx = ctx.expect("the proxy did not create the contexts");
    let gpu = ctx.gpu().clone();
    // The fake GPU checks each slot and allocates, which would take an hour more.
    let size = u64::from(gpu.published().queue_size);
    let slot_words = gpu.slots().words();
    let ring = rig
        .memory()
        .device_view(gpu.published().rings, size as usize * slot_words * 8);
    let ring = ring.expect("the GPU reaches the ring");
    let slots = Vec::from_iter(ring.u64s().chunks(slot_words));
    let words = gpu.slots().encode(put(8).counter(0).words());

    let (mut posted, mut consumed, mut idle) = (0, 0, 0);
    while consumed < total && idle < IDLE_TICKS {
        while posted < total.min(consumed + size) {
            let slot = slots[(posted & (size - 1)) as usize].iter();
            slot.zip(&words)
                .for_each(|(to, &word)| to.store(word, Release));
            if posted % HEARTBEAT_INTERVAL == 0 {
                heartbeat(posted);
            }
            posted += 1;
        }
        ctx.progress().expect("the tick failed");
        let credited = gpu.consumed(0).wrapping_sub(consumed as u32);
        consumed += u64::from(credited);
        idle = if credited == 0 { idle + 1 } else { 0 };
    }
    let stuck = posted.wrapping_sub(consumed);
    assert!(
        stuck == 0,
        "the ring stalls after {consumed} descriptors, with {stuck} in it"
    );
    if gpu.counter(0) != total {
        rig.ledger()
            .report(Finding::mismatch(gpu.counter(0), total));
    }
}
