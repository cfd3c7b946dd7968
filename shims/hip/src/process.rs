//! The rig of the whole process: set up from the environment, and judged at exit.

use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use ginproof_fakes::c_shim::FallibleCall;
use ginproof_fakes::{Finding, Rig};
use parking_lot::Mutex;

use crate::log::{self, Call, Record};
use crate::session::Session;
use crate::target::FaultTarget;
use crate::{Settings, hooks, signals, stack};

/// The exit status of a program that would have succeeded but for findings.
const STATUS_VARIABLE: &str = "GINPROOF_HIP_STATUS";

pub struct Process {
    pub session: Arc<Session>,
    pub settings: Settings,
    /// A fork inherits all of this, and must not judge its parent's resources.
    pid: u32,
    failing_status: u8,
    rig: Mutex<Option<Rig>>,
    /// With the number of findings that it has been told.
    log: Option<Mutex<(log::Writer, usize)>>,
}

static PROCESS: OnceLock<Process> = OnceLock::new();

impl Process {
    pub fn get() -> &'static Self {
        PROCESS.get_or_init(Self::start)
    }

    fn start() -> Self {
        let settings: Settings = variable(Settings::VARIABLE).unwrap_or_default();
        let log = std::env::var_os(log::VARIABLE).map(|folder| {
            log::Writer::create(Path::new(&folder))
                .unwrap_or_else(|error| refuse(log::VARIABLE, error))
        });
        if let Some(path) = log.as_ref().and_then(log::Writer::path) {
            signals::watch(path);
        }
        let rig = Rig::new();
        let session = Session::of(&rig);
        settings.apply_to_process(&session);
        let is_us =
            |target: &FaultTarget| log.as_ref().is_none_or(|log| log.process == target.process);
        let target = variable(FaultTarget::VARIABLE).filter(is_us);
        session.shim.set_fault(target.map(|target| target.fault));
        Self {
            session,
            settings,
            pid: std::process::id(),
            failing_status: variable(STATUS_VARIABLE).unwrap_or(1),
            rig: Mutex::new(Some(rig)),
            log: log.map(|log| Mutex::new((log, 0))),
        }
    }

    /// Tells `ginproof torture`, if it is there, that calls go past it for a while.
    pub fn note_own_rig(&self) {
        if let Some(log) = &self.log {
            log.lock().0.write_once(&Record::OwnRig);
        }
    }

    /// A fork goes on counting from its parent's calls, so a fault would strike twice.
    pub fn before_call(&self) {
        if let Some(log) = self.log.as_ref().filter(|_| self.is_a_fork()) {
            self.session.shim.set_fault(None);
            log.lock().0.write_once(&Record::Forked);
        }
    }

    /// Logs a call and its findings at once, since the program may be about to crash.
    pub fn after_call(&self, session: &Session, name: &str, fallible: Option<FallibleCall>) {
        let is_ours = std::ptr::eq(session, &*self.session);
        let Some(log) = self.log.as_ref().filter(|_| is_ours && !self.is_a_fork()) else {
            return;
        };
        let call = fallible.map(|FallibleCall { number, injected }| Call {
            number,
            name: name.to_owned(),
            injected,
            stack: stack::callers(),
        });
        let (log, told) = &mut *log.lock();
        call.into_iter()
            .for_each(|call| log.write(&Record::Call(call)));
        for finding in session.shim.reported_after(*told) {
            log.write(&Record::Finding(finding));
            *told += 1;
        }
    }

    fn is_a_fork(&self) -> bool {
        std::process::id() != self.pid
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
        let Some(log) = &self.log else {
            return findings;
        };
        let (log, told) = &mut *log.lock();
        let untold = findings.into_iter().skip(*told).map(Record::Finding);
        untold
            .chain([Record::Judged])
            .for_each(|record| log.write(&record));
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

fn say(line: impl Display) {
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
    let Some(process) = PROCESS.get().filter(|process| !process.is_a_fork()) else {
        return;
    };
    let findings = process.finish();
    findings.iter().for_each(say);
    if !findings.is_empty() && status == 0 {
        exit_now(process.failing_status.into());
    }
}
