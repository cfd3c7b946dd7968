//! The `shm` plugin. One thread plays all the ranks, and decides which of them gets time.

mod chaos;
mod data;
mod failures;
mod lone_rank;
mod setup;

use std::thread;

use ginproof_fakes::Rig;
use ginproof_fakes::memory::Buffer;
use ginproof_plugins::Shm;
use ginproof_seams::rma::*;
use ginproof_seams::{PointerType, Region, Status};

pub use lone_rank::assert_set_up_ends;

/// The most bytes in one step, and the steps in a ring.
const PIECE: usize = 8192;
const SLOTS: usize = 64;

/// Enough turns for any transfer here, under any chaos.
const TURNS: usize = 2000;

fn config(contexts: u32, peers: Peers) -> ContextConfig {
    ContextConfig::new(contexts, UNSET_TRAFFIC_CLASS, peers)
}

/// Makes a collective call: on this thread for rank 0, whose logs the rig then has.
fn together<T: Send, const N: usize>(call: impl Fn(usize) -> T + Sync) -> [T; N] {
    thread::scope(|scope| {
        let call = &call;
        let others: Vec<_> = (1..N).map(|rank| scope.spawn(move || call(rank))).collect();
        let mut results = [call(0)]
            .into_iter()
            .chain(others.into_iter().map(|it| it.join().unwrap()));
        [(); N].map(|()| results.next().unwrap())
    })
}

/// One rank, with a plugin of its own and two contexts.
struct Rank {
    shm: Shm,
    coll: Coll,
    set: ContextSet,
}

fn connect<const N: usize>(plugin: impl Fn() -> Shm) -> [Rank; N] {
    assert_set_up_ends();
    let plugins = [(); N].map(|()| plugin());
    let listeners = plugins.each_ref().map(|shm| shm.listen(0).unwrap());
    let addresses = listeners.map(|(_, address)| address);
    let colls: [_; N] = together(|rank| {
        let (shm, listener) = (&plugins[rank], listeners[rank].0);
        let coll = shm.connect(listener, &addresses, rank as u32, None);
        shm.close_listener(listener).and(coll).unwrap()
    });
    let mut colls = colls.into_iter();
    plugins.map(|shm| {
        let coll = colls.next().unwrap();
        let set = shm
            .create_context(coll, config(2, Peers::Stride(1)))
            .unwrap();
        Rank { shm, coll, set }
    })
}

impl Rank {
    fn to(&self, peer: u32) -> Lane {
        let (set, context) = (self.set, 0);
        Lane { set, context, peer }
    }

    fn register(&self, region: Region) -> Result<Mr, Status> {
        self.shm.register(self.coll, region, MrFlags::NONE)
    }

    fn put(&self, peer: u32, transfer: Transfer) -> Request {
        self.shm.put(self.to(peer), transfer).unwrap()
    }

    fn get(&self, peer: u32, transfer: Transfer) -> Request {
        self.shm.get(self.to(peer), transfer).unwrap()
    }

    fn put_signal(&self, peer: u32, transfer: Transfer, signal: Signal) -> Request {
        let request = self.shm.put_signal(self.to(peer), transfer, signal);
        request.unwrap()
    }

    fn flush(&self, peer: u32) -> Result<Option<Request>, Status> {
        self.shm.flush(self.to(peer), Mr::NULL)
    }
    fn deregister(&self, mr: Mr) {
        self.shm.deregister(self.coll, mr).unwrap();
    }

    fn test(&self, request: Request) -> Result<bool, Status> {
        self.shm.test(self.coll, request)
    }

    fn progress(&self) {
        self.shm.progress(self.set).unwrap();
    }

    fn has_failed(&self) -> bool {
        self.shm.last_error(self.set).unwrap()
    }
}

/// Two ranks and a window. Rank 0's part holds bytes other than 0, and rank 1's only zeroes.
struct Pair {
    ours: Rank,
    theirs: Rank,
    mr: Mr,
    near: Buffer,
    far: Buffer,
}

impl Pair {
    fn on_host(rig: &Rig, size: usize) -> Self {
        Self::on_host_with(rig, size, Shm::default)
    }
    fn on_host_with(rig: &Rig, size: usize, plugin: impl Fn() -> Shm) -> Self {
        Self::of(plugin, ["near", "far"].map(|it| rig.host_buffer(it, size)))
    }

    fn on_gpu(rig: &Rig, size: usize) -> Self {
        let buffers = ["near", "far"].map(|name| rig.device_buffer(name, size));
        Self::of(|| Shm::default().with_gpu(rig.hip()), buffers)
    }

    fn of(plugin: impl Fn() -> Shm, [near, far]: [Buffer; 2]) -> Self {
        let period: Vec<u8> = (1..=251).collect();
        near.write(&period.repeat(near.len().div_ceil(251))[..near.len()]);
        let (ends, regions) = (connect::<2>(plugin), [near.region(), far.region()]);
        let [mr, _] = together(|rank| ends[rank].register(regions[rank]).unwrap());
        let [ours, theirs] = ends;
        Self {
            ours,
            theirs,
            mr,
            near,
            far,
        }
    }

    fn at(&self, offset: usize) -> Place {
        Place {
            mr: self.mr,
            offset: offset as u64,
        }
    }

    fn transfer(&self, from: usize, to: usize, size: usize) -> Transfer {
        Transfer::new(self.at(from), self.at(to), size as u64)
    }

    /// A transfer between the same offsets that waits for the next call.
    fn hinted(&self, at: usize, size: usize) -> Transfer {
        self.transfer(at, at, size).hinted(true)
    }

    fn inc(&self, offset: usize, strong: bool) -> Signal {
        crate::increment(self.at(offset), strong)
    }

    fn put(&self, transfer: Transfer) -> Request {
        self.ours.put(1, transfer)
    }

    fn put_signal(&self, transfer: Transfer, signal: Signal) -> Request {
        self.ours.put_signal(1, transfer, signal)
    }

    /// Rank 1 gets from rank 0, so that the bytes go the same way as a put's.
    fn get(&self, transfer: Transfer) -> Request {
        self.theirs.get(0, transfer)
    }

    fn turn(&self) {
        self.ours.progress();
        self.theirs.progress();
    }

    #[track_caller]
    fn finish(&self, end: &Rank, request: Request) {
        let is_done = |_| {
            self.turn();
            end.test(request).unwrap()
        };
        assert!((0..TURNS).any(is_done), "the request is never done");
    }

    /// Whether rank 1 has rank 0's bytes there.
    fn has_arrived(&self, at: usize, size: usize) -> bool {
        self.far.part(at, size).unwrap().read() == self.near.part(at, size).unwrap().read()
    }

    fn word(&self, offset: usize) -> u64 {
        u64::from_le_bytes(self.far.part(offset, 8).unwrap().read().try_into().unwrap())
    }
}

/// The status of a call that must fail, and the warning that it logs.
#[track_caller]
fn refusal<T>(rig: &Rig, result: Result<T, Status>) -> String {
    let (status, logs) = (result.err().expect("the call fails"), rig.take_logs());
    let warning = logs
        .warnings()
        .pop()
        .and_then(|it| it.strip_prefix("RMA/Shm: "));
    format!("{status:?}: {}", warning.expect("the cause is logged"))
}
