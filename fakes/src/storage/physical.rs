//! Physical GPU memory, which has no pages until it is first read or shared.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::pages::{Pages, new_file, unalias};
use super::view::View;

/// What new memory from the GPU runtime is filled with, so that a missing zeroing shows.
pub const FRESH: u8 = 0xA5;

/// Memory that is shared, or that the CPU can reach, must really be filled with [`FRESH`], which
/// is slow. Past this offset it holds zeros.
const SHARED_POISON_BYTES: usize = 16 << 20;

/// Lies after memory that the CPU can reach, so that two such blocks are never side by side.
const GAP: usize = 4096;

/// One allocation, which may be mapped at many addresses, and in many processes.
pub(crate) struct Physical {
    bytes: usize,
    /// Where the CPU has it, if the program may use it there.
    address: Option<u64>,
    state: Mutex<State>,
}

struct State {
    /// The same for all that share these bytes: once there is a file, its inode.
    identity: u64,
    pages: Option<View>,
    /// Runs of one value that are not written yet, by start: their end and the value.
    /// The pages under them are still zero.
    unwritten: BTreeMap<usize, (usize, u8)>,
    is_shared: bool,
    /// What the pages are shared through, unless they were imported.
    file: Option<File>,
}

impl Physical {
    /// Memory that reads as [`FRESH`].
    pub fn new(bytes: usize) -> Self {
        // Above any inode.
        static NEXT: AtomicU64 = AtomicU64::new(1 << 63);
        let state = Mutex::new(State {
            identity: NEXT.fetch_add(1, Relaxed),
            pages: None,
            unwritten: BTreeMap::from([(0, (bytes, FRESH))]),
            is_shared: false,
            file: None,
        });
        Self {
            bytes,
            address: None,
            state,
        }
    }

    /// Memory that the program may use at its [`Physical::address`].
    pub fn in_reach(bytes: usize) -> Option<Self> {
        let pages = View::of(Pages::map(bytes.checked_add(GAP)?)?);
        pages.part(0, bytes.min(SHARED_POISON_BYTES))?.fill(FRESH);
        let mut physical = Self::new(bytes);
        physical.address = Some(pages.as_ptr().expose_provenance() as u64);
        let state = physical.state.get_mut();
        (state.pages, state.unwritten) = (Some(pages), BTreeMap::new());
        Some(physical)
    }

    /// The addresses of memory that was in reach. Unless work or a test still uses it, the CPU
    /// faults on them from now on.
    pub fn revoke(this: Arc<Self>) -> Option<Arc<Pages>> {
        let address = this.address?;
        let pages = Arc::clone(this.state.lock().pages.as_ref()?.pages());
        drop(this);
        if Arc::strong_count(&pages) == 1 {
            // SAFETY: the pages are ours, and no view of them is left.
            unsafe { unalias(address, pages.len()) };
        }
        Some(pages)
    }

    /// Nobody can open it from now on, though queued work or a backing object still holds it.
    pub fn withdraw(&self) {
        self.state.lock().file = None;
    }

    pub fn address(&self) -> Option<u64> {
        self.address
    }

    pub fn identity(&self) -> u64 {
        self.state.lock().identity
    }

    /// The memory behind a file from [`Physical::export`], of this process or another.
    pub fn import(file: &File) -> Option<Self> {
        let bytes = usize::try_from(file.metadata().ok()?.len()).ok()?;
        let pages = View::of(Pages::reserve(bytes)?);
        pages.share(file)?;
        let state = Mutex::new(State {
            identity: file.metadata().ok()?.ino(),
            pages: Some(pages),
            unwritten: BTreeMap::new(),
            is_shared: true,
            file: None,
        });
        Some(Self {
            bytes,
            address: None,
            state,
        })
    }

    /// Whether a link in `/proc/PID/fd` with this target is to a file of ours.
    pub fn is_file(target: &Path) -> bool {
        target == Path::new("/memfd:ginproof-gpu (deleted)")
    }

    pub fn len(&self) -> usize {
        self.bytes
    }

    pub fn view(&self, range: Range<usize>) -> Option<View> {
        let mut state = self.state.lock();
        let pages = state.pages(self.bytes)?;
        for (run, value) in state.take_unwritten(range.clone()) {
            if value != 0 {
                pages.part(run.start, run.len())?.fill(value);
            }
        }
        pages.part(range.start, range.len())
    }

    pub fn fill(&self, range: Range<usize>, value: u8) {
        let mut state = self.state.lock();
        state.take_unwritten(range.clone());
        if let Some(pages) = &state.pages {
            pages
                .part(range.start, range.len())
                .inspect(|part| part.fill(value));
        } else {
            state.unwritten.insert(range.start, (range.end, value));
        }
    }

    /// All of the memory, in pages that can be mapped a second time.
    pub fn shared(&self) -> Option<View> {
        let mut state = self.state.lock();
        let pages = state.pages(self.bytes)?;
        if !state.is_shared {
            let file = new_file(c"ginproof-gpu", self.bytes)?;
            let mut written = 0;
            let runs = state.unwritten.iter().map(|(&start, &run)| (start, run));
            for (start, (end, value)) in runs.chain([(self.bytes, (self.bytes, 0))]) {
                let bytes = pages.part(written, start - written)?.read();
                file.write_all_at(&bytes, written as u64).ok()?;
                let filled = match value {
                    0 => 0,
                    FRESH => end.min(SHARED_POISON_BYTES).saturating_sub(start),
                    _ => end - start,
                };
                file.write_all_at(&vec![value; filled], start as u64).ok()?;
                written = end;
            }
            pages.share(&file)?;
            state.unwritten.clear();
            state.identity = file.metadata().ok()?.ino();
            (state.is_shared, state.file) = (true, Some(file));
        }
        Some(pages)
    }

    /// Calls `with` on the file that holds the memory. Imported memory has none.
    pub fn export<T>(&self, with: impl FnOnce(&File) -> Option<T>) -> Option<T> {
        self.shared()?;
        with(self.state.lock().file.as_ref()?)
    }
}

impl State {
    fn pages(&mut self, bytes: usize) -> Option<View> {
        if self.pages.is_none() {
            self.pages = Some(View::of(Pages::reusable(bytes)?));
        }
        self.pages.clone()
    }

    /// Cuts `range` out of the unwritten runs, and returns what was cut.
    fn take_unwritten(&mut self, range: Range<usize>) -> Vec<(Range<usize>, u8)> {
        let before_end = self.unwritten.range(..range.end).rev();
        let overlapping: Vec<_> = before_end
            .map(|(&start, &(end, value))| (start..end, value))
            .take_while(|(run, _)| run.end > range.start)
            .collect();
        let cut = |(run, value): (Range<usize>, u8)| {
            self.unwritten.remove(&run.start);
            for rest in [run.start..range.start, range.end..run.end] {
                if !rest.is_empty() {
                    self.unwritten.insert(rest.start, (rest.end, value));
                }
            }
            (run.start.max(range.start)..run.end.min(range.end), value)
        };
        overlapping.into_iter().map(cut).collect()
    }
}
