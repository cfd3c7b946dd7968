//! Ranks of the plugin on the fake verbs. Only their collective calls take threads.

use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use ginproof_fakes::Rig;
use ginproof_fakes::memory::Buffer;
use ginproof_fakes::verbs::{Card, FakeIbv, Machine};
use ginproof_plugins::Verbs;
use ginproof_seams::Status;
pub use ginproof_seams::Status::{Internal, InvalidArgument, InvalidUsage, Remote, System};
use ginproof_seams::rma::*;

/// The limit of a wait for a socket or a device.
pub const TIMEOUT: Duration = Duration::from_secs(60);

pub fn configure(rig: &Rig, change: impl FnOnce(&mut Machine)) {
    rig.fake::<FakeIbv>().configure(change);
}
pub fn first_card(rig: &Rig, change: impl FnOnce(&mut Card)) {
    configure(rig, |machine| change(&mut machine.cards[0]));
}

pub fn cards(rig: &Rig, cards: impl Into<Vec<Card>>) {
    configure(rig, |machine| machine.cards = cards.into());
}

pub fn start(rig: &Rig) -> Result<Verbs<FakeIbv>, Status> {
    Verbs::start(rig.fake(), &*rig.host().params)
}

/// The warnings since the last time, sorted, since ranks log at once.
pub fn warnings(rig: &Rig) -> Vec<String> {
    let logs = rig.take_logs();
    let bare = |line: &str| line.strip_prefix("RMA/Verbs: ").unwrap_or(line).to_owned();
    let mut warnings: Vec<_> = logs.warnings().into_iter().map(bare).collect();
    warnings.sort();
    warnings
}

#[track_caller]
pub fn assert_warnings<const N: usize>(rig: &Rig, expected: [&str; N]) {
    assert_eq!(warnings(rig), expected);
}
/// Runs `body` for all ranks at once. If they deadlock, it raises `abort` and fails.
pub fn together<T: Send>(
    rig: &Rig,
    ranks: usize,
    abort: &Abort,
    body: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let (started, tasks) = mpsc::channel();
        let start = |rank| {
            let (body, started) = (&body, started.clone());
            scope.spawn(move || {
                let task = fs::canonicalize("/proc/thread-self").unwrap();
                started.send(task).unwrap();
                rig.capturing(|| body(rank))
            })
        };
        let threads: Vec<_> = (0..ranks).map(start).collect();
        drop(started);
        let deadlocked = deadlocks(&tasks, ranks, abort);
        let results = threads.into_iter().map(|thread| thread.join());
        let results = results.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic)));
        let results = results.collect();
        assert!(!deadlocked, "the ranks waited for each other");
        results
    })
}

/// Watches threads until they have hung up on `tasks`. Only time in which all of them
/// sleep counts, so a deadlock shows in a second, and a busy machine is not taken for one.
fn deadlocks(tasks: &Receiver<PathBuf>, count: usize, abort: &Abort) -> bool {
    const POLLS: u32 = 200;
    let awake = |task: &PathBuf| {
        fs::read_to_string(task.join("stat")).is_ok_and(|stat| !stat.contains(") S "))
    };
    let (threads, mut idle): (Vec<_>, _) = (tasks.iter().take(count).collect(), 0);
    while tasks.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
        idle += u32::from(!threads.iter().any(awake));
        if idle == POLLS {
            abort.raise();
        } else if idle == 2 * POLLS {
            eprintln!("the ranks waited for each other, and the abort flag did not end that");
            std::process::exit(101);
        }
    }
    idle >= POLLS
}

/// A `connect` that no other rank answers.
pub fn connect_alone(
    rig: &Rig,
    verbs: &Verbs<FakeIbv>,
    listener: Listener,
    addresses: &[Address],
    rank: u32,
) -> Result<Coll, Status> {
    let abort = Abort::default();
    together(rig, 1, &abort, |_| {
        verbs.connect(listener, addresses, rank, Some(abort.clone()))
    })[0]
}

pub fn config(contexts: u32) -> ContextConfig {
    ContextConfig::new(contexts, UNSET_TRAFFIC_CLASS, Peers::Stride(1))
}

/// Connected ranks, which take the devices in turn.
pub struct Cluster<'rig> {
    pub verbs: Verbs<FakeIbv>,
    pub colls: Vec<Coll>,
    pub abort: Abort,
    rig: &'rig Rig,
}

impl<'rig> Cluster<'rig> {
    pub fn of(rig: &'rig Rig, ranks: usize) -> Self {
        Self::try_of(rig, ranks).unwrap()
    }

    /// The error has each rank's.
    pub fn try_of(rig: &'rig Rig, ranks: usize) -> Result<Self, Vec<Result<Coll, Status>>> {
        let mut cluster = Self {
            verbs: start(rig).unwrap(),
            colls: vec![Coll(0); ranks],
            abort: Abort::default(),
            rig,
        };
        let colls = cluster.connect();
        cluster.colls = (colls.iter().copied().collect::<Result<_, _>>()).map_err(|_| colls)?;
        rig.take_logs();
        Ok(cluster)
    }

    pub fn connect(&self) -> Vec<Result<Coll, Status>> {
        let devices = self.verbs.devices().unwrap();
        let listen = |rank| self.verbs.listen(rank % devices).unwrap();
        let (listeners, addresses): (Vec<_>, Vec<_>) =
            (0..self.colls.len() as u32).map(listen).unzip();
        self.each(|verbs, rank, _| {
            let abort = Some(self.abort.clone());
            let coll = verbs.connect(listeners[rank], &addresses, rank as u32, abort);
            verbs.close_listener(listeners[rank]).unwrap();
            coll
        })
    }

