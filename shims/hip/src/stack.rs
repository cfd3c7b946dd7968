//! The program's part of this thread's stack.

use std::ffi::{CStr, c_int, c_void};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::leftovers::TRACKER;

/// Enough to tell the callers of a program's own wrappers apart, and few enough that a recursion
/// makes few call sites.
const KEPT: usize = 12;

/// An instruction, by its address in the file that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The program or library.
    pub file: String,
    /// The address as the file has it, before it was loaded.
    pub address: usize,
}

/// A function that is on the stack.
pub(crate) struct Step<'a> {
    /// Where it goes on.
    pub returns_to: usize,
    /// The word of the stack that holds that address, on a processor whose calls push it.
    pub slot: usize,
    /// The file and the address of a [`Frame`], if the function is the program's.
    pub place: Option<(&'a str, usize)>,
}

impl Step<'_> {
    pub fn frame(&self) -> Option<Frame> {
        let (file, address) = self.place?;
        let file = std::path::absolute(file).ok()?.into_os_string();
        let file = file.into_string().ok()?;
        Some(Frame { file, address })
    }
}

/// The innermost calls on this thread's stack that the program made.
pub(crate) fn callers() -> Vec<Frame> {
    let mut frames = Vec::new();
    walk(&mut |step| frames.extend(step.frame()));
    frames
}

/// The call that returns to this address, if the program made it.
pub(crate) fn frame_at(returns_to: usize) -> Option<Frame> {
    let step = Step {
        returns_to,
        slot: 0,
        place: place_of(returns_to - 1),
    };
    step.frame()
}

/// The loader has no name for the program itself.
static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    let path = std::env::current_exe().unwrap_or_default();
    path.to_string_lossy().into_owned()
});

type Trace = extern "C" fn(context: *mut c_void, argument: *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(trace: Trace, argument: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, is_interrupted: *mut c_int) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// Visits the stack, innermost first. Only its first use allocates, so a signal handler may call
/// it after that.
pub(crate) fn walk(visit: &mut dyn FnMut(Step<'_>)) {
    struct Walk<'a> {
        visit: &'a mut dyn FnMut(Step<'_>),
        kept: usize,
    }

    extern "C" fn trace(context: *mut c_void, walk: *mut c_void) -> c_int {
        const STOP: c_int = 5;
        let mut is_interrupted = 0;
        // SAFETY: the context is the unwinder's, and the argument is the `Walk` below.
        let (walk, returns_to, top) = unsafe {
            let returns_to = _Unwind_GetIPInfo(context, &raw mut is_interrupted);
            let walk = &mut *walk.cast::<Walk<'_>>();
            (walk, returns_to, _Unwind_GetCFA(context))
        };
        if returns_to == 0 {
            return STOP;
        }
        // The call itself, which may be on an earlier line than what follows it.
        let place = place_of(returns_to - usize::from(is_interrupted == 0));
        walk.kept += usize::from(place.is_some());
        (walk.visit)(Step {
            returns_to,
            slot: top.wrapping_sub(size_of::<usize>()),
            place,
        });
        if walk.kept == KEPT { STOP } else { 0 }
    }

    LazyLock::force(&PROGRAM);
    let mut walk = Walk { visit, kept: 0 };
    // SAFETY: `trace` takes a `Walk`, which outlives the call.
    unsafe { _Unwind_Backtrace(trace, (&raw mut walk).cast()) };
}

/// `None` in our libraries, the C library and a sanitizer's runtime.
fn place_of<'a>(address: usize) -> Option<(&'a str, usize)> {
    // Not `dladdr`, which searches all of a file's symbols.
    extern "C" fn look(file: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader describes a file that stays loaded while its code is on our stack,
        // and the argument is the pair below.
        let (file, segments, name, (address, found)) = unsafe {
            let file = &*file;
            let segments = std::slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into());
            let search = &mut *search.cast::<(usize, Option<(&str, usize)>)>();
            (file, segments, CStr::from_ptr(file.dlpi_name), search)
        };
        let in_file = |address: usize| (address as u64).wrapping_sub(file.dlpi_addr);
        let holds = |address| {
            let mut loaded = segments.iter().filter(|it| it.p_type == libc::PT_LOAD);
            loaded.any(|it| in_file(address).wrapping_sub(it.p_vaddr) < it.p_memsz)
        };
        let is_here = holds(*address);
        if is_here && !holds(look as *const () as usize) {
            *found = name.to_str().ok().zip(Some(in_file(*address) as usize));
        }
        is_here.into()
    }

    let mut search = (address, None::<(&str, usize)>);
    // SAFETY: `look` takes such a pair, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(look), (&raw mut search).cast()) };
    let (file, address) = search.1?;
    let name = file.rsplit('/').next()?;
    let runtimes = ["libc.so", "libasan.", "liblsan.", "libtsan.", "libubsan."];
    let is_a_runtime = name == TRACKER || runtimes.iter().any(|it| name.starts_with(it));
    (!is_a_runtime).then_some((if file.is_empty() { &PROGRAM } else { file }, address))
}
