//! The process that stands between us and a program.
//!
//! Signalling a process group is not enough: cargo-mutants, nextest and daemons make groups of
//! their own, and after `kill -9` nobody is left to send the signal. The supervisor adopts every
//! orphan below it, and kills them all when the program ends or SIGTERM arrives, which the kernel
//! sends when its parent dies.
//!
//! It is a fork of a threaded process that never calls `exec`, so nothing here may allocate,
//! lock or panic.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{mem, ptr};

use libc::{c_int, pid_t};

use super::exit::Exit;

/// Makes the child of `command` a supervisor, with the program as its own child.
pub(super) fn interpose(command: &mut Command) {
    let parent = std::process::id().cast_signed();
    let prepare = move || {
        lead_own_group();
        let mask = split(parent)?;
        lead_own_group();
        become_program(&mask);
        Ok(())
    };
    // SAFETY: `prepare` makes only async-signal-safe calls.
    unsafe { command.pre_exec(prepare) };
}

/// Makes this process, a fresh child of `parent`, the supervisor of a fork of itself. It returns
/// only in that fork, with the mask of signals to give to [`become_program`].
pub(super) fn split(parent: pid_t) -> io::Result<libc::sigset_t> {
    let signals = become_subreaper(parent);
    // SAFETY: this process has one thread.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(signals.before),
        program => {
            detach();
            let status = wait_for(program, &signals);
            kill_descendants();
            end_with(status.map_or(Exit::Signal(libc::SIGKILL), Exit::from_wait_status))
        }
    }
}

/// Ends as the program did. No exit status can stand for a signal: a program may use any of them.
fn end_with(exit: Exit) -> ! {
    // SAFETY: plain system calls on locals, which end the process without running the parent's
    // exit handlers. Zeroes are an empty set of signals, and the default action in any layout.
    unsafe {
        if let Exit::Signal(signal) = exit {
            let default = [0u64; 4];
            // A core of ours would replace the program's.
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            // The C library's `sigaction` refuses the signals that it keeps for itself.
            libc::syscall(
                libc::SYS_rt_sigaction,
                signal,
                &raw const default,
                0usize,
                8usize,
            );
            libc::kill(libc::getpid(), signal);
            let mut others: libc::sigset_t = mem::zeroed();
            libc::sigfillset(&raw mut others);
            libc::sigdelset(&raw mut others, signal);
            libc::sigprocmask(libc::SIG_SETMASK, &raw const others, ptr::null_mut());
        }
        libc::_exit(exit.code().unwrap_or(1))
    }
}

pub(super) struct Signals {
    /// Those that a supervisor blocks and waits for.
    awaited: libc::sigset_t,
    /// The mask that it found.
    pub before: libc::sigset_t,
}

/// Makes this process, a fresh child of `parent`, a supervisor.
pub(super) fn become_subreaper(parent: pid_t) -> Signals {
    // SAFETY: plain system calls on locals, and zeroes are a valid set of signals.
    unsafe {
        let mut signals: Signals = mem::zeroed();
        libc::sigemptyset(&raw mut signals.awaited);
        for signal in [libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
            libc::sigaddset(&raw mut signals.awaited, signal);
        }
        libc::sigprocmask(
            libc::SIG_BLOCK,
            &raw const signals.awaited,
            &raw mut signals.before,
        );
        // Were it ignored, we would never learn how the program ended.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
        if libc::getppid() != parent {
            libc::_exit(1);
        }
        signals
    }
}

/// Takes this process out of reach of the signals that are sent to its parent's group.
pub(super) fn lead_own_group() {
    // It fails only for the leader of a session, which leads its group already.
    let _ = rustix::process::setpgid(None, None);
}

/// Readies a supervisor's fresh child to run the program, with this `mask` of signals.
pub(super) fn become_program(mask: &libc::sigset_t) {
    // SAFETY: plain system calls.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::sigprocmask(libc::SIG_SETMASK, mask, ptr::null_mut());
    }
}

