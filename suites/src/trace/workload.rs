//! What a GPU and a NIC do in a run, made up from a seed. Recording it gives a trace.

use fastrand::Rng;
use ginproof_fakes::Rig;
use ginproof_fakes::gpu::{Gfd, flush, get, put, put_inline, va_signal_add, va_signal_inc};
use ginproof_seams::Status;
use ginproof_seams::rma::Mr;

use super::format::{Hex, Line, Post, Setup};
use super::play::Player;
use super::read::{FORMAT, Trace};
use crate::proxy::Feature;

/// The inputs of a run. Any step can be left out, and the rest is still a valid run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    setup: Setup,
    steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// Skipped if its ring is full.
    Post(Post),
    /// Finishes the requests in flight whose place in that list, modulo 64, has its bit set.
    Finish(u64),
    Tick,
}

impl Workload {
    /// A run that uses only what a proxy `has`, and that hits no known bug of a release.
    pub fn random(seed: u64, has: impl Fn(Feature) -> bool) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let layouts = (1..=3).filter(|&it| has(Feature::Layout(it))).count();
        let batch = [1, 2, 3, 5, 32][rng.usize(..5)];
        let setup = Setup {
            format: FORMAT,
            ranks: rng.u32(1..=4),
            contexts: rng.u32(1..=if has(Feature::SeveralContexts) { 3 } else { 1 }),
            signals: rng.u32(..=5),
            counters: rng.u32(..=4),
            backend_version: rng.i32(1..=layouts.max(1) as i32),
            max_recvs: 1 << rng.u32(..2),
            queue_size: [-1, 1, 2, 4, 8, 16, 24][rng.usize(..7)],
            poll_batch: if has(Feature::Batching) { batch } else { 1 },
            flush_returns_request: rng.bool(),
        };
        let later = [Feature::WeakSignals, Feature::ShortDescriptors];
        let newest = 1 + later.into_iter().filter(|&it| has(it)).count() as u8;
        let mut steps = Vec::new();
        for _ in 0..rng.u32(1..=12) {
            // Bursts on one ring fill it, and make runs for the hint.
            for _ in 0..rng.u32(..=3) {
                let (context, peer) = (rng.u32(..setup.contexts), rng.u32(..setup.ranks));
                let most = if rng.u32(..16) == 0 { 40 } else { 5 };
                for _ in 0..rng.u32(1..=most) {
                    let gfd = descriptor(rng, &setup, &has).version(rng.u8(1..=newest));
                    let gfd = if rng.bool() { gfd.weak() } else { gfd };
                    let words = gfd.noise(rng.u64(..)).words();
                    steps.push(Step::Post(Post {
                        context,
                        peer,
                        words: std::array::from_fn(|index| Hex(words[index])),
                    }));
                }
            }
            let finished = [0, rng.u64(..), rng.u64(..), u64::MAX][rng.usize(..4)];
            steps.extend([Step::Finish(finished), Step::Tick]);
        }
        Self { setup, steps }
    }

    /// Plays it on the rig's proxy, which should be fresh, and ends with a tick.
    pub fn record(&self, rig: &Rig) -> Result<Trace, Status> {
        let mut player = Player::start(rig, self.setup)?;
        let mut lines = Vec::new();
        for step in self.steps.iter().chain([&Step::Tick]) {
            match *step {
                Step::Post(post) => lines.extend(player.post(&post).then_some(Line::Post(post))),
                Step::Finish(chosen) => {
                    let in_flight = (0..64).cycle().zip(rig.nic().in_flight());
                    let chosen = in_flight.filter(|(place, _)| chosen >> place & 1 == 1);
                    let mut numbers = Vec::from_iter(chosen.map(|(_, request)| request.0.get()));
                    numbers.retain(|&number| player.finish(number));
                    lines.extend((!numbers.is_empty()).then_some(Line::Finish(numbers)));
                }
                Step::Tick => lines.push(Line::Tick(player.tick()?)),
            }
        }
        Ok(Trace::of(self.setup, lines))
    }

    /// Leaves out steps for as long as the rest `still_fails`, until no one step can go.
    pub fn shrink(mut self, mut still_fails: impl FnMut(&Self) -> bool) -> Self {
        self.steps = crate::shrink(self.steps.clone(), |steps| {
            let mut smaller = self.clone();
            smaller.steps = steps.to_vec();
            still_fails(&smaller)
        });
        self
    }
}

/// Any descriptor that device code writes. Only a put has a counter.
fn descriptor(rng: &mut Rng, setup: &Setup, has: impl Fn(Feature) -> bool) -> Gfd {
    // Every width is as likely as any other.
    let mut up_to = |bits: u32| rng.u64(..) >> (64 - rng.u32(1..=bits));
    let (size, value, operand) = (up_to(57), up_to(64), up_to(64));
    let (from, to) = (up_to(63), up_to(63));
    let [source, destination] = [(); 2].map(|()| Mr(rng.u64(1..1 << 63)));
    let put = match rng.u32(..10) {
        0 if has(Feature::VaSignals) => return va_signal_inc(source, from),
        1 if has(Feature::VaSignals) => return va_signal_add(source, from, operand),
        2 if has(Feature::Gets) => return get(size).from(source, from).to(destination, to),
        // A flush on a context with no signals would hit the known bug G9.
        3 if has(Feature::Gets) && setup.signals > 0 => return flush(),
        4..=6 if has(Feature::SoundInlinePuts) => {
            put_inline(rng.u64(1..=8), value).to(destination, to)
        }
        _ => put(size).from(source, from).to(destination, to),
    };
    let put = match (rng.u32(..4), rng.choice(0..setup.signals)) {
        (0, Some(id)) => put.signal_inc(id),
        (1, Some(id)) => put.signal_add(id, operand),
        _ => put,
    };
    let counter = rng.choice(0..setup.counters).filter(|_| rng.bool());
    counter.map_or(put, |id| put.counter(id))
}
