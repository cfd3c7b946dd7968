//! What a tick may not do. The fake plugin's journal allocates, so these run on `example`.

use std::sync::Arc;

use allocation_counter::measure;
use ginproof_fakes::Rig;
use ginproof_fakes::gpu::{DESTINATION, Gpu, flush, get, put, put_inline, va_signal_inc};
use ginproof_plugins::Example;
use ginproof_proxy::{Comm, Proxy};
use ginproof_seams::gin::Config;
use rstest::rstest;

use crate::rig;

/// The first of two ranks.
fn connect(rig: &Rig) -> Comm<Example> {
    let proxy = Proxy::start(Arc::new(Example::default()), rig.host());
    let listener = proxy.listen(0).unwrap();
    listener.connect(&[listener.address(); 2], 0, None).unwrap()
}

#[rstest]
fn a_tick_allocates_nothing(rig: Rig, #[values(2, 3)] version: u8) {
    let comm = connect(&rig);
    let config = Config::default().contexts(2).counters(1).signals(1);
    let mut context = comm.create_context(&config).unwrap();
    let gpu = Gpu::attach(&rig, context.device_handle().contexts, config.layout, 1);
    let signal = va_signal_inc(DESTINATION, 0);
    for gfd in [
        put(8),
        put_inline(8, 1).signal_inc(0),
        signal,
        get(8),
        flush(),
    ] {
        gpu.post(1, gfd.counter(0).version(version));
    }

    // One submits, one reaps, and one finds nothing to do.
    let ticks = measure(|| (0..3).for_each(|_| context.progress().unwrap()));
    assert_eq!((ticks.count_total, gpu.counter(0)), (0, 5));
    let creation = measure(|| drop(comm.create_context(&config)));
    assert_ne!(creation.count_total, 0, "allocations are not counted");
}

/// The list of busy peers has room for each peer once, so it grows unless idle ones leave it.
#[rstest]
fn a_peer_that_is_busy_again_and_again_takes_no_more_memory(rig: Rig) {
    let (comm, config) = (connect(&rig), Config::default().counters(1));
    let mut context = comm.create_context(&config).unwrap();
    let gpu = Gpu::attach(&rig, context.device_handle().contexts, config.layout, 0);
    let allocations = [(); 8].map(|()| {
        gpu.post(1, put(8).counter(0));
        measure(|| (0..3).for_each(|_| context.progress().unwrap())).count_total
    });
    assert_eq!((allocations, gpu.counter(0)), ([0; 8], 8));
}
