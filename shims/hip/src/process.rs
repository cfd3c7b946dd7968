//! The rig of the whole process: set up from the environment, and judged at exit.

use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ginproof_fakes::c_shim::FallibleCall;
use ginproof_fakes::{Fault, Finding, Rig};
use parking_lot::Mutex;

use crate::log::{self, Record};
use crate::recorder::Recorder;
use crate::session::Session;
use crate::site::KnownSite;
use crate::target::FaultTarget;
use crate::{Settings, hooks, signals};

/// The exit status of a program that would have succeeded but for findings.
const STATUS_VARIABLE: &str = "GINPROOF_HIP_STATUS";

pub struct Process {
    pub session: Arc<Session>,
    pub settings: Settings,
    /// A fork inherits all of this, and must not judge its parent's resources.
    pid: u32,
    failing_status: u8,
    rig: Mutex<Option<Rig>>,
    target: Option<FaultTarget>,
    /// Whether this is the process that a target with a site means, once it has got there.
    is_meant: OnceLock<bool>,
    recorder: Option<Recorder>,
}

static PROCESS: OnceLock<Process> = OnceLock::new();

/// Saves each call a `getpid`.
static IS_A_FORK: AtomicBool = AtomicBool::new(false);

extern "C" fn note_fork() {
    IS_A_FORK.store(true, Relaxed);
}

/// A call on the process's rig that is about to reach the fake.
pub struct Attempt {
    pub site: &'static KnownSite,
    /// Its place among the calls from that site, from 1.
    pub nth: usize,
    /// Whether the fault starts here.
    pub is_chosen: bool,
}

impl Process {
    pub fn get() -> &'static Self {
        PROCESS.get_or_init(Self::start)
    }

    pub fn has_started() -> bool {
        PROCESS.get().is_some()
    }

    fn start() -> Self {
        let settings: Settings = variable(Settings::VARIABLE).unwrap_or_default();
        let target: Option<FaultTarget> = variable(FaultTarget::VARIABLE);
        let recorder = std::env::var_os(log::VARIABLE).map(|folder| {
            Recorder::create(Path::new(&folder), target.is_none())
                .unwrap_or_else(|error| refuse(log::VARIABLE, error))
        });
        signals::watch(recorder.as_ref().and_then(Recorder::path).as_deref());
        // SAFETY: the library is never unloaded, so the handler stays valid.
        unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
        let rig = Rig::new();
        let session = Session::of(&rig);
        settings.apply_to_process(&session);
        if recorder.is_some() && std::env::var_os(log::NO_JOURNAL).is_some() {
            session.shim.keep_no_journal();
        }
        let is_us = |process| recorder.as_ref().is_none_or(|it| it.process() == process);
        session
            .shim
            .set_fault(target.and_then(|target| match target.site {
                // No call has this number, so the fault waits for one that is chosen.
                Some(_) => Some(Fault {
                    call: usize::MAX,
                    ..target.fault
                }),
                None => is_us(target.process).then_some(target.fault),
            }));
        Self {
            session,
            settings,
            pid: std::process::id(),
            failing_status: variable(STATUS_VARIABLE).unwrap_or(1),
            rig: Mutex::new(Some(rig)),
            target,
            is_meant: OnceLock::new(),
            recorder,
        }
    }

    pub fn is_under_torture(&self) -> bool {
        self.recorder.is_some()
    }

    /// Tells `ginproof torture`, if it is there, that calls go past it for a while.
    pub fn note_own_rig(&self) {
        self.recorder.iter().for_each(|it| it.mark(&Record::OwnRig));
    }

    /// Tells `ginproof torture` that the program needs the journal of the process's rig.
    pub fn note_journal_read(&self, session: &Session) {
        if let Some(recorder) = self.recorder_of(session) {
            recorder.mark(&Record::ReadJournal);
        }
    }

    /// A fork goes on counting from its parent's calls, so a fault would strike twice.
    pub fn before_call(&self) {
        if let Some(recorder) = self.recorder.as_ref().filter(|_| IS_A_FORK.load(Relaxed)) {
            self.session.shim.set_fault(None);
            recorder.mark(&Record::Forked);
        }
    }

    /// What logs the calls to `session`, if anything does.
    pub fn recorder_of(&self, session: &Session) -> Option<&Recorder> {
        let is_ours = std::ptr::eq(session, &*self.session) && !IS_A_FORK.load(Relaxed);
        self.recorder.as_ref().filter(|_| is_ours)
    }

    /// Counts a call, unless it is on a rig of the program's own.
    pub fn attempt(&self, session: &Session, site: &'static KnownSite) -> Option<Attempt> {
        std::ptr::eq(session, &*self.session).then_some(())?;
        let nth = site.calls.fetch_add(1, Relaxed) + 1;
        let is_chosen = self.target.is_some_and(|target| {
            let has_its_turn = || match self.recorder_of(session) {
                Some(recorder) => recorder.arrive() == Some(target.process),
                None => !self.is_under_torture(),
            };
            (target.site, target.fault.call) == (Some(site.site.id), nth)
                && *self.is_meant.get_or_init(has_its_turn)
        });
        Some(Attempt {
            site,
            nth,
            is_chosen,
        })
    }

    /// Ends an attempt. A call that turns out not to be one that can fail is not counted.
    pub fn conclude(&self, attempt: &Attempt, call: Option<FallibleCall>) {
        match (call, self.recorder_of(&self.session)) {
            (None, _) => _ = attempt.site.calls.fetch_sub(1, Relaxed),
            (Some(call), Some(recorder)) => recorder.call(attempt, call),
            (Some(_), None) => {}
        }
    }

    /// Returns the findings that nobody has been told.
    fn finish(&self) -> Vec<Finding> {
        let Some(rig) = self.rig.lock().take() else {
            return Vec::new();
        };
        hooks::remove_all(&self.session);
        if !Arc::ptr_eq(&Session::current(), &self.session) {
            let complaint = "a rig was begun and never ended";
            self.session.report(Finding::misuse(complaint));
        }
        let findings = rig.finish().findings;
        let Some(recorder) = &self.recorder else {
            return findings;
        };
        recorder.finish(&self.session, findings);
        Vec::new()
    }
}

/// The value of a variable that is set and not blank. A bad one ends the program.
fn variable<T: FromStr<Err: Display>>(name: &str) -> Option<T> {
    let text = std::env::var_os(name)?;
    let text = text.to_string_lossy();
    let text = Some(text.trim()).filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|error| refuse(name, error)))
}

fn refuse(variable: &str, cause: impl Display) -> ! {
    say(format_args!("{variable}: {cause}"));
    exit_now(2)
}

pub fn say(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "ginproof: {line}");
}

fn exit_now(status: c_int) -> ! {
    // SAFETY: null asks for every stream, and `_exit` takes any status.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = judge_last;

/// Other libraries free memory in destructors that may run after ours. A handler that
/// is registered now runs after them all.
extern "C" fn judge_last() {
    // SAFETY: the library is never unloaded, so the handler stays valid.
    unsafe { on_exit(judge, std::ptr::null_mut()) };
}

extern "C" fn judge(status: c_int, _: *mut c_void) {
    let Some(process) = PROCESS.get().filter(|it| it.pid == std::process::id()) else {
        return;
    };
    let findings = process.finish();
    findings.iter().for_each(say);
    if !findings.is_empty() && status == 0 {
        exit_now(process.failing_status.into());
    }
}
