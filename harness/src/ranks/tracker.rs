//! Which call a worker is in, kept where its parent can read it after a crash.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use serde::{Deserialize, Serialize};

use crate::clock::Clock;

/// More threads than this share slots, and may then hide each other's calls.
const THREADS: usize = 64;
const NAME_BYTES: usize = 32;

/// The nanosecond at which the call began, and then its name. All zeroes for none.
type Words = [u64; 1 + NAME_BYTES / 8];
type Slot = [AtomicU64; 1 + NAME_BYTES / 8];
type Slots = [Slot; THREADS];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// As given to [`CallTracker::enter`].
    pub name: String,
    /// How long it had lasted, without the time in which the job was stopped.
    pub age: Duration,
}

/// Notes the call that each thread of a worker is in, with no system call.
#[derive(Clone)]
pub struct CallTracker(Arc<Page>);

struct Page {
    slots: *mut Slots,
    epoch: Instant,
}

// SAFETY: the page holds only atomics.
unsafe impl Send for Page {}
// SAFETY: as for `Send`.
unsafe impl Sync for Page {}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and every reference to it borrowed from `self`.
        let _ = unsafe { munmap(self.slots.cast(), size_of::<Slots>()) };
    }
}

impl CallTracker {
    /// A tracker that a fork shares.
    pub(super) fn new() -> io::Result<Self> {
        let (anywhere, access) = (std::ptr::null_mut(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping, at an address that the kernel chooses.
        let page =
            unsafe { mmap_anonymous(anywhere, size_of::<Slots>(), access, MapFlags::SHARED) };
        let (slots, epoch) = (page?.cast(), Instant::now());
        Ok(Self(Arc::new(Page { slots, epoch })))
    }

    /// Says that this thread is in `call` until the guard is dropped. Calls may nest, and
    /// the innermost shows. 32 bytes of the name are kept.
    pub fn enter(&self, call: &str) -> CallGuard<'_> {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = NEXT.fetch_add(1, Relaxed) % THREADS);

        let mut name = [[0; 8]; NAME_BYTES / 8];
        let kept = &call.as_bytes()[..call.len().min(NAME_BYTES)];
        name.as_flattened_mut()[..kept.len()].copy_from_slice(kept);
        let [a, b, c, d] = name.map(u64::from_ne_bytes);
        let slot = &self.slots()[THREAD.with(|thread| *thread)];
        let outer = replace(slot, [self.0.epoch.elapsed().as_nanos() as u64, a, b, c, d]);
        CallGuard { slot, outer }
    }

    /// The call that has lasted longest. The worker may have written anything here.
    pub(super) fn longest(&self, clock: &mut Clock) -> Option<Call> {
        let words = self
            .slots()
            .iter()
            .map(|slot| slot.each_ref().map(|word| word.load(Relaxed)));
        let [began, name @ ..] = words.filter(|words| words[1] != 0).min()?;
        let name = name.map(u64::to_ne_bytes);
        Some(Call {
            name: String::from_utf8_lossy(name.as_flattened())
                .trim_end_matches('\0')
                .to_owned(),
            age: clock.since(self.0.epoch + Duration::from_nanos(began)),
        })
    }

    fn slots(&self) -> &Slots {
        // SAFETY: the mapping is aligned and long enough, and any bytes are valid atomics.
        unsafe { &*self.0.slots }
    }
}

/// The call that a thread is in, until this is dropped.
#[must_use = "the call ends when this is dropped"]
pub struct CallGuard<'a> {
    slot: &'a Slot,
    outer: Words,
}

impl Drop for CallGuard<'_> {
    fn drop(&mut self) {
        replace(self.slot, self.outer);
    }
}

fn replace(slot: &Slot, mut words: Words) -> Words {
    let mut at = 0;
    // A plain loop, because unoptimised iterators would cost more than the call.
    while at < words.len() {
        words[at] = slot[at].swap(words[at], Relaxed);
        at += 1;
    }
    words
}
