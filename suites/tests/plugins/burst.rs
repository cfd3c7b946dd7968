//! 32 producers put 256 times to one peer, through our proxy and a real plugin.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use ginproof_fakes::gpu::Gpu;
use ginproof_plugins::Shm;
use ginproof_proxy::Proxy;
use ginproof_seams::abi::load::Library;
use ginproof_seams::gin::Gin;
use ginproof_seams::rma::Rma;
use ginproof_suites::proxy::Subject;
use ginproof_suites::proxy::prelude::*;
use rstest::rstest;

use crate::{built, rig};

const PRODUCERS: u64 = 32;
const PUTS: u64 = 256;

/// Only so that a broken plugin fails the test and doesn't hang it.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Our proxy over the `example` library, which is finalized when the proxy goes.
struct OverExample;

impl Subject for OverExample {
    fn has(&self, _: Feature) -> bool {
        true
    }

    fn start(&self, rig: &Rig) -> Box<dyn Gin> {
        // The counters are the library's, so each test loads a copy.
        let copy = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        std::fs::copy(built("example"), &copy).unwrap();
        // SAFETY: the library is our own.
        let library = unsafe { Library::open(copy.path()) }.unwrap();
        let plugin = library.table().unwrap().init(1).unwrap();
        Box::new(Proxy::start(Arc::new(plugin), rig.host()))
    }
}

/// The operations and the hinted ones that `example` logs after `burst`.
fn counted(rig: &Rig, batch: u32, burst: impl FnOnce(&mut Session)) -> (u64, u64) {
    rig.set_param("NCCL_GIN_PROXY_POLL_BATCH", batch);
    rig.set_subject(Arc::new(OverExample));
    burst(&mut rig.context(Config::default()));
    let logs = rig.take_logs();
    let line = &logs.lines().last().unwrap().text;
    let counts = line
        .strip_prefix("RMA/Example: ")
        .and_then(|line| line.strip_suffix(" aggregated"));
    let (operations, hinted) = counts.unwrap().split_once(" data ops, ").unwrap();
    (operations.parse().unwrap(), hinted.parse().unwrap())
}

/// Has a thread for each producer post its share of the puts, and ticks until all are done.
fn from_threads(
    gpu: &Gpu,
    peer: u32,
    nth_put: impl Fn(u64) -> Gfd + Sync,
    mut tick: impl FnMut() -> bool,
) {
    let stop = &AtomicBool::new(false);
    thread::scope(|scope| {
        for producer in 0..PRODUCERS {
            let puts = (producer..PUTS).step_by(PRODUCERS as usize).map(&nth_put);
            scope.spawn(move || {
                for gfd in puts {
                    while !gpu.try_post(peer, gfd) && !stop.load(Relaxed) {
                        thread::yield_now();
                    }
                }
            });
        }
        let (mut consumed, mut advanced_at) = (0, Instant::now());
        while u64::from(consumed) < PUTS && advanced_at.elapsed() < TIMEOUT && tick() {
            match gpu.consumed(peer) {
                now if now == consumed => thread::yield_now(),
                now => (consumed, advanced_at) = (now, Instant::now()),
            }
        }
        stop.store(true, Relaxed);
    });
    assert_eq!(u64::from(gpu.consumed(peer)), PUTS);
}

#[rstest]
#[case(1, 0)]
#[case(4, 192)]
#[case(32, 248)]
fn stepped_all_but_the_last_of_each_batch_is_hinted(
    rig: Rig,
    #[case] batch: u32,
    #[case] hinted: u64,
) {
    let counts = counted(&rig, batch, |ctx| {
        for _ in 0..PUTS / PRODUCERS {
            (0..PRODUCERS).for_each(|_| ctx.gpu().post(PEER, put(8)));
            (0..=PRODUCERS).for_each(|_| ctx.progress().unwrap());
        }
    });
    assert_eq!(counts, (PUTS, hinted));
}

#[rstest]
#[case(1, 0)]
#[case(4, 192)]
#[case(32, 248)]
fn with_real_threads_no_more_are_hinted(rig: Rig, #[case] batch: u32, #[case] most: u64) {
    rig.use_nccl_depth();
    let (operations, hinted) = counted(&rig, batch, |ctx| {
        let gpu = ctx.gpu().clone();
        from_threads(&gpu, PEER, |_| put(8), || ctx.progress().is_ok());
    });
    assert_eq!(operations, PUTS);
    assert!(hinted <= most, "{hinted} were hinted");
}

#[rstest]
fn over_shm_every_byte_reaches_the_other_rank(rig: Rig, #[values(0, 1)] chaos: u32) {
    const BYTES: u64 = 24;
    crate::shm::assert_set_up_ends();
    rig.set_param("GINPROOF_SHM_CHAOS", chaos);
    let host = rig.host();
    let shm: Arc<dyn Rma> = Arc::new(Shm::from_params(&*host.params).with_gpu(rig.hip()));
    let proxy = Proxy::start(shm, host);
    let buffers =
        ["source", "destination"].map(|name| rig.device_buffer(name, (PUTS * BYTES) as usize));
    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = (0..PUTS * BYTES).map(|_| random.u8(1..)).collect();
    buffers[0].write(&bytes);

    let listeners = [0, 1].map(|_| proxy.listen(0).unwrap());
    let addresses = listeners.each_ref().map(|listener| listener.address());
    let join = |rank: usize| {
        let comm = listeners[rank].connect(&addresses, rank as u32, None);
        let (comm, config) = (comm.unwrap(), Config::default().signals(1));
        let window = comm.register(buffers[rank].region(), MrFlags::NONE);
        (comm.create_context(&config).unwrap(), window.unwrap())
    };
    let [(mut sender, window), (mut target, _window)] = thread::scope(|scope| {
        [0, 1]
            .map(|rank| scope.spawn(move || join(rank)))
            .map(|rank| rank.join().unwrap())
    });
    let [gpu, far_gpu] =
        [&sender, &target].map(|ctx| Gpu::attach(&rig, ctx.device_handle().contexts, 3, 0));
    let mut tick = || sender.progress().and(target.progress()).is_ok();

    let mr = window.handle();
    let at = |nth| nth * BYTES;
    let nth_put = |nth| put(BYTES).from(mr, at(nth)).to(mr, at(PUTS - 1 - nth));
    from_threads(&gpu, 1, nth_put, &mut tick);
    gpu.post(1, put(0).from(mr, 0).to(mr, 0).signal_inc(0));
    assert!((0..1000).any(|_| tick() && far_gpu.signal(0) == 1));
    assert_eq!(
        buffers[1].read(),
        bytes.rchunks(BYTES as usize).collect::<Vec<_>>().concat()
    );
}
