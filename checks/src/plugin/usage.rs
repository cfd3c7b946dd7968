//! Finding what a worker holds more of after each cycle of some calls.
//!
//! Caches and pools grow too, but then stop. So usage is compared each time that the number of
//! cycles has doubled, and a leak is what has grown every time. Doubling also shows a list that
//! grows in ever larger steps.

use std::hint::black_box;
use std::{fs, io};

use ginproof_harness::ranks::Worker;
use serde::{Deserialize, Serialize};

/// What is held after this many cycles is taken to be set-up.
const WARM_UP: u64 = 8;

/// What is still growing after this many cycles is a leak.
const MOST_CYCLES: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resource {
    Descriptors,
    Threads,
    Heap,
    /// This includes the stacks of threads that ended and were never joined.
    Mappings,
}

impl Resource {
    /// Each before those that grow along with it.
    pub const ALL: [Self; 4] = [Self::Threads, Self::Descriptors, Self::Heap, Self::Mappings];

    /// Whether this process can see it. A sanitizer's heap, for one, is out of sight.
    pub fn is_measurable(self) -> bool {
        const PROBE: usize = 16 << 10;
        let before = self.held();
        let _probe = black_box(vec![1u8; PROBE]);
        match (self, before, self.held()) {
            (Self::Heap, Ok(before), Ok(after)) => after >= before + PROBE as u64,
            (_, before, _) => before.is_ok(),
        }
    }

    fn held(self) -> io::Result<u64> {
        let entries = |folder| Ok(fs::read_dir(folder)?.count() as u64);
        match self {
            Self::Descriptors => entries("/proc/self/fd"),
            Self::Threads => entries("/proc/self/task"),
            Self::Heap => Ok(heap_in_use()),
            Self::Mappings => {
                let sizes = fs::read_to_string("/proc/self/statm")?;
                let pages = sizes.split(' ').next().unwrap_or_default().parse::<u64>();
                Ok(pages.map_err(io::Error::other)? * rustix::param::page_size() as u64)
            }
        }
    }

    /// The least that counts as growth over `cycles`.
    fn least_growth(self, cycles: u64) -> u64 {
        match self {
            Self::Descriptors | Self::Threads => cycles / WARM_UP,
            Self::Heap => 4 * cycles,
            Self::Mappings => 1024 * cycles,
        }
    }

    /// So much growth that more cycles might run the machine out of it.
    fn plenty(self) -> u64 {
        match self {
            Self::Descriptors | Self::Threads => 100,
            Self::Heap => 128 << 20,
            Self::Mappings => 16 << 30,
        }
    }
}

/// The bytes that glibc's `malloc` has handed out, on all threads.
fn heap_in_use() -> u64 {
    // Small blocks that are freed go to a cache of the thread, and still count as in use. To
    // fill that cache makes its share the same at every look.
    let sizes = (24..=1032).step_by(16).flat_map(|size| [size; 16]);
    drop(black_box(Vec::from_iter(
        sizes.map(Vec::<u8>::with_capacity),
    )));
    // SAFETY: it only reads the allocator's counts. `mallinfo2` would need glibc 2.33.
    let counts = unsafe { libc::mallinfo() };
    counts
        .uordblks
        .wrapping_add(counts.hblkhd)
        .cast_unsigned()
        .into()
}

pub struct Leak {
    pub resource: Resource,
    /// How much, over how many cycles.
    pub text: String,
}

/// A resource that has grown every time so far.
struct Suspect {
    resource: Resource,
    /// `None` if the last look failed, as it does once descriptors have run out.
    held: Option<u64>,
    grown: u64,
}

impl Suspect {
    /// Looks again, after `cycles` more.
    fn has_grown(&mut self, cycles: u64) -> bool {
        let before = std::mem::replace(&mut self.held, self.resource.held().ok());
        let Some((before, after)) = before.zip(self.held) else {
            return self.resource == Resource::Descriptors;
        };
        self.grown += after.saturating_sub(before);
        after >= before + self.resource.least_growth(cycles)
    }

    /// The leak, if that is certain after `cycles` in all.
    fn as_leak(&self, cycles: u64) -> Option<Leak> {
        let Self {
            resource, grown, ..
        } = *self;
        let what = match resource {
            Resource::Descriptors => "descriptors",
            Resource::Threads => "threads",
            Resource::Heap => "bytes of heap",
            Resource::Mappings => "bytes of mapped memory",
        };
        let text = format!("{grown} more {what} after {} cycles", cycles - WARM_UP);
        let is_plenty = cycles > 2 * WARM_UP && grown >= resource.plenty();
        (is_plenty || cycles >= MOST_CYCLES).then_some(Leak { resource, text })
    }
}

/// Runs `cycle` on every rank until it is clear which of `resources` leak on this one.
pub fn find_leaks<E>(
    worker: &Worker,
    resources: &[Resource],
    mut cycle: impl FnMut() -> Result<(), E>,
) -> Result<Vec<Leak>, E> {
    (0..WARM_UP).try_for_each(|_| cycle())?;
    let mut suspects = Vec::with_capacity(resources.len());
    for &resource in resources {
        let (held, grown) = (resource.held().ok(), 0);
        suspects.push(Suspect {
            resource,
            held,
            grown,
        });
    }
    let mut cycles = WARM_UP;
    loop {
        (0..cycles).try_for_each(|_| cycle())?;
        suspects.retain_mut(|suspect| suspect.has_grown(cycles));
        cycles *= 2;
        let leaks = Vec::from_iter(suspects.iter().filter_map(|it| it.as_leak(cycles)));
        let ranks = worker.all_gather(&(leaks.len(), suspects.len()));
        let has_found = ranks.iter().any(|(leaks, _)| *leaks > 0);
        if has_found || ranks.iter().all(|(_, suspects)| *suspects == 0) {
            return Ok(leaks);
        }
    }
}
