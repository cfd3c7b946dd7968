//! The burst, from the fake GPU through our proxy and the plugin to another rank.

use std::sync::Arc;
use std::time::Instant;

use ginproof_fakes::Rig;
use ginproof_fakes::gpu::{Gpu, put};
use ginproof_fakes::verbs::FakeIbv;
use ginproof_plugins::Verbs;
use ginproof_proxy::Proxy;
use ginproof_seams::gin::Config;
use ginproof_seams::rma::{Abort, MrFlags};
use ginproof_seams::verbs::Ibv;
use rstest::rstest;

use crate::cluster::{TIMEOUT, together};
use crate::rig;

const PUTS: usize = 256;
const BYTES: usize = 100;

/// The puts land in reverse order, so each must bring its own bytes to its own place.
fn burst<I: Ibv + 'static>(rig: &Rig, ibv: Arc<I>, poll_batch: usize) {
    rig.set_param("NCCL_GIN_PROXY_POLL_BATCH", poll_batch);
    rig.set_param("NCCL_SOCKET_IFNAME", "=lo");
    let mut random = fastrand::Rng::with_seed(7);
    let sent: Vec<u8> = (0..PUTS * BYTES).map(|_| random.u8(..)).collect();
    let buffers = ["source", "target"].map(|name| rig.host_buffer(name, sent.len()));
    buffers[0].write(&sent);

    let verbs = Verbs::start(ibv, &*rig.host().params).unwrap();
    let proxy = Proxy::start(Arc::new(verbs), rig.host());
    let listeners = [0, 0].map(|device| proxy.listen(device).unwrap());
    let addresses = listeners.each_ref().map(|listener| listener.address());
    let (abort, config) = (Abort::default(), Config::default().counters(1));
    let mut ranks = together(rig, 2, &abort, |rank| {
        let comm = listeners[rank].connect(&addresses, rank as u32, Some(abort.clone()));
        let comm = comm.unwrap();
        let window = comm.register(buffers[rank].region(), MrFlags::NONE);
        (comm.create_context(&config).unwrap(), window.unwrap())
    });

    let (context, window) = &mut ranks[0];
    let gpu = Gpu::attach(rig, context.device_handle().contexts, config.layout, 0);
    let at = |nth: usize| (nth * BYTES) as u64;
    for nth in 0..PUTS {
        let put = put(at(1)).from(window.handle(), at(nth));
        gpu.post(1, put.to(window.handle(), at(PUTS - 1 - nth)).counter(0));
    }
    let started = Instant::now();
    while gpu.counter(0) < PUTS as u64 {
        let done = gpu.counter(0);
        assert!(started.elapsed() < TIMEOUT, "{done} puts are done");
        context.progress().unwrap();
    }
    let expected = Vec::from_iter(sent.rchunks(BYTES)).concat();
    assert!(buffers[1].read() == expected, "the wrong bytes arrived");
}

#[rstest]
fn each_poll_batch_is_one_chain(rig: Rig, #[values(1, 4, 32)] poll_batch: usize) {
    let ibv = rig.fake::<FakeIbv>();
    burst(&rig, Arc::clone(&ibv), poll_batch);
    let lengths: Vec<_> = ibv.take_chains().iter().map(|chain| chain.len()).collect();
    assert_eq!(lengths, vec![poll_batch; PUTS / poll_batch]);
}

/// With 256, the plugin's own limit ends the chains.
#[cfg(feature = "hw")]
#[rstest]
#[ignore = "needs a verbs device: scripts/real/verbs.sh"]
fn a_real_device_moves_the_right_bytes(rig: Rig, #[values(1, 4, 32, 256)] poll_batch: usize) {
    // SAFETY: only the plugin holds its handles.
    let ibv = unsafe { ginproof_seams::verbs::RealIbv::load() }.unwrap();
    burst(&rig, Arc::new(ibv), poll_batch);
}
