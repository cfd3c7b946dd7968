//! The flag that ends a plugin's blocking waits (R10).

use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::Status;

/// How often the relay thread reads the host's flag.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The abort flag of a connection, if its host has one.
pub type AbortFlag = Option<Abort>;

/// Makes a plugin's blocking waits give up once it is raised. Clones share one flag.
///
/// A host written in C frees its flag once the connection is closed. From then on every
/// clone reads as raised, so a plugin may keep one for as long as it likes.
///
/// ```
/// use ginproof_seams::rma::Abort;
///
/// let (ours, theirs) = (Abort::default(), Abort::default());
/// let kept = ours.clone();
/// ours.raise();
/// assert!(kept.is_raised() && !theirs.is_raised());
/// ```
#[derive(Clone, Debug, Default)]
pub struct Abort(Arc<Flag>);

#[derive(Debug, Default)]
struct Flag {
    /// The flag, unless the host's is borrowed. It is the only one that C code is given.
    own: AtomicU32,
    hosts: RwLock<Option<HostFlag>>,
    /// Raises `own` when the host raises its flag.
    relay: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Debug)]
struct HostFlag(NonNull<AtomicU32>);

// SAFETY: it is a shared reference to an atomic in all but name.
unsafe impl Send for HostFlag {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostFlag {}

impl Abort {
    /// A flag that is raised already.
    pub fn raised() -> Self {
        let abort = Self::default();
        abort.raise();
        abort
    }

    /// Whether a wait should give up.
    pub fn is_raised(&self) -> bool {
        self.with(|flag| flag.load(Acquire) != 0)
    }

    /// Ends the waits.
    pub fn raise(&self) {
        self.with(|flag| flag.store(1, Release));
    }

    /// Lets waits go on again.
    pub fn lower(&self) {
        self.with(|flag| flag.store(0, Release));
    }

    /// A flag that C code may read for as long as a clone of `self` lives. That may be longer
    /// than the borrow, so a host's flag is not passed on. A thread relays it instead.
    pub(crate) fn for_c(&self) -> Result<*mut u32, Status> {
        let mut relay = self.0.relay.lock().unwrap_or_else(PoisonError::into_inner);
        let own = self.0.own.as_ptr();
        if relay.is_none() && self.with(AtomicU32::as_ptr) != own {
            let abort = self.clone();
            let wait = || thread::park_timeout(POLL_INTERVAL);
            let started = thread::Builder::new().spawn(move || abort.relay(wait));
            *relay = Some(started.map_err(|_| Status::System)?);
        }
        Ok(own)
    }

    /// Calls `wait` until the host's flag is raised, and then raises the one that C code reads.
    fn relay(&self, mut wait: impl FnMut()) {
        while !self.is_raised() {
            wait();
        }
        self.0.own.store(1, Release);
    }

    fn with<T>(&self, access: impl FnOnce(&AtomicU32) -> T) -> T {
        match &*self.0.hosts.read().unwrap_or_else(PoisonError::into_inner) {
            // SAFETY: the flag outlives the borrow, which can't end while we hold the lock.
            Some(HostFlag(flag)) => access(unsafe { flag.as_ref() }),
            None => access(&self.0.own),
        }
    }
}

/// Equal if they are one flag.
impl PartialEq for Abort {
    fn eq(&self, other: &Self) -> bool {
        self.with(AtomicU32::as_ptr) == other.with(AtomicU32::as_ptr)
    }
}

impl Eq for Abort {}

/// A C host's flag, which is read only until this is dropped.
pub(crate) struct BorrowedAbort(AbortFlag);

impl BorrowedAbort {
    /// # Safety
    ///
    /// `flag` must be null, or aligned and live until the result is dropped.
    pub unsafe fn new(flag: *mut u32) -> Self {
        Self(NonNull::new(flag.cast()).map(|flag| {
            let hosts = RwLock::new(Some(HostFlag(flag)));
            Abort(Arc::new(Flag {
                hosts,
                ..Flag::default()
            }))
        }))
    }

