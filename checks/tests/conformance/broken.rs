//! `shm`, with one flaw at a time.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use ginproof_plugins::Shm;
use ginproof_seams::os::Fd;
use ginproof_seams::rma::*;
use ginproof_seams::{PointerType, Region, Status};
use parking_lot::Mutex;

use self::Flaw::*;

#[derive(Clone, Copy, PartialEq, Eq)]
#[rustfmt::skip]
pub enum Flaw {
    // These are no flaws.
    Chaos, Claims, GetsWaitForAFlush, KeepsWindows, NoProgressSlot, RefusesDmaBuf, TakesOnly1Gib,
    // In set-up and teardown.
    NoDevice, NullGet, FinalizeEndsAll, InitsRunOut, OddMaxRecvs, WrongDeviceType, FreedName,
    LongHandle, NullColl, ListenerOwnsColl, CacheWithoutCounts, ImpatientConnect, NoHostMemory,
    ClosesDmaBuf, OnlyFullMesh, IgnoresAbort, RefusesNeverReset, FalseClaim, FollowsCtx,
    SetUpExcludesProgress, CloseNeedsNoContexts, CloseWaits, HasAnyDevice,
    // In data and signals.
    FirstWindowWins, BlockingPut, Overruns, SignalFirst, StrongDropped, IncAddsValue,
    LosesAnUpdate, ShortSignalIds, TakesAnyOp, CachesSignals, FollowsNullHandles,
    EmptyPutDropsSignal, NoLoopback, EmptyFlush, FlushNeedsHandle, HintDropsStrength,
    HoldsIncrements, OneThreadOnly, GetHangsOnRank1, PutCrashesOnRank1, OnePutNeverLands,
    DropsTinyOnes, LosesLoopback, FailsWhatItAccepted, RefusesAGetAndLosesAPut,
    // In requests.
    DoneTooEarly, TestsInOrder, EmptyPutNeverDone, SaysBusy, NullRequest, TestSaysInProgress,
    ShortRequestIds, FullPoolDropsPuts, ContextsShareAPool, HoldsHinted, SwallowsErrors, CriesWolf,
    AwaitsTheRunsEnd, FailureIsDone, OnlyTheTargetReports, CriesWolfAndOverruns, RefusesAndDrops,
    EmptyPutHasNoRequest, RefusesOneSize, KeepsRequests,
}

impl Flaw {
    /// The fewest that can show it.
    pub fn ranks(self) -> u32 {
        if self == OnlyFullMesh { 4 } else { 2 }
    }
}

pub static FINALIZED: AtomicBool = AtomicBool::new(false);

pub fn crash() -> ! {
    let _ = writeln!(std::io::stderr(), "last words");
    // SAFETY: it signals only this worker.
    unsafe { libc::raise(libc::SIGSEGV) };
    hang()
}

fn hang() -> ! {
    loop {
        thread::park();
    }
}

pub struct Broken {
    flaw: Flaw,
    shm: Shm,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    rank: u32,
    coll: Option<Coll>,
    sets: usize,
    registered: HashMap<u64, Mr>,
    issued: usize,
    /// Oldest first, since `shm` numbers its requests upwards.
    in_flight: BTreeSet<u64>,
    /// Requests that `test` says this of, whatever is true.
    lies: HashMap<Request, bool>,
    held: Vec<(Lane, Signal)>,
    thread: Option<ThreadId>,
    /// Hinted requests that no unhinted one has followed.
    run: Vec<Request>,
    unflushed: Vec<(Lane, Transfer)>,
}

impl Broken {
    pub fn with(flaw: Flaw) -> Self {
        let shm = match flaw {
            Chaos | StrongDropped | HintDropsStrength => Shm::default().with_chaos(1),
            _ => Shm::default(),
        };
        Self {
            flaw,
            shm,
            state: Mutex::default(),
        }
    }

    fn refuse_if(&self, flaw: Flaw, applies: bool) -> Result<(), Status> {
        if self.flaw == flaw && applies {
            Err(Status::InvalidUsage)
        } else {
            Ok(())
        }
    }

