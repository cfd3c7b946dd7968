//! What is posted, and which part is timed.

use std::sync::Barrier;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use ginproof_fakes::gpu::{DESTINATION, Gfd, get, put, put_inline, va_signal_add};

use crate::kernel::{Kernel, QUEUE_SIZE, first_index, spin_until};

/// A sample takes about 0.1 ms, so that few are cut by the scheduler.
const BURSTS: usize = 128;
const IDLE_RING_VISITS: usize = 1 << 15;

pub struct Workload {
    pub name: String,
    pub peers: usize,
    /// The ticks from a request's submission to its end.
    pub delay: u64,
    pace: Pace,
    /// Posted over and over.
    descriptors: Vec<Vec<u64>>,
}

#[derive(Clone, Copy)]
enum Pace {
    /// Fill the ring, and then time the ticks that empty it.
    Bursts,
    /// Another thread posts as fast as its credits allow.
    Threaded,
    /// Nothing is posted.
    Idle,
}

pub fn all() -> Vec<Workload> {
    let workload = |name: &str, pace, descriptors: Vec<Gfd>| Workload {
        name: format!("proxy-{name}"),
        peers: 2,
        delay: 1,
        pace,
        descriptors: descriptors
            .iter()
            .map(|gfd| gfd.counter(0).words())
            .collect(),
    };
    let short = || vec![put(8).version(3)];
    let mut all = vec![
        workload("put-short", Pace::Bursts, short()),
        workload("put-long", Pace::Bursts, vec![put(8).version(2)]),
        workload("mixed", Pace::Bursts, mixed()),
        Workload {
            delay: 8,
            ..workload("late", Pace::Bursts, short())
        },
        workload("threaded", Pace::Threaded, short()),
    ];
    all.extend([8, 64, 1024].map(|peers| Workload {
        peers,
        ..workload(&format!("idle-{peers}"), Pace::Idle, Vec::new())
    }));
    all
}

/// Eight bursts of six kinds of short descriptor, in a seeded random order.
fn mixed() -> Vec<Gfd> {
    let kinds = [
        put(8),
        put(8).signal_inc(1),
        put_inline(8, 7),
        put_inline(4, 7).signal_add(2, 5),
        va_signal_add(DESTINATION, 8, 3),
        get(8),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let pick = |_| kinds[random.usize(..kinds.len())].version(3);
    (0..8 * QUEUE_SIZE).map(pick).collect()
}

impl Workload {
    pub fn unit(&self) -> &'static str {
        match self.pace {
            Pace::Idle => "tick",
            _ => "descriptor",
        }
    }

    /// Nanoseconds for each [`Workload::unit`].
    pub fn sample(&self, kernel: &mut Kernel, mut tick: impl FnMut()) -> f64 {
        let descriptors = BURSTS * QUEUE_SIZE;
        let (time, units) = match self.pace {
            Pace::Bursts => (self.bursts(kernel, tick), descriptors),
            Pace::Threaded => (self.threaded(kernel, descriptors, tick), descriptors),
            Pace::Idle => {
                let ticks = IDLE_RING_VISITS / self.peers;
                (timed(|| (0..ticks).for_each(|_| tick())), ticks)
            }
        };
        kernel.assert_all_done();
        time.as_nanos() as f64 / units as f64
    }

    fn bursts(&self, kernel: &mut Kernel, mut tick: impl FnMut()) -> Duration {
        let mut descriptors = self.descriptors.iter().cycle();
        let burst = |_| {
            kernel.post(descriptors.by_ref().take(QUEUE_SIZE));
            timed(|| (0..=self.delay).for_each(|_| tick()))
        };
        (0..BURSTS).map(burst).sum()
    }

    fn threaded(&self, kernel: &mut Kernel, count: usize, mut tick: impl FnMut()) -> Duration {
        let (consumed, start) = (kernel.consumed.clone(), Barrier::new(2));
        let consumed = first_index(&consumed);
        let first = consumed.load(Acquire);
        let mut tick_until = |done: usize| {
            spin_until(|| {
                tick();
                consumed.load(Acquire).wrapping_sub(first) as usize >= done
            });
        };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                start.wait();
                kernel.post(self.descriptors.iter().cycle().take(2 * count));
            });
            start.wait();
            // The first half lets the scheduler put the threads on two cores.
            tick_until(count);
            timed(|| tick_until(2 * count))
        })
    }
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}