/// Gives up what a supervisor shares with its parent: its group, its name and its files.
pub(super) fn detach() {
    // SAFETY: plain system calls. Nothing in this process uses a descriptor above 2 again.
    unsafe {
        // `kill -9` of our parent's group must leave us alive to clean up. A forked child stays in
        // that group. If we stayed in its session, the child's death could orphan the group, and
        // the kernel would send it SIGHUP. The call does nothing if we lead a group already.
        libc::setsid();
        libc::prctl(libc::PR_SET_NAME, c"supervisor".as_ptr());
        // `Command::spawn` waits for a pipe that `exec` would have closed.
        if libc::syscall(libc::SYS_close_range, 3, c_int::MAX, 0) != 0 {
            for fd in 3..libc::sysconf(libc::_SC_OPEN_MAX).min(65536) {
                libc::close(fd as c_int);
            }
        }
    }
}

/// The wait status of `program`, or `None` if we were told to kill it first.
pub(super) fn wait_for(program: pid_t, signals: &Signals) -> Option<c_int> {
    // SAFETY: plain system calls on locals. `program` is not reaped when it is signalled.
    unsafe {
        let mut status = 0;
        while [libc::SIGCHLD, -1].contains(&libc::sigwaitinfo(&signals.awaited, ptr::null_mut())) {
            while let pid @ 1.. = libc::waitpid(-1, &raw mut status, libc::WNOHANG) {
                if pid == program {
                    return Some(status);
                }
            }
        }
        // One signal to the whole group outruns a fork bomb.
        libc::kill(-program, libc::SIGKILL);
        // With the program reaped, there is usually no child left to search `/proc` for.
        if libc::kill(program, libc::SIGKILL) == 0 {
            libc::waitpid(program, ptr::null_mut(), 0);
        }
        None
    }
}

/// Kills children until there are none: each death makes that child's children ours.
pub(super) fn kill_descendants() {
    // SAFETY: plain system calls. A child's id, and the group that it is in, stay taken until we
    // reap it.
    unsafe {
        let me = libc::getpid();
        loop {
            match libc::waitpid(-1, ptr::null_mut(), libc::WNOHANG) {
                -1 => return,
                0 => {}
                _ => continue,
            }
            let mut killed = false;
            each_process(|pid| {
                if parent_of(pid) == Some(me) {
                    // Only a group that the child leads is known to be all ours.
                    libc::kill(-pid, libc::SIGKILL);
                    killed |= libc::kill(pid, libc::SIGKILL) == 0;
                }
            });
            if !killed {
                return;
            }
            libc::waitpid(-1, ptr::null_mut(), 0);
        }
    }
}

fn each_process(mut visit: impl FnMut(pid_t)) {
    // The offsets of `d_reclen` and `d_name` in a `linux_dirent64`.
    const LENGTH: usize = 16;
    const NAME: usize = 19;
    let mut buffer = [0u8; 4096];
    // SAFETY: the path is a C string.
    let dir = unsafe { libc::open(c"/proc".as_ptr(), libc::O_RDONLY | libc::O_DIRECTORY) };
    loop {
        // SAFETY: the kernel writes at most `buffer.len()` bytes.
        let filled =
            unsafe { libc::syscall(libc::SYS_getdents64, dir, buffer.as_mut_ptr(), buffer.len()) };
        let Ok(filled @ 1..) = usize::try_from(filled) else {
            break;
        };
        let mut entries = buffer.get(..filled).unwrap_or_default();
        while let Some(&[low, high]) = entries.get(LENGTH..LENGTH + 2) {
            let name = entries
                .get(NAME..)
                .and_then(|name| name.split(|&b| b == 0).next());
            if let Some(pid) = name.and_then(number) {
                visit(pid);
            }
            entries = entries
                .get(usize::from(u16::from_ne_bytes([low, high]))..)
                .unwrap_or_default();
        }
    }
    // SAFETY: `dir` was opened above.
    unsafe { libc::close(dir) };
}

fn parent_of(pid: pid_t) -> Option<pid_t> {
    let mut path = [0u8; 32];
    write!(&mut path[..], "/proc/{pid}/stat").ok()?;
    let mut stat = [0u8; 128];
    // SAFETY: `path` ends in zeroes, and the kernel writes at most `stat.len()` bytes.
    unsafe {
        let file = libc::open(path.as_ptr().cast(), libc::O_RDONLY);
        libc::read(file, stat.as_mut_ptr().cast(), stat.len());
        libc::close(file);
    }
    // "PID (NAME) STATE PARENT ...", where the name may hold anything.
    let after_name = stat.rsplit(|&b| b == b')').next()?;
    number(after_name.split(|&b| b == b' ').nth(2)?)
}

fn number(digits: &[u8]) -> Option<pid_t> {
    str::from_utf8(digits).ok()?.parse().ok()
}
