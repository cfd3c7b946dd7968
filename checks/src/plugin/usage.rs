//! Finding what a worker holds more of after each cycle of some calls.
//!
//! Caches and pools grow too, but then stop. So usage is compared each time that the number of
//! cycles has doubled, and a leak is what has grown every time. Doubling also shows a list that
//! grows in ever larger steps.

use std::hint::black_box;
use std::{fmt, fs, io};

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
    grown: u64,
    cycles: u64,
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { grown, cycles, .. } = self;
        let what = match self.resource {
            Resource::Descriptors => "descriptors",
            Resource::Threads => "threads",
            Resource::Heap => "bytes of heap",
            Resource::Mappings => "bytes of mapped memory",
        };
        write!(f, "{grown} more {what} after {cycles} more cycles")
    }
}

/// Runs `cycle` on every rank until it is clear which of `resources` leak on this one.
pub fn find_leaks<E>(
    worker: &Worker,
    resources: &[Resource],
    mut cycle: impl FnMut() -> Result<(), E>,
) -> Result<Vec<Leak>, E> {
    // A look that fails has run out of descriptors.
    let look = |resource: Resource| resource.held().ok();
    (0..WARM_UP).try_for_each(|_| cycle())?;
    let new = |&resource| {
        (
            Leak {
                resource,
                grown: 0,
                cycles: 0,
            },
            None,
        )
    };
    let mut suspects: Vec<(Leak, Option<u64>)> = resources.iter().map(new).collect();
    for (leak, held) in &mut suspects {
        *held = look(leak.resource);
    }
    let mut cycles = WARM_UP;
    loop {
        (0..cycles).try_for_each(|_| cycle())?;
        suspects.retain_mut(|(leak, held)| {
            let before = std::mem::replace(held, look(leak.resource));
            let Some((before, after)) = before.zip(*held) else {
                return leak.resource == Resource::Descriptors;
            };
            let grown = after.saturating_sub(before);
            (leak.grown, leak.cycles) = (leak.grown + grown, leak.cycles + cycles);
            grown >= leak.resource.least_growth(cycles)
        });
        cycles *= 2;
        let is_sure = |leak: &Leak| {
            cycles >= MOST_CYCLES || cycles > 2 * WARM_UP && leak.grown >= leak.resource.plenty()
        };
        let has_found = suspects.iter().any(|(leak, _)| is_sure(leak));
        let all = worker.all_gather(&(has_found, suspects.is_empty()));
        if all.iter().any(|(has_found, _)| *has_found) || all.iter().all(|(_, is_clear)| *is_clear)
        {
            let leaks = suspects.into_iter().map(|(leak, _)| leak);
            return Ok(leaks.filter(is_sure).collect());
        }
    }
}
