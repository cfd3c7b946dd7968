//! The heap blocks and file descriptors that a process leaves behind when it exits.
//!
//! Many programs leave some on purpose, so `ginproof torture` compares them with those of a run
//! with no fault.

use std::ffi::c_void;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::stack::{self, Frame};

/// The file of the library that keeps track of the heap.
pub(crate) const TRACKER: &str = "libginproof-heap.so";

/// What a process has left behind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leftovers {
    /// `None` if the tracker ran out of memory, or could not read `/proc`.
    pub heap: Option<Vec<LostBlocks>>,
    /// What each open descriptor is for, as `/proc/self/fd` has it. `None` if that is unreadable.
    pub descriptors: Option<Vec<String>>,
}

/// The heap blocks from one call stack that no global or thread-local variable reaches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostBlocks {
    /// Where they were allocated.
    pub stack: Vec<Frame>,
    /// How many there are.
    pub count: usize,
    /// Their size in all.
    pub bytes: usize,
}

/// Writes the tracker into `folder`, and returns the path to preload.
pub fn export_tracker(folder: &Path) -> io::Result<PathBuf> {
    let library = include_bytes!(concat!(env!("OUT_DIR"), "/tracker.so"));
    let path = folder.join(TRACKER);
    std::fs::write(&path, library).map(|()| path)
}

impl Leftovers {
    /// For one call, at exit. `logs` is the folder that this process logs to.
    pub(crate) fn of_this_process(logs: &Path) -> Self {
        Self {
            heap: lost_blocks(),
            descriptors: open_descriptors(logs).ok(),
        }
    }
}

/// There are none without the tracker, as when a script has replaced `LD_PRELOAD`.
fn lost_blocks() -> Option<Vec<LostBlocks>> {
    type Sites = Vec<(Vec<usize>, usize, usize)>;
    type Each = extern "C" fn(&mut Sites, usize, usize, *const usize, usize);
    type Search = extern "C" fn(Each, &mut Sites) -> bool;

    // The tracker holds its lock here, so this must not take the loader's to name a frame.
    extern "C" fn add(all: &mut Sites, count: usize, bytes: usize, frames: *const usize, n: usize) {
        // SAFETY: the tracker passes `n` return addresses.
        let frames = unsafe { std::slice::from_raw_parts(frames, n) };
        all.push((frames.to_vec(), count, bytes));
    }

    // SAFETY: the name is a C string, and `tracker.c` gives the function this type.
    let search = unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"ginproof_heap_lost".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Search>>(symbol)
    };
    let mut sites = Sites::new();
    let is_complete = search.is_none_or(|search| search(add, &mut sites));
    let lost = sites.into_iter().map(|(frames, count, bytes)| LostBlocks {
        stack: frames.into_iter().filter_map(stack::frame_at).collect(),
        count,
        bytes,
    });
    is_complete.then(|| lost.collect())
}

fn open_descriptors(logs: &Path) -> io::Result<Vec<String>> {
    // Torture has a sanitizer write its reports beside the logs.
    let tortures = logs.join("..").canonicalize()?;
    // Not `self`, which has none once the main thread has ended.
    let folder = Path::new("/proc/thread-self/fd").canonicalize()?;
    let mut targets = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        // Programs close their standard streams only if they get as far as succeeding.
        let is_standard = matches!(entry.file_name().to_str(), Some("0" | "1" | "2"));
        let target = entry.path().read_link().ok();
        let target =
            target.filter(|it| !is_standard && *it != folder && !it.starts_with(&tortures));
        targets.extend(target.map(|it| it.to_string_lossy().into_owned()));
    }
    // These are the fake's memory, and its exports, which the rig reports.
    targets.retain(|it| !it.starts_with("/memfd:ginproof-"));
    Ok(targets)
}
