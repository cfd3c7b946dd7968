//! The fake operating system. Its descriptors are real.
//!
//! ```
//! use ginproof_fakes::{Rig, os::FakeOs};
//!
//! let verdict = Rig::new().run(|rig| _ = rig.fake::<FakeOs>().open());
//! assert_eq!(verdict.to_string(), "leak: fd#0 is still live\n");
//! ```

use std::collections::HashMap;
use std::ffi::CStr;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ginproof_seams::Status;
use ginproof_seams::os::{Fd, Os};
use parking_lot::Mutex;

use crate::storage::{Backing, new_file};
use crate::{Fake, Id, Kind, Ledger, Rig, Show, World, fake_seam};

const FD: Kind = Kind::new("fd");

fn fd_id(fd: Fd) -> Id {
    FD.id(fd.0 as u64)
}

const NAME: &CStr = c"ginproof";

/// A file's device and inode, which tell a descriptor from a later one with the same number.
type FileId = (u64, u64);

/// A descriptor that was handed to the code under test.
struct OpenFile {
    file: FileId,
    /// What it names, if it is a DMA-BUF.
    backing: Option<Arc<Backing>>,
}

/// An [`Os`] that tracks the descriptors which fakes hand out. It notices when
/// compiled code closes one itself, and closes what is left when the rig goes.
pub struct FakeOs {
    world: World,
    page_size: AtomicUsize,
    open: Mutex<HashMap<Fd, OpenFile>>,
}

impl Fake for FakeOs {
    fn attach(rig: &Rig) -> Self {
        Self {
            world: rig.world().clone(),
            page_size: AtomicUsize::new(4096),
            open: Mutex::default(),
        }
    }

    fn finish(&self) {
        let open: Vec<Fd> = self.open.lock().keys().copied().collect();
        open.into_iter().for_each(|fd| self.notice_if_closed(fd));
    }
}

fake_seam! {
    impl Os for FakeOs as "os" {
        PageSize = fn page_size(&self) -> usize => on_page_size;
        Close = unsafe fn close(&self, fd: Fd) -> Result<(), Status> => on_close else close_failed;
    }
}

impl FakeOs {
    /// Sets the page size; 4096 by default.
    pub fn set_page_size(&self, bytes: usize) {
        self.page_size.store(bytes, Relaxed);
    }

    /// A new empty file, which the code under test has to close.
    pub fn open(&self) -> Option<Fd> {
        Some(self.adopt(new_file(NAME, 0)?.into()))
    }

    /// Hands `fd` to the code under test, which has to close it.
    pub fn adopt(&self, fd: OwnedFd) -> Fd {
        self.hand_out(fd, None)
    }

    /// A new DMA-BUF, which keeps `backing` alive while it is open.
    pub(crate) fn open_dmabuf(&self, backing: Arc<Backing>) -> Option<Fd> {
        let file = new_file(NAME, backing.len())?;
        Some(self.hand_out(file.into(), Some(backing)))
    }

    /// What `fd` names, if it is a DMA-BUF.
    pub(crate) fn backing_of(&self, fd: Fd) -> Option<Arc<Backing>> {
        self.open.lock().get(&fd)?.backing.clone()
    }

    fn hand_out(&self, fd: OwnedFd, backing: Option<Arc<Backing>>) -> Fd {
        let fd = Fd(fd.into_raw_fd());
        let file = file_id(fd).unwrap_or_default();
        // The kernel gave this number out again, so its last holder closed it.
        if self
            .open
            .lock()
            .insert(fd, OpenFile { file, backing })
            .is_some()
        {
            self.world.ledger().release(fd_id(fd));
        }
        self.world.ledger().acquire(fd_id(fd));
        fd
    }

    /// Whether `fd` is open. If it is not, that is a finding.
    pub fn require_open(&self, fd: Fd) -> bool {
        self.notice_if_closed(fd);
        self.world.ledger().require_live(fd_id(fd))
    }

    /// The page size for other fakes, with no call in the journal.
    pub(crate) fn current_page_size(&self) -> usize {
        self.page_size.load(Relaxed)
    }

    fn on_page_size(&self, _: PageSize) -> usize {
        self.current_page_size()
    }

    fn on_close(&self, Close { fd }: Close) -> Result<(), Status> {
        self.notice_if_closed(fd);
        let was_open = self.world.ledger().release(fd_id(fd));
        if let Some(open) = self.open.lock().remove(&fd) {
            close_if_ours(fd, open.file);
        }
        was_open.then_some(()).ok_or(Status::System)
    }

    /// On Linux a failed `close` still ends the descriptor, so a retry is a double free.
    fn close_failed(&self, call: Close) {
        let _ = self.on_close(call);
    }

    fn notice_if_closed(&self, fd: Fd) {
        let mut open = self.open.lock();
        if open
            .get(&fd)
            .is_some_and(|open| file_id(fd) != Some(open.file))
        {
            open.remove(&fd);
            self.world.ledger().release(fd_id(fd));
        }
    }
}

impl Drop for FakeOs {
    fn drop(&mut self) {
        self.open
            .get_mut()
            .drain()
            .for_each(|(fd, open)| close_if_ours(fd, open.file));
    }
}

impl Show for Fd {
    fn show(&self, ledger: &Ledger) -> String {
        ledger.name(fd_id(*self))
    }
}

fn file_id(fd: Fd) -> Option<FileId> {
    let mut status = std::mem::MaybeUninit::<libc::stat>::uninit();
    // SAFETY: `fstat` takes any number, and fills `status` when it returns 0.
    let status =
        unsafe { (libc::fstat(fd.0, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    Some((status.st_dev, status.st_ino))
}

/// Another test in this process may have been given the number since.
fn close_if_ours(fd: Fd, file: FileId) {
    if file_id(fd) == Some(file) {
        // SAFETY: the descriptor is still the one that we handed out and now take back.
        drop(unsafe { OwnedFd::from_raw_fd(fd.0) });
    }
}
