//! A supervisor that stays, and runs one program after another.
//!
//! A fork copies our page tables, which costs more than a small test does and grows with the
//! number of mutants. The server is forked once, and starts each program in its own memory, as `vfork` does.

use std::ffi::{OsStr, c_char, c_int, c_void};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{mem, ptr};

use super::exit::{Exit, Output};
use super::log::{LogEntry, shell_line};
use super::pipe::{OutputTail, wait_readable};
use super::supervised::{Supervised, cpu_time};
use super::watchdog::{Budget, Usage, watch};
use super::{endless, supervisor, tree};

/// Linux gives arguments and variables 6 MiB at most. Pages that are never used cost nothing.
const MAX_BYTES: usize = 8 << 20;
const MAX_STRINGS: usize = 1 << 17;
const STACK_BYTES: usize = 256 << 10;

pub struct Program<'a> {
    pub dir: &'a OsStr,
    /// The first is the path of the file.
    pub arguments: Vec<&'a OsStr>,
    /// All of them, as `NAME=VALUE`.
    pub variables: Vec<&'a OsStr>,
    /// Its soft `RLIMIT_LOCKS`.
    pub locks: u64,
}

impl Program<'_> {
    fn shell_line(&self) -> String {
        let variables = self.variables.iter().filter_map(|variable| {
            let mut parts = variable.as_bytes().splitn(2, |&byte| byte == b'=');
            let name = OsStr::from_bytes(parts.next()?);
            Some((name, parts.next().map(OsStr::from_bytes)))
        });
        shell_line(Some(self.dir), variables, self.arguments.iter().copied())
    }
}

/// Ends, with its program, when it is dropped and when the thread that started it dies.
pub struct ForkServer {
    supervised: Supervised,
    socket: UnixStream,
    output: OutputTail,
}

impl ForkServer {
    /// At least the last `keep` bytes of each program's output are kept.
    pub fn start(keep: usize) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        let (output, sink) = io::pipe()?;
        let parent = std::process::id().cast_signed();
        let mut buffers = Buffers {
            bytes: vec![0; MAX_BYTES],
            strings: vec![0; MAX_STRINGS],
            stack: vec![0; STACK_BYTES / size_of::<u128>()],
        };
        let mut command = Command::new("/never/run");
        command.stdin(OwnedFd::from(far_end));
        command.stdout(sink.try_clone()?).stderr(sink);
        // SAFETY: `serve` makes only async-signal-safe calls.
        unsafe { command.pre_exec(move || serve(parent, &mut buffers)) };
        Ok(Self {
            output: OutputTail::new(output, keep)?,
            supervised: Supervised::new(command.spawn()?.id().cast_signed()),
            socket,
        })
    }

    /// Runs `program` until it ends or goes over `budget`. Both of its output streams come back
    /// as `stdout`.
    pub fn run(&mut self, program: &Program, budget: &Budget) -> io::Result<Output> {
        self.run_with(program, budget, |_| ())
    }

    /// Like [`Self::run`]. If the program goes over `budget`, this also says whether it provably
    /// would not have ended within `horizon`.
    pub fn probe(
        &mut self,
        program: &Program,
        budget: &Budget,
        horizon: Duration,
    ) -> io::Result<(Output, bool)> {
        let mut is_endless = false;
        let output = self.run_with(program, budget, |server| {
            let alone = || match &tree::below(server)[..] {
                [only] => Some(only.pid),
                _ => None,
            };
            is_endless =
                alone().is_some_and(|it| endless::is_endless(it, horizon) && alone() == Some(it));
        })?;
        Ok((output, is_endless))
    }

    /// `before_kill` gets the id of the server.
    fn run_with(
        &mut self,
        program: &Program,
        budget: &Budget,
        before_kill: impl FnOnce(libc::pid_t),
    ) -> io::Result<Output> {
        let entry = LogEntry::start(|| program.shell_line());
        self.request(program)?;
        let server = self.supervised.pid;
        let sample = |_| Usage::of(&tree::below(server));
        let (mut ended, usage) = watch(budget, |time| self.poll(time), sample)?;
        let was_killed = ended.is_none();
        if was_killed {
            before_kill(server);
        }
        let (mut status, cpu) = loop {
            if let Some(ended) = ended {
                break ended;
            }
            // The server kills whatever this misses, once the program is gone.
            tree::below(server).iter().for_each(tree::Process::kill);
            ended = self.poll(Duration::from_millis(20))?;
        };
        // With status 0, it got to its end before the signal came.
        if was_killed && !status.success() {
            status = Exit::Hung;
        }
        entry.end(status);
        let cpu = cpu.max(usage.cpu);
        Ok(Output {
            status,
            stdout: self.output.take(),
            stderr: Vec::new(),
            usage: Usage { cpu, ..usage },
        })
    }

    fn request(&mut self, program: &Program) -> io::Result<()> {
        let strings = [&[program.dir][..], &program.arguments, &program.variables].concat();
        let mut bytes = Vec::new();
        for string in &strings {
            bytes.extend_from_slice(string.as_bytes());
            bytes.push(0);
        }
        // Each of the two lists ends in a null pointer.
        if bytes.len() > MAX_BYTES || strings.len() + 2 > MAX_STRINGS {
            return Err(io::ErrorKind::ArgumentListTooLong.into());
        }
        let head = [
            bytes.len() as u64,
            program.arguments.len() as u64,
            program.locks,
        ];
        self.socket
            .write_all(&[head.map(u64::to_ne_bytes).as_flattened(), &bytes].concat())
    }

    /// Collects output for at most `time`. Gives the program's exit and CPU time if it has ended.
    fn poll(&mut self, time: Duration) -> io::Result<Option<(Exit, Duration)>> {
        let socket = [self.socket.as_fd()];
        wait_readable(socket.into_iter().chain(self.output.pipe()), time);
        if !wait_readable(socket, Duration::ZERO) {
            return self.output.read().map(|_| None);
        }
        while self.output.read()? {}
        match read_words(&mut self.socket)? {
            [0, status, micros] => {
                let exit = Exit::from_wait_status(status as i32);
                Ok(Some((exit, Duration::from_micros(micros))))
            }
            [error, ..] => Err(io::Error::from_raw_os_error(error as i32)),
        }
    }
}

