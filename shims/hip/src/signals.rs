//! Names the block that the CPU faulted on, and tells `ginproof torture` of a fatal signal.
//!
//! The command's status can't: a script or a launcher hides how its children ended, and so
//! does a program's own handler. The crash would look like an exit with no exit handlers.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::{mem, ptr};

use crate::log::Borrowed;
use crate::process::{Process, say};
use crate::session::Session;
use crate::stack;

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

/// The signals for an address that the CPU can't reach.
const BAD_ADDRESS: [c_int; 2] = [libc::SIGBUS, libc::SIGSEGV];

/// All that the handler needs, since it may neither allocate nor lock.
struct Watch {
    log: Option<CString>,
    pid: u32,
    /// The actions that the handler has replaced.
    before: Vec<(c_int, libc::sigaction)>,
    /// The address of glibc's `__abort_msg`, or 0.
    abort_message: usize,
}

static WATCH: OnceLock<Watch> = OnceLock::new();

/// From now on, the first fatal signal of each kind is appended to `log`, and then takes
/// the course that it would have taken. With no log, only bad addresses are watched.
pub(crate) fn watch(log: Option<&Path>) {
    let log = log.and_then(|path| CString::new(path.as_os_str().as_bytes()).ok());
    let is_logged = log.is_some();
    let signals = FATAL.iter().map(|&(signal, _)| signal);
    let signals = signals.filter(|signal| is_logged || BAD_ADDRESS.contains(signal));
    let actions = signals.map(|signal| (signal, action_of(signal)));
    // The first walk allocates, which the handler may not.
    stack::walk(&mut |_| {});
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
    if is_logged {
        install_signal_stack();
    }
    for (signal, _) in &watch.before {
        // SAFETY: zeroes are a valid action, and `on_signal` has the type that SA_SIGINFO asks for.
        // For SIGKILL the call fails, and does no harm.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = on_signal as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_SIGINFO;
            if BAD_ADDRESS.contains(signal) {
                // If a damaged stack makes the unwinder fault, the earlier handler still runs.
                action.sa_flags |= libc::SA_ONSTACK | libc::SA_NODEFER;
            }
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

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let Some(watch) = WATCH.get() else { return };
    // SAFETY: the call is async-signal-safe, and `info` is the kernel's or null. A fault has an
    // address.
    let fault = unsafe {
        for (_, before) in watch.before.iter().filter(|it| it.0 == signal) {
            libc::sigaction(signal, before, ptr::null_mut());
        }
        let fault = info.as_ref().filter(|info| info.si_code > 0);
        fault.map(|info| info.si_addr().addr() as u64)
    };
    let address = fault.filter(|_| BAD_ADDRESS.contains(&signal));
    let touched = address.and_then(touch_of).inspect(|text| say(text));
    // A fork may well be meant to die, as in a death test.
    if let Some(log) = (watch.log.as_ref()).filter(|_| std::process::id() == watch.pid) {
        let message = match signal {
            libc::SIGABRT => watch.abort_message(),
            _ => touched.as_deref().unwrap_or_default().as_bytes(),
        };
        append(log, &Borrowed::signal(signal, message));
        // A smashed stack would turn the abort into a fault of the unwinder.
        if !message.starts_with(b"*** stack") {
            stack::walk(&mut |step| {
                if let Some((file, address)) = step.place {
                    append(log, &Borrowed::SignalFrame { file, address });
                }
            });
        }
    }
    // A faulting instruction runs again, and so the next handler learns the true address.
    if fault.is_none() || matches!(signal, libc::SIGTRAP | libc::SIGSYS) {
        // SAFETY: the call is async-signal-safe.
        unsafe { libc::raise(signal) };
    }
}

/// This allocates only for an address of the rig's, on which the allocator hardly faults.
fn touch_of(address: u64) -> Option<String> {
    let session = Process::has_started().then(Session::current)?;
    let block = session.shim.0.ledger().try_describe(address)?;
    Some(format!("the CPU touched {block}, which it can't reach"))
}

fn append(log: &CStr, record: &Borrowed<'_>) {
    // SAFETY: the calls are async-signal-safe. If the first fails, so do the others.
    record.with_line(|line| unsafe {
        let file = libc::open(log.as_ptr(), libc::O_WRONLY | libc::O_APPEND);
        libc::write(file, line.as_ptr().cast(), line.len());
        libc::close(file);
    });
}

impl Watch {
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
