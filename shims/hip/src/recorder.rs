//! Chooses what a process writes to its [log](crate::log). A sweep makes each call hundreds of
//! times, so nearly all of them must write nothing.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use ginproof_fakes::c_shim::FallibleCall;
use ginproof_fakes::{Finding, FindingKind};
use parking_lot::Mutex;

use crate::leftovers::Leftovers;
use crate::log::{self, Call, Found, Record, Summary, Writer};
use crate::process::Attempt;
use crate::session::Session;
use crate::site::{self, KnownSite};
use crate::stack;

/// So many calls of each site are logged as they are made.
const FIRST_CALLS: usize = 2;

pub struct Recorder {
    folder: PathBuf,
    writer: Mutex<Writer>,
    /// In a run with no fault, from which torture learns the sites.
    lists_calls: bool,
    began: SystemTime,
    threads: AtomicUsize,
    /// The site of the first call that was failed.
    failed: OnceLock<&'static KnownSite>,
    went_on: AtomicBool,
    called_again: AtomicBool,
    /// How many of the rig's findings have been looked at. It changes under the lock of `causes`.
    seen: AtomicUsize,
    causes: Mutex<HashSet<Cause>>,
}

/// Findings with the same kind and sites are logged once. One with no site has its subject.
#[derive(PartialEq, Eq, Hash)]
struct Cause(FindingKind, [Option<u32>; 2], Option<String>);

/// The index of the site of each call, by the call's number.
static SITES: Mutex<Vec<u32>> = Mutex::new(Vec::new());

const NO_SITE: u32 = u32::MAX;

thread_local!(static AWAITED: Cell<u32> = const { Cell::new(NO_SITE) });

impl Recorder {
    pub fn create(folder: &Path, lists_calls: bool) -> io::Result<Self> {
        Ok(Self {
            folder: folder.to_owned(),
            began: SystemTime::now(),
            writer: Mutex::new(Writer::create(folder)?),
            lists_calls,
            threads: AtomicUsize::new(0),
            failed: OnceLock::new(),
            went_on: AtomicBool::new(false),
            called_again: AtomicBool::new(false),
            seen: AtomicUsize::new(0),
            causes: Mutex::default(),
        })
    }

    pub fn path(&self) -> Option<PathBuf> {
        self.writer.lock().path().map(Path::to_owned)
    }

    /// From 1, in the order that processes first used HIP.
    pub fn process(&self) -> usize {
        self.writer.lock().process
    }

    /// How many processes have got to the target, with this one.
    pub fn arrive(&self) -> Option<usize> {
        Some(log::take_a_number(&self.folder, "arrival-").ok()?.0)
    }

    pub fn mark(&self, mark: &Record) {
        self.writer.lock().write_once(mark);
    }

    pub fn write(&self, record: &Record) {
        self.writer.lock().write(record);
    }

    /// Returns the function that must be told the number of this thread's next call, from `site`.
    pub fn await_number(&self, site: &KnownSite) -> fn(usize) {
        let is_a_new_thread = AWAITED.replace(site.index) == NO_SITE;
        if is_a_new_thread && self.threads.fetch_add(1, Relaxed) > 0 {
            self.mark(&Record::Threaded);
        }
        |number| {
            let mut sites = SITES.lock();
            let length = sites.len().max(number + 1);
            sites.resize(length, NO_SITE);
            sites[number] = AWAITED.get();
        }
    }

    pub fn call(&self, &Attempt { site, nth, .. }: &Attempt, call: FallibleCall) {
        let number = call.number;
        if self.lists_calls {
            site.last_call.store(number, Relaxed);
            if nth <= FIRST_CALLS {
                self.write(&Record::Call(call_of(site, nth, number)));
            }
        } else if call.injected && self.failed.set(site).is_ok() {
            self.write(&Record::Failed(call_of(site, nth, number)));
        } else if let Some(failed) = self.failed.get() {
            let is_first = |flag: &AtomicBool| !flag.load(Relaxed) && !flag.swap(true, Relaxed);
            if is_first(&self.went_on) {
                self.write(&Record::WentOn);
            }
            if failed.site.function == site.site.function && is_first(&self.called_again) {
                self.write(&Record::CalledAgain);
            }
        }
    }

    /// Logs the new findings at once, since the program may be about to crash.
    pub fn tell_findings(&self, session: &Session) {
        let unseen = || session.shim.reported_after(self.seen.load(Relaxed));
        if unseen().is_empty() {
            return;
        }
        let mut causes = self.causes.lock();
        for finding in unseen() {
            self.seen.fetch_add(1, Relaxed);
            if causes.insert(cause_of(&finding)) {
                self.write(&Record::Finding(found(finding)));
            }
        }
    }

    /// Ends the log. `findings` are all of the rig's, the leaks last.
    pub fn finish(&self, session: &Session, findings: Vec<Finding>) {
        let causes = self.causes.lock();
        let (mut untold, mut places) = (Vec::new(), HashMap::new());
        for finding in findings {
            let cause = cause_of(&finding);
            if causes.contains(&cause) {
                continue;
            }
            let place = *places.entry(cause).or_insert(untold.len());
            match untold.get_mut(place) {
                Some(Found { count, .. }) => {
                    *count += usize::from(finding.kind == FindingKind::Leak)
                }
                None => untold.push(found(finding)),
            }
        }
        (untold.into_iter()).for_each(|it| self.write(&Record::Finding(it)));
        self.write(&Record::Left(Leftovers::of_this_process(&self.folder)));
        self.write_summary(session);
    }

    fn write_summary(&self, session: &Session) {
        let (mut calls, mut digest) = (BTreeMap::new(), 0_u64);
        for known in site::all() {
            let count = known.calls.load(Relaxed);
            *calls.entry(known.site.function.clone()).or_default() += count;
            digest = digest.wrapping_add(known.site.id.wrapping_mul(count as u64));
            if self.lists_calls && count > FIRST_CALLS {
                let number = known.last_call.load(Relaxed);
                self.write(&Record::Call(call_of(known, count, number)));
            }
        }
        // SAFETY: neither has a precondition.
        let ended_by_a_worker = unsafe { libc::gettid() != libc::getpid() };
        self.write(&Record::Judged(Summary {
            calls,
            digest,
            empty_launches: session.hip.empty_launches(),
            // Once `main` has returned, only `_start` is left of the program. A worker has none.
            called_exit: stack::callers().len() > usize::from(!ended_by_a_worker),
            ended_by_a_worker,
            lifetime: (self.began, SystemTime::now()),
        }));
    }
}

fn call_of(known: &KnownSite, nth: usize, number: usize) -> Call {
    let site = known.site.clone();
    Call { number, site, nth }
}

fn cause_of(finding: &Finding) -> Cause {
    let index = |number: Option<usize>| SITES.lock().get(number?).copied();
    let sites =
        [finding.call, finding.earlier_call].map(|it| index(it).filter(|&it| it != NO_SITE));
    let subject = sites[0].is_none().then(|| finding.subject.clone());
    Cause(finding.kind, sites, subject)
}

fn found(finding: Finding) -> Found {
    let sites = (cause_of(&finding).1).map(|index| Some(&site::by_index(index?)?.site));
    let [stack, earlier_stack] = sites.map(|it| it.map_or(Vec::new(), |it| it.stack.clone()));
    Found {
        finding,
        function: sites[0].map_or(String::new(), |it| it.function.clone()),
        stack,
        earlier_stack,
        count: 1,
    }
}
