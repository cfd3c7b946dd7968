//! Blocks the signals that end a job, for as long as it has a file to remove.

use std::mem::zeroed;
use std::ptr::null_mut;

const SIGNALS: [i32; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];

/// Blocks them on this thread. Any that came meanwhile are delivered when this is dropped.
#[must_use]
pub struct BlockedSignals {
    former_mask: libc::sigset_t,
}

impl BlockedSignals {
    pub fn block() -> Self {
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

    /// Whether one is pending that only this guard blocks.
    pub fn any_pending(&self) -> bool {
        // SAFETY: as in `block`.
        unsafe {
            let mut pending = zeroed();
            libc::sigpending(&mut pending);
            SIGNALS.into_iter().any(|signal| {
                libc::sigismember(&pending, signal) > libc::sigismember(&self.former_mask, signal)
            })
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the mask is one that this call gave.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.former_mask, null_mut()) };
    }
}