    /// What puts, signals and gets have in common.
    fn issue(
        &self,
        lane: Lane,
        mut transfer: Transfer,
        call: impl FnOnce(Transfer, usize) -> Result<Request, Status>,
    ) -> Result<Request, Status> {
        let mut state = self.state.lock();
        state.issued += 1;
        let thread = *state.thread.get_or_insert(thread::current().id());
        self.refuse_if(OneThreadOnly, thread != thread::current().id())?;
        self.refuse_if(NoLoopback, lane.peer == state.rank)?;
        let mut lie = None;
        match (self.flaw, state.in_flight.len()) {
            (SaysBusy, 20..) => return Err(Status::InProgress),
            (RefusesOneSize, _) if transfer.size == 64 => return Err(Status::InvalidArgument),
            (KeepsRequests, _) => std::mem::forget(std::hint::black_box(Box::new(transfer))),
            (ContextsShareAPool, 128..) => return Err(Status::Internal),
            (FullPoolDropsPuts, 500..) => transfer.size = 0,
            (RefusesAndDrops, 20..) if state.rank == 0 => return Err(Status::Internal),
            (RefusesAndDrops, 10) if state.rank == 0 => transfer.size = 0,
            (LosesLoopback | RefusesAGetAndLosesAPut, _) if lane.peer == state.rank => {
                transfer.size = 0
            }
            (CriesWolfAndOverruns, _) if state.rank == 1 && transfer.size == 7 => transfer.size = 8,
            (ShortRequestIds, _) if state.issued == 1 << 16 => transfer.size = 0,
            (OnePutNeverLands, _) if state.issued == 100 => transfer.size = 0,
            (DropsTinyOnes, _) if transfer.size < 4 => transfer.size = 0,
            (Overruns, _) if transfer.size == 7 => transfer.size = 8,
            (FirstWindowWins, _) => transfer.destination.mr = Mr(2),
            (DoneTooEarly | EmptyFlush, _) => (transfer.more_follows, lie) = (true, Some(true)),
            (EmptyPutNeverDone, _) if transfer.size == 0 => lie = Some(false),
            (HoldsHinted, _) if transfer.more_follows => lie = Some(false),
            _ => {}
        }
        let request = call(transfer, state.issued)?;
        state.lies.extend(lie.map(|lie| (request, lie)));
        state.in_flight.insert(request.0.get());
        if transfer.more_follows {
            state.run.push(request);
        } else {
            state.run.clear();
        }
        Ok(request)
    }
}

/// Defines each method as `shm`'s.
macro_rules! unchanged {
    ($(fn $method:ident($($argument:ident: $type:ty),*) -> $reply:ty;)*) => {$(
        fn $method(&self, $($argument: $type),*) -> $reply {
            self.shm.$method($($argument),*)
        }
    )*};
}

impl Rma for Broken {
    unchanged! {
        fn optional_calls() -> OptionalCalls;
        fn listen(device: u32) -> Result<(Listener, Address), Status>;
        fn progress(set: ContextSet) -> Result<(), Status>;
    }

    fn deregister(&self, coll: Coll, mr: Mr) -> Result<(), Status> {
        match self.flaw {
            KeepsWindows => Ok(()),
            _ => self.shm.deregister(coll, mr),
        }
    }

    fn devices(&self) -> Result<u32, Status> {
        Ok((self.flaw != NoDevice).into())
    }

    fn properties(&self, device: u32) -> Result<NetProperties, Status> {
        let device = if self.flaw == HasAnyDevice { 0 } else { device };
        let mut properties = self.shm.properties(device)?;
        match self.flaw {
            OddMaxRecvs => properties.max_recvs = 3,
            WrongDeviceType => properties.device_type = 0,
            NoHostMemory => properties.pointer_support = PointerType::DEVICE,
            ClosesDmaBuf | RefusesDmaBuf => properties.pointer_support = PointerType(7),
            _ => {}
        }
        Ok(properties)
    }

