//! Where in the program a HIP call was made.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use serde::{Deserialize, Serialize};

/// Enough to get past HIP's inline wrappers and a helper or two of the program's own.
const KEPT: usize = 4;

/// An instruction, by its address in the file that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The program or library.
    pub file: String,
    /// The address as the file has it, before it was loaded.
    pub address: usize,
}

/// The start of `struct link_map`.
#[repr(C)]
struct Loaded {
    bias: usize,
    name: *const c_char,
}

/// The innermost calls on this thread's stack that are outside this library.
pub(crate) fn callers() -> Vec<Frame> {
    let mut stack = [ptr::null_mut(); 32];
    // SAFETY: `stack` has the room that is stated.
    let depth = unsafe { libc::backtrace(stack.as_mut_ptr(), stack.len() as c_int) };
    let ours = loaded_at(callers as *const c_void).map(ptr::from_ref);
    let is_ours = |address: &&*mut c_void| loaded_at(**address).map(ptr::from_ref) == ours;
    // A sanitizer puts a frame of its own around `backtrace`.
    let from_us = stack[..depth as usize].iter().skip_while(|it| !is_ours(it));
    let frames = from_us.filter(|it| !is_ours(it)).filter_map(|&returns_to| {
        let loaded = loaded_at(returns_to)?;
        Some(Frame {
            file: loaded.path()?,
            // The call itself, which may be on an earlier line than what follows it.
            address: returns_to.addr() - loaded.bias - 1,
        })
    });
    frames.take(KEPT).collect()
}

fn loaded_at<'a>(address: *const c_void) -> Option<&'a Loaded> {
    const RTLD_DL_LINKMAP: c_int = 2;
    let mut map = ptr::null_mut();
    // SAFETY: zeroes are a valid `Dl_info`, and `map` stays null unless it is set to the entry
    // of a file, which stays loaded while its code is on our stack.
    unsafe {
        libc::dladdr1(address, &mut std::mem::zeroed(), &mut map, RTLD_DL_LINKMAP);
        map.cast::<Loaded>().as_ref()
    }
}

impl Loaded {
    fn path(&self) -> Option<String> {
        // SAFETY: the loader keeps a C string here, which is empty for the program.
        let path = match unsafe { CStr::from_ptr(self.name) }.to_str().ok()? {
            "" => std::env::current_exe(),
            name => std::path::absolute(name),
        };
        path.ok()?.into_os_string().into_string().ok()
    }
}
