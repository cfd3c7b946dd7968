//! A build of `scripts/gpu/kernels.cu`, and the records that it reads.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use ginproof_fakes::Rig;
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Hip, HipError, HostFlags};
use ginproof_seams::rma::Mr;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

const INTERFACE: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u64)]
pub(super) enum Op {
    #[default]
    Put,
    PutValue,
    Get,
    Flush,
    WaitSignal,
    WaitCounter,
    WaitWord,
    ResetSignal,
    ResetCounter,
    Copy,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u64)]
pub(super) enum SignalKind {
    #[default]
    None,
    Indexed,
    Addressed,
}

/// An offset in a window, or with no window an id or an address.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Place {
    pub window: u64,
    pub offset: u64,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct RawStep {
    pub op: Op,
    pub context: u64,
    pub peer: u64,
    pub to: Place,
    pub from: Place,
    pub size: u64,
    pub value: u64,
    pub signal_kind: SignalKind,
    pub signal: Place,
    pub adds: u64,
    pub signal_value: u64,
    pub strong: u64,
    pub counted: u64,
    pub counter: u64,
    /// The one output: what a wait read last.
    pub seen: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Program {
    pub contexts: u64,
    pub rank: u64,
    pub ranks: u64,
    pub steps: u64,
    pub count: u64,
}

/// How [`Kernels::time_puts`] issues its puts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pace {
    /// From this many threads, as fast as their credits allow.
    Threads(u32),
    /// From one thread, which waits for each put's counter.
    InTurn,
}

/// Kernels that were compiled from the device headers of one NCCL release.
#[derive(Clone, Copy)]
pub struct Kernels {
    nccl: u32,
    layout: i32,
    run: unsafe extern "C" fn(programs: u64, threads: u32) -> u32,
    time_puts: unsafe extern "C" fn(u64, u64, u32, u32, bool, u64) -> u32,
}

impl Kernels {
    /// Loads the library, which is never unloaded. Print an error after the file's name.
    ///
    /// # Safety
    ///
    /// This runs the library's code, and trusts its symbols to be those of `kernels.cu`.
    pub unsafe fn load(file: &Path) -> Result<Self, String> {
        // Absolute, or the dynamic loader would search for some other file of that name.
        let file = std::path::absolute(file).map_err(|error| format!("cannot be read: {error}"))?;
        // SAFETY: the caller trusts the library.
        let library = unsafe { Library::open(Some(&file), RTLD_NOW | RTLD_LOCAL) };
        let library = library
            .map_err(|error| format!("cannot be loaded: {}", error.source().unwrap_or(&error)))?;
        let library = Box::leak(Box::new(library));
        let foreign = |_| "is not a build of ginproof's kernels.cu".to_owned();
        // SAFETY: the symbols have these types, the array's length once its first word has
        // been checked, and the library stays loaded.
        unsafe {
            let about: *const u32 = *library.get("ginproofKernels").map_err(foreign)?;
            if *about != INTERFACE || *about.add(3) as usize != size_of::<RawStep>() {
                return Err("was built from the kernels.cu of another ginproof".into());
            }
            let [_, nccl, context_bytes] = *about.cast::<[u32; 3]>();
            Ok(Self {
                nccl,
                layout: match context_bytes {
                    48 => 1,
                    72 => 2,
                    80 => 3,
                    other => {
                        return Err(format!("has a GPU context of {other} bytes, a new layout"));
                    }
                },
                run: *library.get("ginproofRun").map_err(foreign)?,
                time_puts: *library.get("ginproofTimePuts").map_err(foreign)?,
            })
        }
    }

    /// The release whose headers they come from, such as `2.32.7`.
    pub fn release(&self) -> String {
        let code = self.nccl;
        format!("{}.{}.{}", code / 10_000, code / 100 % 100, code % 100)
    }

    /// The layout of GPU context that they read.
    pub fn layout(&self) -> i32 {
        self.layout
    }

    /// How long each thread's `puts` puts of 8 bytes take, to rank 0 of 1 and on counter 0,
    /// by the GPU's clock. `None` if the counter never has them all.
    ///
    /// # Safety
    ///
    /// `contexts` must be live contexts of [`Kernels::layout`] with a counter, on which another
    /// thread makes progress, and `window` must have 8 bytes for each thread and 8 more.
    pub unsafe fn time_puts(
        &self,
        hip: &dyn Hip,
        contexts: DevicePtr,
        window: Mr,
        pace: Pace,
        puts: u32,
    ) -> Result<Option<Duration>, HipError> {
        let (threads, in_turn) = match pace {
            Pace::Threads(threads) => (threads, false),
            Pace::InTurn => (1, true),
        };
        let word = hip.host_malloc(8, HostFlags::MAPPED)?;
        let word = word.ok_or(HipError::OUT_OF_MEMORY)?;
        // SAFETY: the caller vouches for the rest, and the word is ours until the kernel ends.
        let (code, nanoseconds) = unsafe {
            let code =
                (self.time_puts)(contexts.0, window.0, threads, puts, in_turn, word.address());
            let nanoseconds = word.0.cast::<u64>().read_volatile();
            hip.host_free(word)?;
            (code, nanoseconds)
        };
        check(code).map(|()| (nanoseconds != 0).then(|| Duration::from_nanos(nanoseconds)))
    }

    /// Runs a thread for each of the programs at `programs`, and waits for them all.
    ///
    /// # Safety
    ///
    /// Every address in them must be live, and good for what its step does.
    pub(super) unsafe fn run(&self, programs: u64, threads: usize) -> Result<(), HipError> {
        // SAFETY: the same contract.
        check(unsafe { (self.run)(programs, threads as u32) })
    }

    /// Makes these the kernels of the cases on `rig`.
    pub fn choose_for(self, rig: &Rig) {
        crate::rig_local::set(rig, self);
    }
}

fn check(code: u32) -> Result<(), HipError> {
    match code {
        0 => Ok(()),
        _ => Err(HipError(code)),
    }
}