    fn connect(
        &self,
        listener: Listener,
        addresses: &[Address],
        rank: u32,
        abort: AbortFlag,
    ) -> Result<Coll, Status> {
        let abort = match self.flaw {
            IgnoresAbort => None,
            ImpatientConnect => Some(Abort::raised()),
            _ => abort,
        };
        let coll = self.shm.connect(listener, addresses, rank, abort)?;
        let mut state = self.state.lock();
        (state.rank, state.coll) = (rank, Some(coll));
        Ok(if self.flaw == NullColl { Coll(0) } else { coll })
    }

    fn coll_properties(&self, _: Coll) -> Result<CollProperties, Status> {
        Ok(CollProperties::default()
            .flushes_all_puts_on_any_signal(matches!(self.flaw, Claims | FalseClaim)))
    }

    fn create_context(&self, coll: Coll, config: ContextConfig) -> Result<ContextSet, Status> {
        let mut state = self.state.lock();
        self.refuse_if(OnlyFullMesh, config.peers != Peers::List(vec![0, 1, 2, 3]))?;
        self.refuse_if(SetUpExcludesProgress, state.thread.is_some())?;
        state.sets += 1;
        self.shm.create_context(coll, config)
    }

    fn register(&self, coll: Coll, mut region: Region, flags: MrFlags) -> Result<Mr, Status> {
        self.refuse_if(NoHostMemory, true)?;
        self.refuse_if(TakesOnly1Gib, region.size() > 1 << 30)?;
        self.refuse_if(FinalizeEndsAll, FINALIZED.load(Relaxed))?;
        self.refuse_if(RefusesNeverReset, flags.signal_never_reset)?;
        let state = self.state.lock();
        match (self.flaw, state.registered.get(&region.address())) {
            (CacheWithoutCounts, Some(cached)) => return Ok(*cached),
            // Puts stay in a staging buffer, where gets find them and the owner doesn't.
            (FalseClaim, _) if state.rank == 0 && region.size() > 4096 => {
                let staging = vec![0u8; region.size()].leak().as_mut_ptr() as u64;
                // SAFETY: it is that long, and never freed.
                region = unsafe { Region::new(staging, region.size(), PointerType::HOST) };
            }
            _ => {}
        }
        drop(state);
        let mr = self.shm.register(coll, region, flags)?;
        if self.flaw == CacheWithoutCounts {
            self.state.lock().registered.insert(region.address(), mr);
        }
        Ok(mr)
    }

    fn register_dmabuf(
        &self,
        _: Coll,
        _: Region,
        fd: Fd,
        _: u64,
        _: MrFlags,
    ) -> Result<Mr, Status> {
        self.refuse_if(RefusesDmaBuf, true)?;
        // SAFETY: that it is not ours is the flaw. Only `ClosesDmaBuf` comes this far.
        unsafe { libc::close(fd.0) };
        Err(Status::System)
    }

    fn destroy_context(&self, set: ContextSet) -> Result<(), Status> {
        self.state.lock().sets -= 1;
        self.shm.destroy_context(set)
    }

    fn close_coll(&self, coll: Coll) -> Result<(), Status> {
        self.refuse_if(CloseNeedsNoContexts, self.state.lock().sets > 0)?;
        if self.flaw == CloseWaits {
            // SAFETY: it has no bytes. To register it waits for every rank.
            let nothing = unsafe { Region::new(0, 0, PointerType::HOST) };
            self.shm.register(coll, nothing, MrFlags::NONE)?;
        }
        self.shm.close_coll(coll)
    }

    fn close_listener(&self, listener: Listener) -> Result<(), Status> {
        if self.flaw == ListenerOwnsColl {
            self.shm.close_coll(self.state.lock().coll.unwrap())?;
        }
        self.shm.close_listener(listener)
    }

    fn put(&self, lane: Lane, transfer: Transfer) -> Result<Request, Status> {
        if self.flaw == PutCrashesOnRank1 && self.state.lock().rank == 1 {
            crash();
        }
        let request = self.issue(lane, transfer, |transfer, _| self.shm.put(lane, transfer))?;
        if self.flaw == BlockingPut {
            let coll = self.state.lock().coll.unwrap();
            while !self.shm.test(coll, request)? {
                thread::yield_now();
            }
            self.state.lock().lies.insert(request, true);
        }
        Ok(request)
    }

