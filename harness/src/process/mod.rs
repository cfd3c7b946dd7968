//! Runs programs so that none of their processes outlives them, or us.

mod fork;
mod fork_server;
mod port;
mod supervisor;
mod tree;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

pub use fork::{Child, ChildFailure, Timeouts, isolated};
pub use fork_server::{ForkServer, Program};
pub use port::Port;
pub use tree::Process;

/// A limit is waited out in slices. One that took much longer than this held a stop, such as Ctrl-Z.
const SLICE: Duration = Duration::from_millis(50);

/// Like [`Command::output`], under a supervisor.
pub fn output(command: &mut Command) -> io::Result<Output> {
    Ok(run(command)?.output)
}

/// Like [`output`], with what the program used.
pub fn run(command: &mut Command) -> io::Result<Finished> {
    let mut child = Supervised::spawn(command, usize::MAX)?;
    while !child.run_for(Duration::from_secs(3600))? {}
    child.finish()
}

/// Runs a program until it ends or `limit` runs out. Time in which we are stopped doesn't count.
pub fn run_at_most(command: &mut Command, limit: Duration) -> io::Result<Timed> {
    let mut child = Supervised::spawn(command, 1 << 16)?;
    let (mut time, mut ended) = (Duration::ZERO, false);
    while !ended && time < limit {
        let started = Instant::now();
        ended = child.run_for(SLICE.min(limit - time))?;
        time += started.elapsed().min(2 * SLICE);
    }
    let output = child.finish()?.output;
    let text = [output.stdout, output.stderr].concat();
    Ok(Timed {
        status: ended.then_some(output.status),
        output: String::from_utf8_lossy(&text).into_owned(),
        time,
    })
}

/// What [`run_at_most`] saw.
#[derive(Debug)]
pub struct Timed {
    /// `None` if the limit ran out.
    pub status: Option<ExitStatus>,
    /// The end of what the program printed.
    pub output: String,
    /// How much of the limit it used.
    pub time: Duration,
}

/// A program with all that it starts. They end when it ends, when this is dropped, and when the
/// spawning thread dies, be it by Ctrl-C or `kill -9`.
pub struct Supervised {
    /// `None` once reaped.
    supervisor: Option<libc::pid_t>,
    streams: [Stream; 2],
}

/// What a supervised program left.
pub struct Finished {
    pub output: Output,
    /// User and system time of all its processes.
    pub cpu: Duration,
    /// The most that one of them had resident, in bytes.
    pub peak_memory: u64,
}

impl Supervised {
    /// Starts `command`, which can't be used again. At least the last `keep` bytes of each
    /// output stream are kept.
    pub fn spawn(command: &mut Command, keep: usize) -> io::Result<Self> {
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        supervisor::interpose(command);
        let mut child = command.spawn()?;
        let pipes = [
            child.stdout.take().map(OwnedFd::from),
            child.stderr.take().map(OwnedFd::from),
        ];
        Ok(Self {
            supervisor: Some(child.id().cast_signed()),
            streams: pipes.map(|pipe| Stream::of(pipe, keep)),
        })
    }

    /// The program and all that it has started, parents before their children.
    pub fn processes(&self) -> Vec<Process> {
        self.supervisor.map(tree::below).unwrap_or_default()
    }

    /// Collects output for at most `time`, and says whether the program has ended.
    pub fn run_for(&mut self, time: Duration) -> io::Result<bool> {
        let deadline = Instant::now() + time;
        // The supervisor holds both pipes, so they close only when everything has ended.
        while self.streams.iter().any(|stream| stream.pipe.is_some()) {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return Ok(false);
            };
            let ready = readable(self.streams.each_ref().map(Stream::descriptor), left)?;
            for (stream, ready) in self.streams.iter_mut().zip(ready) {
                if ready {
                    stream.read()?;
                }
            }
        }
        Ok(true)
    }

    /// Ends whatever still runs, and waits until it is gone.
    pub fn finish(mut self) -> io::Result<Finished> {
        let (status, usage) = self.reap()?;
        let [stdout, stderr] = self
            .streams
            .each_mut()
            .map(|s| std::mem::take(&mut s.bytes));
        Ok(Finished {
            output: Output {
                status,
                stdout,
                stderr,
            },
            cpu: cpu_time(&usage),
            peak_memory: usage.ru_maxrss.unsigned_abs() * 1024,
        })
    }

    fn reap(&mut self) -> io::Result<(ExitStatus, libc::rusage)> {
        let pid = self.supervisor.take().ok_or(io::ErrorKind::NotFound)?;
        let mut status = 0;
        // SAFETY: `pid` is our child and not yet reaped, so it names no other process. Zeroes are
        // a valid `rusage`, and both pointers are to live locals.
        unsafe {
            let mut usage = std::mem::zeroed();
            libc::kill(pid, libc::SIGTERM);
            retry(|| libc::wait4(pid, &raw mut status, 0, &raw mut usage))?;
            Ok((ExitStatus::from_raw(status), usage))
        }
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        let _ = self.reap();
    }
}

