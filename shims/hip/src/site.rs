//! Call sites: a HIP function, and the stack that it is called with.
//!
//! Unwinding takes many times as long as a fake call. So the words of the stack that held the
//! return addresses are remembered, and a later call only reads them again.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::process::Process;
use crate::source::Sources;
use crate::stack::{self, Frame};

/// How many hexadecimal digits the id of a site has.
pub(crate) const ID_DIGITS: usize = 12;

/// A HIP function, and the stack that it is called with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// The same in every run of one build of the program, wherever its files are.
    pub id: u64,
    /// The HIP function.
    pub function: String,
    /// Its callers in the program, innermost first.
    pub stack: Vec<Frame>,
}

impl Site {
    fn new(function: &str, stack: Vec<Frame>) -> Self {
        let frames = stack.iter().flat_map(|Frame { file, address }| {
            let name = file.rsplit('/').next().unwrap_or(file);
            name.bytes().chain(address.to_le_bytes())
        });
        // FNV-1a, since the standard library's hashes may change.
        let add = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let bytes = function.bytes().chain(frames);
        Self {
            id: bytes.fold(0xcbf2_9ce4_8422_2325, add) >> (64 - 4 * ID_DIGITS),
            function: function.to_owned(),
            stack,
        }
    }
}

/// A site that this process has called from. It displays as its lines of the source.
pub(crate) struct KnownSite {
    pub site: Site,
    /// Its place in [`all`].
    pub index: u32,
    /// How many calls that can fail it has made on the process's rig.
    pub calls: AtomicUsize,
    /// The number of the last of them.
    pub last_call: AtomicUsize,
    lines: OnceLock<String>,
}

impl fmt::Display for KnownSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Torture reads the debug information once for all of its runs.
        if Process::get().is_under_torture() {
            return Ok(());
        }
        let read = || Sources::default().of(&self.site.stack).unwrap_or_default();
        f.write_str(self.lines.get_or_init(read))
    }
}

/// The stacks that have been seen below one stack pointer.
#[derive(Default)]
struct Stacks {
    /// Set where a stack ends.
    site: Option<&'static KnownSite>,
    /// Otherwise the word that holds the next return address.
    slot: usize,
    /// What has been found there, in order, and how each stack goes on.
    return_addresses: Vec<usize>,
    callers: Vec<Stacks>,
}

impl Stacks {
    fn find(&self) -> Option<&'static KnownSite> {
        let mut stacks = self;
        while stacks.site.is_none() {
            // SAFETY: the stack pointer and all inner return addresses are as they were when this
            // slot was on the stack, so the function that owns it is there again.
            let returns_to = unsafe { read(stacks.slot) };
            stacks = &stacks.callers[stacks.return_addresses.binary_search(&returns_to).ok()?];
        }
        stacks.site
    }

    fn add(&mut self, steps: &[(usize, usize)], site: &'static KnownSite) {
        let mut stacks = self;
        for &(slot, returns_to) in steps {
            // A frame with `alloca` in it has no fixed size.
            if stacks.slot != slot {
                *stacks = Self::default();
                stacks.slot = slot;
            }
            let found = stacks.return_addresses.binary_search(&returns_to);
            let place = found.unwrap_or_else(|place| {
                stacks.return_addresses.insert(place, returns_to);
                stacks.callers.insert(place, Self::default());
                place
            });
            stacks = &mut stacks.callers[place];
        }
        stacks.site = Some(site);
    }
}

/// # Safety
///
/// `slot` must be a word of a live stack.
unsafe fn read(slot: usize) -> usize {
    // SAFETY: by the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<usize>(slot).read_volatile() }
}

struct Known {
    in_order: Vec<&'static KnownSite>,
    by_id: BTreeMap<u64, &'static KnownSite>,
    /// By the stack pointer and the address of the function's name.
    stacks: BTreeMap<(usize, usize), Stacks>,
}

static KNOWN: Mutex<Known> = Mutex::new(Known {
    in_order: Vec::new(),
    by_id: BTreeMap::new(),
    stacks: BTreeMap::new(),
});

/// The site of the call to `function` that this thread is making.
#[inline(never)]
pub(crate) fn current(function: &'static str) -> &'static KnownSite {
    let pointer = std::ptr::from_ref(std::hint::black_box(&function)).addr();
    let key = (pointer, function.as_ptr().addr());
    let seen = KNOWN.lock().stacks.get(&key).and_then(Stacks::find);
    // With no lock held, since unwinding takes the loader's.
    seen.unwrap_or_else(|| unwind(function, key))
}

#[cold]
fn unwind(function: &str, key: (usize, usize)) -> &'static KnownSite {
    let (mut frames, mut steps) = (Vec::new(), Vec::new());
    stack::walk(&mut |step| {
        frames.extend(step.frame());
        if step.slot > key.0 || step.place.is_some() {
            steps.push((step.slot, step.returns_to));
        }
    });
    let (site, known) = (Site::new(function, frames), &mut *KNOWN.lock());
    let site = *known.by_id.entry(site.id).or_insert_with(|| {
        let site = Box::leak(Box::new(KnownSite {
            site,
            index: known.in_order.len() as u32,
            calls: AtomicUsize::new(0),
            last_call: AtomicUsize::new(0),
            lines: OnceLock::new(),
        }));
        known.in_order.push(site);
        site
    });
    // SAFETY: the unwinder found each slot on the stack, in a function that has not returned.
    if (steps.iter()).all(|&(slot, returns_to)| unsafe { read(slot) } == returns_to) {
        known.stacks.entry(key).or_default().add(&steps, site);
    }
    site
}

/// Every site so far, oldest first.
pub(crate) fn all() -> Vec<&'static KnownSite> {
    KNOWN.lock().in_order.clone()
}

pub(crate) fn by_index(index: u32) -> Option<&'static KnownSite> {
    KNOWN.lock().in_order.get(index as usize).copied()
}