impl Drop for ForkServer {
    fn drop(&mut self) {
        // Between programs the server waits for a request, and not for the signal that follows.
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }
}

fn read_words(socket: &mut UnixStream) -> io::Result<[u64; 3]> {
    let mut words = [[0; 8]; 3];
    socket.read_exact(words.as_flattened_mut())?;
    Ok(words.map(u64::from_ne_bytes))
}

/// Memory for the supervisor, which may not allocate.
struct Buffers {
    bytes: Vec<u8>,
    /// Addresses in `bytes`.
    strings: Vec<usize>,
    stack: Vec<u128>,
}

/// What the supervisor and a new program share until `execve`.
struct ExecRequest {
    /// The directory, the arguments, null, the variables, null.
    strings: *const *const c_char,
    arguments: usize,
    locks: u64,
    mask: libc::sigset_t,
    error: c_int,
}

/// The server's main loop.
fn serve(parent: libc::pid_t, buffers: &mut Buffers) -> ! {
    supervisor::lead_own_group();
    let signals = supervisor::become_subreaper(parent);
    supervisor::detach();
    // SAFETY: descriptor 0 is the far end of the socket, and nothing else here uses it.
    let mut socket = unsafe { UnixStream::from_raw_fd(0) };
    while serve_one(&mut socket, buffers, &signals).is_some() {}
    // SAFETY: it ends the process without running the parent's exit handlers.
    unsafe { libc::_exit(0) }
}

fn serve_one(
    socket: &mut UnixStream,
    buffers: &mut Buffers,
    signals: &supervisor::Signals,
) -> Option<()> {
    let [length, arguments, locks] = read_words(socket).ok()?;
    let (bytes, arguments) = (
        buffers.bytes.get_mut(..length as usize)?,
        arguments as usize,
    );
    socket.read_exact(bytes).ok()?;
    let mut strings = bytes
        .split_inclusive(|&byte| byte == 0)
        .map(|string| string.as_ptr().expose_provenance());
    let mut slots = buffers.strings.iter_mut();
    for string in strings.by_ref().take(1 + arguments).chain([0]) {
        *slots.next()? = string;
    }
    for string in strings.chain([0]) {
        *slots.next()? = string;
    }
    let mut start = ExecRequest {
        strings: buffers.strings.as_ptr().cast(),
        arguments,
        locks,
        mask: signals.before,
        error: 0,
    };
    let before = children_cpu();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the child has a stack of its own, and we stand still while it uses `start`.
    let program = unsafe {
        let top = buffers.stack.as_mut_ptr_range().end;
        libc::clone(execute, top.cast(), flags, (&raw mut start).cast())
    };
    let status = match program {
        -1 => {
            start.error = io::Error::last_os_error().raw_os_error()?;
            Some(0)
        }
        program => supervisor::wait_for(program, signals),
    };
    supervisor::kill_descendants();
    let micros = children_cpu().saturating_sub(before).as_micros();
    let reply = [start.error as u64, status? as u64, micros as u64];
    socket
        .write_all(reply.map(u64::to_ne_bytes).as_flattened())
        .ok()
}

extern "C" fn execute(start: *mut c_void) -> c_int {
    // SAFETY: `start` is the supervisor's `ExecRequest`, whose strings are laid out as it says. The
    // rest are plain system calls.
    unsafe {
        let start = &mut *start.cast::<ExecRequest>();
        let (arguments, variables) = (start.strings.add(1), start.strings.add(start.arguments + 2));
        supervisor::lead_own_group();
        supervisor::become_program(&start.mask);
        // An earlier program may have made the pipe that they share non-blocking.
        libc::fcntl(1, libc::F_SETFL, 0);
        libc::close(0);
        if libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY) == 0
            && libc::chdir(*start.strings) == 0
            && set_soft_limit(libc::RLIMIT_CORE as _, 0)
            && set_soft_limit(libc::RLIMIT_LOCKS as _, start.locks)
        {
            libc::execve(*arguments, arguments, variables);
        }
        start.error = *libc::__errno_location();
        127
    }
}

fn set_soft_limit(resource: u32, value: u64) -> bool {
    let mut limit = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: both calls get a pointer to a live local.
    unsafe {
        libc::getrlimit64(resource as _, &raw mut limit);
        limit.rlim_cur = value;
        libc::prlimit64(0, resource as _, &raw const limit, ptr::null_mut()) == 0
    }
}

fn children_cpu() -> Duration {
    // SAFETY: zeroes are a valid `rusage`, and the pointer is to a live local.
    unsafe {
        let mut usage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        cpu_time(&usage)
    }
}
