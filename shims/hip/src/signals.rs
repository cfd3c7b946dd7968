//! Tells `ginproof torture` of a fatal signal in this process.
//!
//! The command's status can't: a script or a launcher hides how its children ended, and so
//! does a program's own handler. The crash would look like an exit with no exit handlers.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::{mem, ptr};

use crate::log;

/// The signals that a program gets for its own mistakes.
pub const FATAL: [(c_int, &str); 8] = [
    (libc::SIGABRT, "SIGABRT"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGKILL, "SIGKILL"),
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGSYS, "SIGSYS"),
    (libc::SIGTRAP, "SIGTRAP"),
];

/// All that the handler needs, since it may neither allocate nor lock.
struct Watch {
    log: CString,
    pid: u32,
    /// The actions that the handler has replaced.
    before: Vec<(c_int, libc::sigaction)>,
    /// The address of glibc's `__abort_msg`, or 0.
    abort_message: usize,
}

static WATCH: OnceLock<Watch> = OnceLock::new();

/// From now on, the first fatal signal of each kind is appended to `log`, and then takes
/// the course that it would have taken.
pub(crate) fn watch(log: &Path) {
    let Ok(log) = CString::new(log.as_os_str().as_bytes()) else {
        return;
    };
    let actions = FATAL.iter().map(|&(signal, _)| (signal, action_of(signal)));
    let watch = WATCH.get_or_init(|| Watch {
        log,
        pid: std::process::id(),
        before: actions
            .filter(|(_, action)| action.sa_sigaction != libc::SIG_IGN)
            .collect(),
        // SAFETY: the name is a C string.
        abort_message: unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__abort_msg".as_ptr()) }
            .expose_provenance(),
    });
    install_signal_stack();
    for (signal, _) in &watch.before {
        // SAFETY: zeroes are a valid action, and `log_signal` has the type that SA_SIGINFO asks for.
        // For SIGKILL the call fails, and does no harm.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = log_signal as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(*signal, &raw const action, ptr::null_mut());
        }
    }
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: zeroes are a valid action, and the call only fills it in.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action);
        action
    }
}

/// Lets the handler run when this thread has overflowed its own stack.
fn install_signal_stack() {
    const SIZE: usize = 1 << 16;
    // Not on the heap, where LeakSanitizer would find it.
    static mut STACK: [u8; SIZE] = [0; SIZE];
    // SAFETY: a process is watched once, so only this thread ever has the stack.
    unsafe {
        let mut stack: libc::stack_t = mem::zeroed();
        libc::sigaltstack(ptr::null(), &raw mut stack);
        if stack.ss_flags & libc::SS_DISABLE != 0 {
            (stack.ss_sp, stack.ss_size, stack.ss_flags) = ((&raw mut STACK).cast(), SIZE, 0);
            libc::sigaltstack(&raw const stack, ptr::null_mut());
        }
    }
}

extern "C" fn log_signal(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let Some(watch) = WATCH.get() else { return };
    // A fork may well be meant to die, as in a death test.
    if std::process::id() == watch.pid {
        watch.append(signal);
    }
    // SAFETY: the calls are async-signal-safe, and `info` is the kernel's or null.
    unsafe {
        for (_, before) in watch.before.iter().filter(|it| it.0 == signal) {
            libc::sigaction(signal, before, ptr::null_mut());
        }
        // A faulting instruction runs again, and so the next handler learns the true address.
        let is_a_fault = info.as_ref().is_some_and(|info| info.si_code > 0);
        if !is_a_fault || matches!(signal, libc::SIGTRAP | libc::SIGSYS) {
            libc::raise(signal);
        }
    }
}

impl Watch {
    fn append(&self, signal: c_int) {
        // SAFETY: the calls are async-signal-safe. If the first fails, so do the others.
        let write = |line: &[u8]| unsafe {
            let file = libc::open(self.log.as_ptr(), libc::O_WRONLY | libc::O_APPEND);
            libc::write(file, line.as_ptr().cast(), line.len());
            libc::close(file);
        };
        log::with_signal_line(signal, self.abort_message(), write);
    }

    /// What the C library said before it aborted, if it did. It keeps that for debuggers.
    fn abort_message(&self) -> &[u8] {
        let variable = ptr::with_exposed_provenance::<*const c_uint>(self.abort_message);
        // SAFETY: the variable is null, or points to a size that a C string follows.
        unsafe {
            let message = variable.as_ref().filter(|message| !message.is_null());
            message.map_or(&[], |size| {
                CStr::from_ptr(size.add(1).cast::<c_char>()).to_bytes()
            })
        }
    }
}