    pub fn each<T: Send>(&self, body: impl Fn(&Verbs<FakeIbv>, usize, Coll) -> T + Sync) -> Vec<T> {
        let body = |rank| body(&self.verbs, rank, self.colls[rank]);
        together(self.rig, self.colls.len(), &self.abort, body)
    }

    pub fn create(&self, config: ContextConfig) -> Vec<Result<ContextSet, Status>> {
        self.each(|verbs, _, coll| verbs.create_context(coll, config.clone()))
    }

    pub fn register(&self, buffers: &[Buffer], flags: MrFlags) -> Vec<Result<Mr, Status>> {
        self.each(|verbs, rank, coll| verbs.register(coll, buffers[rank].region(), flags))
    }
}

pub const BYTES: usize = 64;

/// A cluster with two contexts and a window, as rank 0 uses it. Byte `n` of rank `r`
/// starts as `64 r + n`.
pub struct Bench<'rig> {
    pub cluster: Cluster<'rig>,
    pub sets: Vec<ContextSet>,
    pub windows: Vec<Mr>,
    pub buffers: Vec<Buffer>,
    pub ibv: Arc<FakeIbv>,
}

impl<'rig> Bench<'rig> {
    pub fn of(rig: &'rig Rig, ranks: usize) -> Self {
        Self::configured(rig, ranks, |_| config(2))
    }

    pub fn configured(
        rig: &'rig Rig,
        ranks: usize,
        config: impl Fn(usize) -> ContextConfig + Sync,
    ) -> Self {
        let buffer = |rank| {
            let buffer = rig.device_buffer(&format!("buf{rank}"), BYTES);
            buffer.write(&initial(rank));
            buffer
        };
        let buffers: Vec<_> = (0..ranks).map(buffer).collect();
        let cluster = Cluster::of(rig, ranks);
        let windows = cluster.register(&buffers, MrFlags::NONE);
        Self {
            sets: cluster
                .each(|verbs, rank, coll| verbs.create_context(coll, config(rank)).unwrap()),
            windows: windows.into_iter().map(Result::unwrap).collect(),
            cluster,
            buffers,
            ibv: rig.fake(),
        }
    }

    pub fn verbs(&self) -> &Verbs<FakeIbv> {
        &self.cluster.verbs
    }

    pub fn lane(&self, peer: u32) -> Lane {
        Lane {
            set: self.sets[0],
            context: 1,
            peer,
        }
    }

    pub fn at(&self, offset: u64) -> Place {
        let mr = self.windows[0];
        Place { mr, offset }
    }

    pub fn transfer(&self, from: u64, to: u64, size: u64) -> Transfer {
        Transfer::new(self.at(from), self.at(to), size)
    }

    pub fn hinted(&self, size: u64) -> Transfer {
        self.transfer(0, 0, size).hinted(true)
    }

    pub fn signal(&self, offset: u64, op: SignalOp, value: u64) -> Signal {
        Signal {
            place: self.at(offset),
            op,
            value,
            strong: true,
        }
    }

    /// Puts to rank 1.
    pub fn put(&self, transfer: Transfer) -> Request {
        self.put_to(1, transfer).unwrap()
    }

    pub fn put_to(&self, peer: u32, transfer: Transfer) -> Result<Request, Status> {
        self.verbs().put(self.lane(peer), transfer)
    }

    /// Puts to rank 1, and signals it.
    pub fn put_signal(&self, transfer: Transfer, signal: Signal) -> Result<Request, Status> {
        self.verbs().put_signal(self.lane(1), transfer, signal)
    }

    /// Gets from rank 1.
    pub fn get(&self, transfer: Transfer) -> Result<Request, Status> {
        self.verbs().get(self.lane(1), transfer)
    }
    pub fn flush(&self, peer: u32, mr: Mr) -> Result<Option<Request>, Status> {
        self.verbs().flush(self.lane(peer), mr)
    }
    pub fn progress(&self) -> Result<(), Status> {
        self.verbs().progress(self.sets[0])
    }
    pub fn close(&self, rank: usize) -> Result<(), Status> {
        self.verbs().close_coll(self.cluster.colls[rank])
    }
    pub fn test(&self, request: Request) -> Result<bool, Status> {
        self.verbs().test(self.cluster.colls[0], request)
    }

    #[track_caller]
    pub fn finish(&self, request: Result<Request, Status>) {
        assert_eq!(self.test(request.unwrap()), Ok(true));
    }

    /// The fabric carries this many more work requests, and then waits.
    pub fn allow(&self, requests: usize) {
        self.ibv
            .configure(|machine| machine.request_budget = Some(requests));
    }

    /// What was posted since the last time.
    pub fn chains(&self) -> Vec<String> {
        Vec::from_iter(self.ibv.take_chains().iter().map(ToString::to_string))
    }

    pub fn chain_lengths(&self) -> Vec<usize> {
        Vec::from_iter(self.ibv.take_chains().iter().map(|chain| chain.len()))
    }
}

pub fn initial(rank: usize) -> Vec<u8> {
    (0..BYTES).map(|byte| (rank * BYTES + byte) as u8).collect()
}