struct Stream {
    pipe: Option<File>,
    bytes: Vec<u8>,
    keep: usize,
}

impl Stream {
    fn of(pipe: Option<OwnedFd>, keep: usize) -> Self {
        Self {
            pipe: pipe.map(File::from),
            bytes: Vec::new(),
            keep,
        }
    }

    /// -1 once it has ended, which `poll` ignores.
    fn descriptor(&self) -> RawFd {
        self.pipe.as_ref().map_or(-1, File::as_raw_fd)
    }

    fn read(&mut self) -> io::Result<()> {
        let Some(pipe) = &mut self.pipe else {
            return Ok(());
        };
        let mut buffer = [0; 16384];
        match pipe.read(&mut buffer)? {
            0 => self.pipe = None,
            n => self.bytes.extend_from_slice(&buffer[..n]),
        }
        if self.bytes.len() / 2 > self.keep {
            self.bytes.drain(..self.bytes.len() - self.keep);
        }
        Ok(())
    }
}

/// Waits for at most `time` until one of the files can be read, and says which can.
fn readable<const N: usize>(files: [RawFd; N], time: Duration) -> io::Result<[bool; N]> {
    let mut polled = files.map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    });
    let millis = i32::try_from(time.as_micros().div_ceil(1000)).unwrap_or(i32::MAX);
    // SAFETY: the pointer and the count describe `polled`.
    retry(|| unsafe { libc::poll(polled.as_mut_ptr(), N as _, millis) })?;
    Ok(polled.map(|file| file.revents != 0))
}

fn cpu_time(usage: &libc::rusage) -> Duration {
    let time = |t: libc::timeval| {
        Duration::from_secs(t.tv_sec.unsigned_abs())
            + Duration::from_micros(t.tv_usec.unsigned_abs())
    };
    time(usage.ru_utime) + time(usage.ru_stime)
}

fn retry(mut call: impl FnMut() -> libc::c_int) -> io::Result<()> {
    while call() < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use rstest::rstest;

    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[test]
    fn output_and_status_come_through() {
        let output = output(&mut shell("echo out; echo err >&2; exit 7")).unwrap();
        assert_eq!(
            (&*output.stdout, &*output.stderr),
            (&b"out\n"[..], &b"err\n"[..])
        );
        assert_eq!(output.status.code(), Some(7));
    }

    /// The supervisor blocks some of these, and inherits a handler or `SIG_IGN` for others.
    #[rstest]
    fn a_signal_and_the_status_that_a_shell_gives_it_stay_apart(
        #[values(1, 6, 9, 11, 13, 15, 40)] signal: i32,
    ) {
        let end = |script: String| {
            let mut command = Command::new("env");
            command.args(["--default-signal", "sh", "-c", &script]);
            let status = output(&mut command).unwrap().status;
            (status.code(), status.signal())
        };
        let (kill, code) = (format!("ulimit -c 0; kill -{signal} $$"), 128 + signal);
        assert_eq!(end(kill), (None, Some(signal)));
        assert_eq!(end(format!("exit {code}")), (Some(code), None));
    }

    #[test]
    fn a_program_that_outlasts_its_limit_has_no_status() {
        let timed = run_at_most(&mut shell("sleep 600"), 3 * SLICE).unwrap();
        assert_eq!((timed.status, timed.time >= 3 * SLICE), (None, true));
    }

    #[test]
    fn a_missing_program_is_an_error() {
        let error = output(&mut Command::new("/no/such/program")).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::NotFound);
    }

    #[test]
    fn a_daemon_in_its_own_session_ends_with_the_program() {
        let output = output(&mut shell("setsid sh -c 'sleep 600 >&- & echo $!'")).unwrap();
        let pid: u32 = String::from_utf8(output.stdout)
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        assert!(!Path::new(&format!("/proc/{pid}")).exists());
    }

    #[test]
    fn dropping_ends_a_running_program_and_its_children() {
        let mut child =
            Supervised::spawn(&mut shell("setsid sleep 600 & sleep 600 & wait"), 0).unwrap();
        let processes = loop {
            assert!(!child.run_for(Duration::from_millis(5)).unwrap());
            let processes = child.processes();
            if processes.len() == 3 {
                break processes;
            }
        };
        drop(child);
        for process in processes {
            assert!(!Path::new(&format!("/proc/{}", process.pid)).exists());
        }
    }

    #[test]
    fn only_the_end_of_long_output_is_kept() {
        let mut child = Supervised::spawn(&mut shell("seq 100000"), 100).unwrap();
        assert!(child.run_for(Duration::from_secs(600)).unwrap());
        let stdout = child.finish().unwrap().output.stdout;
        assert!(stdout.len() <= 201 && stdout.ends_with(b"99999\n100000\n"));
    }
}
