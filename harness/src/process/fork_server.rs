//! A supervisor that stays, and runs one program after another.
//!
//! A fork copies our page tables, which costs more than a small test does and grows with the
//! sweep. A server is forked once, and starts each program in its own memory, as `vfork` does.

use std::ffi::{OsStr, c_char, c_int, c_void};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use super::{Process, Stream, cpu_time, readable, supervisor, tree};

/// Linux gives arguments and variables 6 MiB at most. Pages that are never used cost nothing.
const MOST_BYTES: usize = 8 << 20;
const MOST_STRINGS: usize = 1 << 17;
const STACK_BYTES: usize = 256 << 10;

/// What to run.
pub struct Program<'a> {
    pub dir: &'a OsStr,
    /// The first is the path of the file.
    pub arguments: Vec<&'a OsStr>,
    /// All of them, as `NAME=VALUE`.
    pub variables: Vec<&'a OsStr>,
    /// Its soft `RLIMIT_LOCKS`.
    pub locks: u64,
}

/// What a program left. All that it started is gone.
pub struct Ended {
    /// Its exit status, or -N after signal N.
    pub code: i32,
    pub cpu: Duration,
    /// The end of both output streams.
    pub output: Vec<u8>,
}

/// Ends, with its program, when it is dropped and when the thread that started it dies.
pub struct ForkServer {
    supervisor: Child,
    line: UnixStream,
    output: Stream,
}

impl ForkServer {
    /// At least the last `keep` bytes of each program's output are kept.
    pub fn start(keep: usize) -> io::Result<Self> {
        let (line, far_end) = UnixStream::pair()?;
        let (output, sink) = io::pipe()?;
        let parent = std::process::id().cast_signed();
        let mut room = Room {
            bytes: vec![0; MOST_BYTES],
            strings: vec![0; MOST_STRINGS],
            stack: vec![0; STACK_BYTES / size_of::<u128>()],
        };
        let mut command = Command::new("/never/run");
        command.stdin(OwnedFd::from(far_end));
        command.stdout(sink.try_clone()?).stderr(sink);
        // SAFETY: `serve` makes only async-signal-safe calls.
        unsafe { command.pre_exec(move || serve(parent, &mut room)) };
        Ok(Self {
            supervisor: command.spawn()?,
            line,
            output: Stream::of(Some(output.into()), keep),
        })
    }

    /// The last program must have ended.
    pub fn launch(&mut self, program: &Program) -> io::Result<()> {
        let strings = [&[program.dir][..], &program.arguments, &program.variables].concat();
        let mut bytes = Vec::new();
        for string in &strings {
            bytes.extend_from_slice(string.as_bytes());
            bytes.push(0);
        }
        // Each of the two lists ends in a null pointer.
        if bytes.len() > MOST_BYTES || strings.len() + 2 > MOST_STRINGS {
            return Err(io::ErrorKind::ArgumentListTooLong.into());
        }
        let head = [
            bytes.len() as u64,
            program.arguments.len() as u64,
            program.locks,
        ];
        self.line
            .write_all(&[head.map(u64::to_ne_bytes).as_flattened(), &bytes].concat())
    }

    /// The program and all that it has started.
    pub fn processes(&self) -> Vec<Process> {
        tree::below(self.supervisor.id().cast_signed())
    }

