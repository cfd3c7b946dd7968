//! Holding back the signals that end a job, for as long as it has a file to remove.

use std::mem::zeroed;
use std::ptr::null_mut;

const SIGNALS: [i32; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];

/// While it lives, they wait on this thread. Those that came strike when it is dropped.
#[must_use]
pub struct Interrupts {
    former_mask: libc::sigset_t,
}

impl Interrupts {
    pub fn hold() -> Self {
        // SAFETY: zeroes are an empty set, and every pointer is to a local.
        unsafe {
            let (mut held, mut former_mask) = (zeroed(), zeroed());
            for signal in SIGNALS {
                libc::sigaddset(&mut held, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut former_mask);
            Self { former_mask }
        }
    }

    /// Whether one has come, and waits only because of this.
    pub fn have_come(&self) -> bool {
        // SAFETY: as in `hold`.
        unsafe {
            let mut pending = zeroed();
            libc::sigpending(&mut pending);
            SIGNALS.into_iter().any(|signal| {
                libc::sigismember(&pending, signal) > libc::sigismember(&self.former_mask, signal)
            })
        }
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        // SAFETY: the mask is one that this call gave.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.former_mask, null_mut()) };
    }
}
