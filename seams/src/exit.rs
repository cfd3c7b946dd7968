//! The end of the process, after which the GPU runtime may be gone.
//!
//! ```
//! use ginproof_seams::exit::{AtExit, Exit};
//!
//! assert!(!AtExit::watch().unwrap().has_begun());
//! ```

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::Status;

/// Knows whether the process is ending.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait Exit: Send + Sync {
    /// Whether the exit handlers have begun to run.
    fn has_begun(&self) -> bool;
}

static BEGUN: AtomicBool = AtomicBool::new(false);

/// The real process's exit.
#[derive(Clone, Copy, Debug)]
pub struct AtExit(());

impl AtExit {
    /// Starts to watch. Handlers run newest first, so call this once the GPU runtime is
    /// up: then the flag is raised before the runtime goes.
    pub fn watch() -> Result<Self, Status> {
        extern "C" fn raise() {
            BEGUN.store(true, SeqCst);
        }
        static REGISTERED: OnceLock<bool> = OnceLock::new();
        // SAFETY: the handler only stores to a static.
        let registered = REGISTERED.get_or_init(|| unsafe { libc::atexit(raise) } == 0);
        registered.then_some(Self(())).ok_or(Status::System)
    }
}

impl Exit for AtExit {
    fn has_begun(&self) -> bool {
        BEGUN.load(SeqCst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn older_exit_handlers_see_the_flag() {
        extern "C" fn check() {
            if !AtExit(()).has_begun() {
                std::process::abort();
            }
        }
        // SAFETY: the handler only reads a static.
        assert_eq!(unsafe { libc::atexit(check) }, 0);
        assert!(!AtExit::watch().unwrap().has_begun());
    }
}
