//! Our handle on a supervisor.

use std::io;
use std::time::Duration;

use libc::pid_t;

use super::exit::Exit;
use super::watchdog::Usage;

/// A supervisor with all the processes below it. Dropping it kills them and waits until they are
/// gone. They also die with the thread that started it, be it by Ctrl-C or `kill -9`.
pub struct Supervised {
    /// Once it is reaped, this may be another process's.
    pub pid: pid_t,
    reaped: Option<(Exit, Usage)>,
}

impl Supervised {
    /// Takes over `pid`, a child of ours that nothing else will reap.
    pub fn new(pid: pid_t) -> Self {
        Self { pid, reaped: None }
    }

    /// How the program ended, if it has and all that it started is gone.
    pub fn try_wait(&mut self) -> io::Result<Option<Exit>> {
        self.reap(libc::WNOHANG)?;
        Ok(self.reaped.map(|(exit, _)| exit))
    }

    /// Waits for the end. The usage has the CPU time of all the processes, and the peak memory
    /// of the largest.
    pub fn wait(&mut self) -> io::Result<(Exit, Usage)> {
        loop {
            match self.reaped {
                Some(reaped) => return Ok(reaped),
                None => self.reap(0)?,
            }
        }
    }

    /// Kills whatever still runs, and waits until it is gone.
    pub fn kill(&mut self) -> io::Result<(Exit, Usage)> {
        if self.try_wait()?.is_none() {
            // SAFETY: it is our child and not yet reaped, so the id names no other process.
            unsafe { libc::kill(self.pid, libc::SIGTERM) };
        }
        self.wait()
    }

    fn reap(&mut self, options: i32) -> io::Result<()> {
        if self.reaped.is_some() {
            return Ok(());
        }
        // SAFETY: zeroes are a valid `rusage`.
        let (mut status, mut used) = (0, unsafe { std::mem::zeroed() });
        // SAFETY: both pointers are to live locals.
        match unsafe { libc::wait4(self.pid, &raw mut status, options, &raw mut used) } {
            0 => {}
            -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            -1 => return Err(io::Error::last_os_error()),
            _ => {
                let usage = Usage {
                    cpu: cpu_time(&used),
                    memory: used.ru_maxrss.unsigned_abs() * 1024,
                    ..Usage::default()
                };
                self.reaped = Some((Exit::from_wait_status(status), usage));
            }
        }
        Ok(())
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

/// User and system time.
pub fn cpu_time(usage: &libc::rusage) -> Duration {
    let time = |t: libc::timeval| {
        Duration::from_secs(t.tv_sec.unsigned_abs())
            + Duration::from_micros(t.tv_usec.unsigned_abs())
    };
    time(usage.ru_utime) + time(usage.ru_stime)
}
