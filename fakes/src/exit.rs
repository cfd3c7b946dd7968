//! A process that ends when the test says so.
//!
//! ```
//! use ginproof_fakes::{Rig, exit::FakeExit};
//! use ginproof_seams::exit::Exit;
//!
//! let exit = Rig::new().fake::<FakeExit>();
//! exit.set_begun(true);
//! assert!(exit.has_begun());
//! ```

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ginproof_seams::exit::Exit;

use crate::{Fake, Rig};

/// An [`Exit`]. It stands for a flag and not for a call, so the journal leaves it out.
pub struct FakeExit(AtomicBool);

impl Fake for FakeExit {
    fn attach(_: &Rig) -> Self {
        Self(AtomicBool::new(false))
    }
}

impl FakeExit {
    /// Says whether the process is ending. A test lowers the flag again to clean up.
    pub fn set_begun(&self, begun: bool) {
        self.0.store(begun, Relaxed);
    }
}

impl Exit for FakeExit {
    fn has_begun(&self) -> bool {
        self.0.load(Relaxed)
    }
}