    /// Collects output until the program has ended, for at most `time`.
    pub fn run_for(&mut self, time: Duration) -> io::Result<Option<Ended>> {
        let deadline = Instant::now() + time;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            match readable([self.output.descriptor(), self.line.as_raw_fd()], left)? {
                [true, _] => self.output.read()?,
                // Polled before the line, the output may have grown since.
                [_, true] if readable([self.output.descriptor()], Duration::ZERO)? == [false] => {
                    return self.ended().map(Some);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn ended(&mut self) -> io::Result<Ended> {
        let [error, code, micros] = read_words(&mut self.line)?;
        if error != 0 {
            return Err(io::Error::from_raw_os_error(error as i32));
        }
        Ok(Ended {
            code: code as i32,
            cpu: Duration::from_micros(micros),
            output: mem::take(&mut self.output.bytes),
        })
    }
}

impl Drop for ForkServer {
    fn drop(&mut self) {
        // SAFETY: the child is not yet reaped, so its id names no other process.
        unsafe { libc::kill(self.supervisor.id().cast_signed(), libc::SIGTERM) };
        let _ = self.line.shutdown(std::net::Shutdown::Both);
        let _ = self.supervisor.wait();
    }
}

fn read_words(line: &mut UnixStream) -> io::Result<[u64; 3]> {
    let mut words = [[0; 8]; 3];
    line.read_exact(words.as_flattened_mut())?;
    Ok(words.map(u64::from_ne_bytes))
}

/// Memory for the supervisor, which may not allocate.
struct Room {
    bytes: Vec<u8>,
    /// Addresses in `bytes`.
    strings: Vec<usize>,
    stack: Vec<u128>,
}

/// What the supervisor and a new program share until `execve`.
struct Start {
    /// The directory, the arguments, null, the variables, null.
    strings: *const *const c_char,
    arguments: usize,
    locks: u64,
    mask: libc::sigset_t,
    error: c_int,
}

/// The supervisor's whole life.
fn serve(parent: libc::pid_t, room: &mut Room) -> ! {
    let signals = supervisor::become_subreaper(parent);
    supervisor::close_inherited_files();
    // SAFETY: descriptor 0 is the far end of the line, and nothing else here uses it.
    let mut line = unsafe { UnixStream::from_raw_fd(0) };
    while serve_one(&mut line, room, &signals).is_some() {}
    // SAFETY: it ends the process without running the parent's exit handlers.
    unsafe { libc::_exit(0) }
}

fn serve_one(line: &mut UnixStream, room: &mut Room, signals: &supervisor::Signals) -> Option<()> {
    let [length, arguments, locks] = read_words(line).ok()?;
    let (bytes, arguments) = (room.bytes.get_mut(..length as usize)?, arguments as usize);
    line.read_exact(bytes).ok()?;
    let mut strings = bytes
        .split_inclusive(|&byte| byte == 0)
        .map(|string| string.as_ptr().expose_provenance());
    let mut slots = room.strings.iter_mut();
    for string in strings.by_ref().take(1 + arguments).chain([0]) {
        *slots.next()? = string;
    }
    for string in strings.chain([0]) {
        *slots.next()? = string;
    }
    let mut start = Start {
        strings: room.strings.as_ptr().cast(),
        arguments,
        locks,
        mask: signals.before,
        error: 0,
    };
    let before = children_cpu();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the child has a stack of its own, and we stand still while it uses `start`.
    let program = unsafe {
        let top = room.stack.as_mut_ptr_range().end;
        libc::clone(execute, top.cast(), flags, (&raw mut start).cast())
    };
    let code = match program {
        -1 => {
            start.error = io::Error::last_os_error().raw_os_error()?;
            Some(0)
        }
        program => supervisor::wait_for(program, signals),
    };
    supervisor::kill_descendants();
    let micros = children_cpu().saturating_sub(before).as_micros();
    let reply = [start.error as u64, code? as u64, micros as u64];
    line.write_all(reply.map(u64::to_ne_bytes).as_flattened())
        .ok()
}

extern "C" fn execute(start: *mut c_void) -> c_int {
    // SAFETY: `start` is the supervisor's `Start`, whose strings are laid out as it says. The
    // rest are plain system calls.
    unsafe {
        let start = &mut *start.cast::<Start>();
        let (arguments, variables) = (start.strings.add(1), start.strings.add(start.arguments + 2));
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

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn shell<'a>(path: &'a str, script: &'a str) -> Program<'a> {
        Program {
            dir: OsStr::new("/proc"),
            arguments: [path, "-c", script].map(OsStr::new).into(),
            variables: ["WORD=one two", "PATH=/usr/bin:/bin"]
                .map(OsStr::new)
                .into(),
            locks: 1 << 40,
        }
    }

    fn run(server: &mut ForkServer, program: &Program) -> io::Result<(i32, String)> {
        server.launch(program)?;
        let ended = server.run_for(Duration::from_secs(600))?.unwrap();
        Ok((ended.code, String::from_utf8(ended.output).unwrap()))
    }

    #[test]
    fn each_program_has_its_own_setting_status_and_output() {
        let mut server = ForkServer::start(100).unwrap();
        let mut run = |script| run(&mut server, &shell("/bin/sh", script)).unwrap();
        let script = r#"cat; echo "$WORD$HOME"; pwd >&2; exit 7"#;
        assert_eq!(run(script), (7, "one two\n/proc\n".into()));
        assert_eq!(run("kill -15 $$"), (-15, String::new()));
        assert_eq!(run("exit 143"), (143, String::new()));
        assert_eq!(run("grep -c 1099511627776 self/limits"), (0, "1\n".into()));
    }

    #[test]
    fn a_program_that_cannot_start_is_an_error_and_the_next_one_runs() {
        let mut server = ForkServer::start(0).unwrap();
        let mut error = |program| run(&mut server, &program).unwrap_err().kind();
        let long = "x".repeat(MOST_BYTES);
        assert_eq!(
            error(shell("/no/such/program", "")),
            io::ErrorKind::NotFound
        );
        assert_eq!(
            error(shell("/bin/sh", &long)),
            io::ErrorKind::ArgumentListTooLong
        );
        assert_eq!(run(&mut server, &shell("/bin/sh", "")).unwrap().0, 0);
    }

    #[test]
    fn a_daemon_ends_with_its_program() {
        let mut server = ForkServer::start(100).unwrap();
        let daemon = shell("/bin/sh", "setsid sh -c 'sleep 600 & echo $!'");
        let (_, pid) = run(&mut server, &daemon).unwrap();
        assert!(!Path::new("/proc").join(pid.trim()).exists());
    }

    #[test]
    fn dropping_ends_a_running_program_and_its_children() {
        let mut server = ForkServer::start(0).unwrap();
        let script = shell("/bin/sh", "setsid sleep 600 & sleep 600 & wait");
        server.launch(&script).unwrap();
        let mut processes = Vec::new();
        while processes.len() < 3 {
            assert!(server.run_for(Duration::from_millis(5)).unwrap().is_none());
            processes = server.processes();
        }
        drop(server);
        for process in processes {
            assert!(!Path::new(&format!("/proc/{}", process.pid)).exists());
        }
    }
}
