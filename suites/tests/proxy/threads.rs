//! Real threads on one ring.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use ginproof_suites::proxy::prelude::*;
use rstest::rstest;

use crate::rig;

const PRODUCERS: u64 = 32;
const PUTS: u64 = 256;
const BYTES: u64 = 24;

/// Only so that a broken proxy fails the test and doesn't hang it.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Sets the flag however the proxy's thread ends, so that no producer waits for ever.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[rstest]
fn puts_from_32_threads_arrive_byte_for_byte(rig: Rig, #[values(32, 64, 256)] slots: u32) {
    rig.set_param("GINPROOF_RING_SLOTS", slots);
    rig.nic().configure(|nic| nic.completes_when_tested = true);
    let [source, destination] =
        ["src", "dst"].map(|name| rig.device_buffer(name, (PUTS * BYTES) as usize));
    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = (0..PUTS * BYTES).map(|_| random.u8(1..)).collect();
    source.write(&bytes);
    let mut ctx = rig.context(Config::default().counters(1).signals(1));
    let windows = [&source, &destination].map(|buffer| ctx.connection().register(buffer).unwrap());
    let [from, to] = windows.each_ref().map(|window| window.handle());
    let (gpu, stop) = (&ctx.gpu().clone(), &AtomicBool::new(false));

    thread::scope(|scope| {
        let _stop = StopOnDrop(stop);
        for producer in 0..PRODUCERS {
            scope.spawn(move || {
                for nth in (producer..PUTS).step_by(PRODUCERS as usize) {
                    let gfd = put(BYTES)
                        .from(from, nth * BYTES)
                        .to(to, (PUTS - 1 - nth) * BYTES);
                    let gfd = gfd
                        .counter(0)
                        .signal_add(0, nth)
                        .version(2 + (nth % 2) as u8);
                    while !gpu.try_post(PEER, gfd) && !stop.load(Relaxed) {
                        thread::yield_now();
                    }
                }
            });
        }
        let (mut consumed, mut advanced_at) = (0, Instant::now());
        while consumed != PUTS as u32 {
            assert!(advanced_at.elapsed() < TIMEOUT, "stalled at {consumed}");
            ctx.tick();
            match gpu.consumed(PEER) {
                now if now == consumed => thread::yield_now(),
                now => (consumed, advanced_at) = (now, Instant::now()),
            }
        }
    });

    assert_eq!(
        destination.read(),
        bytes.rchunks(BYTES as usize).collect::<Vec<_>>().concat()
    );
    assert_eq!((gpu.counter(0), gpu.signal(0)), (PUTS, (0..PUTS).sum()));
}