    fn put_signal(
        &self,
        lane: Lane,
        transfer: Transfer,
        mut signal: Signal,
    ) -> Result<Request, Status> {
        match self.flaw {
            StrongDropped => signal.strong = false,
            HintDropsStrength => signal.strong &= !transfer.more_follows,
            IncAddsValue => signal.op = SignalOp::Add,
            ShortSignalIds => signal.place.offset %= 8 << 16,
            FollowsNullHandles if transfer.source.mr == Mr::NULL => crash(),
            EmptyPutDropsSignal if transfer.size == 0 => return self.put(lane, transfer),
            HoldsIncrements => {
                self.state.lock().held.push((lane, signal));
                return self.put(lane, transfer);
            }
            SignalFirst => {
                self.shm.put_signal(lane, Transfer::default(), signal)?;
                return self.put(lane, transfer);
            }
            _ => {}
        }
        self.issue(lane, transfer, |transfer, nth| match self.flaw {
            LosesAnUpdate if nth == 100 => self.shm.put(lane, transfer),
            // The first signal after the reset brings back the three from before it.
            CachesSignals if nth == 4 => {
                let (op, value) = (SignalOp::Add, 4);
                self.shm.put_signal(
                    lane,
                    transfer,
                    Signal {
                        op,
                        value,
                        ..signal
                    },
                )
            }
            _ => self.shm.put_signal(lane, transfer, signal),
        })
    }

    fn get(&self, lane: Lane, transfer: Transfer) -> Result<Request, Status> {
        if self.flaw == GetHangsOnRank1 && self.state.lock().rank == 1 {
            hang();
        }
        self.refuse_if(RefusesAGetAndLosesAPut, true)?;
        if self.flaw == GetsWaitForAFlush {
            self.state.lock().unflushed.push((lane, transfer));
            return self.put(lane, Transfer::default());
        }
        self.issue(lane, transfer, |transfer, _| self.shm.get(lane, transfer))
    }

    fn flush(&self, lane: Lane, mr: Mr) -> Result<Option<Request>, Status> {
        let unflushed = self.state.lock().unflushed.pop();
        if let Some((lane, transfer)) = unflushed {
            return self.shm.get(lane, transfer).map(Some);
        }
        match self.flaw {
            EmptyFlush | FailureIsDone | OnlyTheTargetReports => Ok(None),
            FlushNeedsHandle if mr == Mr::NULL => Err(Status::InvalidArgument),
            _ => self.shm.flush(lane, mr),
        }
    }

    fn test(&self, coll: Coll, request: Request) -> Result<bool, Status> {
        let mut state = self.state.lock();
        for (lane, signal) in state.held.drain(..) {
            self.shm.put_signal(lane, Transfer::default(), signal)?;
        }
        let is_oldest = state.in_flight.first() == Some(&request.0.get());
        let done = match (self.flaw, state.lies.get(&request)) {
            (_, Some(lie)) => *lie,
            (TestsInOrder, _) if !is_oldest => false,
            (AwaitsTheRunsEnd, _) if state.run.contains(&request) => false,
            (FailsWhatItAccepted, _) => return Err(Status::Remote),
            (FailureIsDone | OnlyTheTargetReports, _) => {
                self.shm.test(coll, request).unwrap_or(true)
            }
            (SwallowsErrors, _) => self.shm.test(coll, request).unwrap_or(false),
            _ => self.shm.test(coll, request)?,
        };
        if done {
            state.in_flight.remove(&request.0.get());
        }
        match self.flaw {
            TestSaysInProgress if !done => Err(Status::InProgress),
            _ => Ok(done),
        }
    }

    fn last_error(&self, set: ContextSet) -> Result<bool, Status> {
        match self.flaw {
            SwallowsErrors | FailureIsDone => Ok(false),
            OnlyTheTargetReports => Ok(self.state.lock().rank == 1),
            CriesWolf | CriesWolfAndOverruns => Ok(true),
            _ => self.shm.last_error(set),
        }
    }
}