    pub fn flag(&self) -> AbortFlag {
        self.0.clone()
    }
}

impl Drop for BorrowedAbort {
    fn drop(&mut self) {
        let Some(Abort(flag)) = &self.0 else { return };
        let mut relay = flag.relay.lock().unwrap_or_else(PoisonError::into_inner);
        flag.own.store(1, Release);
        // Joined, since the host may unload this code next.
        let thread = relay.take();
        *flag.hosts.write().unwrap_or_else(PoisonError::into_inner) = None;
        if let Some(relay) = thread {
            // ginproof: skip without it the join only waits for one more interval
            relay.thread().unpark();
            let _ = relay.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    /// A borrow of `hosts`, a clone that is kept, and what C code is given for it.
    fn passed_on(hosts: &AtomicU32) -> (BorrowedAbort, Abort, *mut u32) {
        // SAFETY: each test drops the borrow first.
        let borrow = unsafe { BorrowedAbort::new(hosts.as_ptr()) };
        let kept = borrow.flag().unwrap();
        let given = kept.for_c().unwrap();
        (borrow, kept, given)
    }

    fn read(flag: *mut u32) -> u32 {
        // SAFETY: each test keeps its clone.
        unsafe { AtomicU32::from_ptr(flag) }.load(Acquire)
    }

    fn relay_thread(abort: &Abort) -> Option<thread::ThreadId> {
        let relay = abort.0.relay.lock().unwrap();
        relay.as_ref().map(|relay| relay.thread().id())
    }

    #[test]
    fn c_code_reads_a_flag_of_ours_with_no_thread_between() {
        let abort = Abort::default();
        let given = abort.for_c().unwrap();
        assert_eq!(relay_thread(&abort), None);
        abort.raise();
        assert_eq!(read(given), 1);
        abort.lower();
        assert_eq!(read(given), 0);
    }

    #[test]
    fn a_hosts_flag_has_one_relay_however_often_it_is_passed_on() {
        let hosts = AtomicU32::new(0);
        let (_borrow, kept, given) = passed_on(&hosts);
        let first = relay_thread(&kept).unwrap();
        assert_eq!(kept.for_c(), Ok(given));
        assert_eq!(relay_thread(&kept), Some(first));
    }

    #[test]
    fn the_relay_waits_until_the_host_raises_its_flag() {
        let (hosts, mut seen) = (AtomicU32::new(0), Vec::new());
        // SAFETY: the borrow is dropped first.
        let borrow = unsafe { BorrowedAbort::new(hosts.as_ptr()) };
        let abort = borrow.flag().unwrap();
        abort.relay(|| {
            seen.push(abort.0.own.load(Acquire));
            hosts.store(if seen.len() < 2 { 0 } else { 7 }, Release);
        });
        assert_eq!((seen, abort.0.own.load(Acquire)), (vec![0, 0], 1));
    }

    #[test]
    fn the_end_of_a_borrow_raises_the_clones_and_not_the_hosts_flag() {
        let hosts = AtomicU32::new(0);
        // SAFETY: the borrow ends with this statement.
        let kept = unsafe { BorrowedAbort::new(hosts.as_ptr()) }
            .flag()
            .unwrap();
        assert!(kept.is_raised());
        assert_eq!((read(kept.for_c().unwrap()), hosts.load(Acquire)), (1, 0));
    }

    #[test]
    fn the_relay_has_ended_when_the_borrow_has() {
        let hosts = AtomicU32::new(0);
        let (borrow, kept, _) = passed_on(&hosts);
        drop(borrow);
        assert_eq!(Arc::strong_count(&kept.0), 1);
    }

    #[test]
    fn c_code_sees_the_hosts_flag_raised() {
        let hosts = AtomicU32::new(0);
        let (_borrow, _kept, given) = passed_on(&hosts);
        assert_eq!(read(given), 0);
        hosts.store(1, Release);
        let started = Instant::now();
        while read(given) == 0 {
            assert!(started.elapsed() < Duration::from_secs(60));
            thread::yield_now();
        }
    }

    #[test]
    fn c_code_that_outlasts_the_borrow_reads_a_raised_flag_of_ours() {
        let hosts = AtomicU32::new(0);
        let (borrow, _kept, given) = passed_on(&hosts);
        drop(borrow);
        assert_eq!((read(given), hosts.into_inner()), (1, 0));
    }
}
