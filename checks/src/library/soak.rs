//! Takes one ring past its 2^32nd descriptor, for a proxy whose indices can't be set.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use ginproof_fakes::Rig;
use ginproof_fakes::gpu::put;
use ginproof_plugins::Example;
use ginproof_proxy::Proxy;
use ginproof_seams::gin::Gin;
use ginproof_seams::rma::OptionalCalls;
use serde::{Deserialize, Serialize};

use super::symptom::Symptom;
use super::target::Target;
use super::trial::Trial;
use super::{Error, Tell};
use crate::released::Released;
use ginproof_harness::process::{Child, Timeouts};
use ginproof_suites::proxy::{Feature, Own, ProxyRig, Subject};

pub(super) const NAME: &str = "a_ring_outlasts_2_to_the_32_descriptors";
pub(super) const RULES: &[&str] = &["G7"];

/// Past the wrap by a few turns of the ring.
const DESCRIPTORS: u64 = (1 << 32) + 1024;
/// Descriptors between two signs of life.
const STRETCH: u64 = 1 << 20;
/// The plugin finishes a request when it is first tested, so a live ring needs two.
const IDLE_TICKS: u32 = 1000;
const SLOT_WORDS: usize = 16;

const PATIENCE: Timeouts = Timeouts {
    cpu: Duration::from_secs(60),
    wall: Duration::from_secs(3600),
};

#[derive(Serialize, Deserialize)]
enum Message {
    Posted(u64),
    Done(Vec<Symptom>),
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

pub(super) fn trial(target: &Target, asked: bool, tell: Tell) -> Result<Trial, Error> {
    let mut trial = Trial::named(NAME, RULES);
    if !asked || !(target.is_own() || target.released.is_some()) {
        let why = if asked {
            "it needs a library"
        } else {
            "it takes minutes; ask with --soak"
        };
        trial.not_run = Some(why.to_owned());
        return Ok(trial);
    }
    let child = Child::fork(|parent| {
        let rig = target.rig();
        rig.set_subject(Arc::new(Unrecorded(target.released.clone())));
        let mut tell = |posted| parent.send(&Message::Posted(posted));
        let verdict = rig.run(|rig| soak(rig, DESCRIPTORS, &mut tell));
        parent.send(&Message::Done(Symptom::of_findings(&verdict.findings)));
    });
    let mut child = child.map_err(Error::Worker)?;
    trial.runs = 1;
    trial.symptoms = loop {
        match child.receive(PATIENCE) {
            Ok(Message::Posted(done)) => tell("descriptors", done, DESCRIPTORS),
            Ok(Message::Done(symptoms)) => break symptoms,
            Err(lost) => break vec![Symptom::of_lost(lost, &child.output())?],
        }
    };
    for symptom in &mut trial.symptoms {
        symptom.flags = vec!["--soak".to_owned()];
    }
    Ok(trial)
}

/// Keeps one ring full of puts until `total` are posted, and expects them all to finish.
fn soak(rig: &Rig, total: u64, tell: &mut dyn FnMut(u64)) {
    let comm = rig.try_connect(1).expect("the proxy did not connect");
    let ctx = comm.create(rig.config().counters(1));
    let mut ctx = ctx.expect("the proxy did not create the contexts");
    let gpu = ctx.gpu().clone();
    // The fake GPU checks each slot and allocates, which would take an hour more.
    let size = u64::from(gpu.published().queue_size);
    let ring = rig
        .memory()
        .device_view(gpu.published().rings, size as usize * SLOT_WORDS * 8);
    let ring = ring.expect("the GPU reaches the ring");
    let (slots, _) = ring.u64s().as_chunks::<SLOT_WORDS>();
    let words = put(8).counter(0).words();

    let (mut posted, mut consumed, mut idle) = (0, 0, 0);
    while consumed < total && idle < IDLE_TICKS {
        while posted < total.min(consumed + size) {
            let slot = slots[(posted & (size - 1)) as usize].iter();
            slot.zip(&words)
                .for_each(|(to, &word)| to.store(word, Release));
            if posted % STRETCH == 0 {
                tell(posted);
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
    assert_eq!(gpu.counter(0), total);
}
