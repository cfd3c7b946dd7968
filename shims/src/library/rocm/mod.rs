//! Stands in for ROCm, so that a library which is linked with it loads on a machine without.
//!
//! The dynamic loader takes a library that is loaded already for any that has its name. So each
//! of ROCm's gets an empty one, and the real one is never loaded, even where it is installed.
//! One more library defines the symbols, as the addresses of our own functions.

mod shared_object;

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};

use super::bridge;
use super::elf::Symbols;
use super::error::LibraryError;
use super::patch::{self, named_stubs};

const LIBRARIES: [&str; 4] = ["libamd", "libhip", "libhsa", "libroc"];

/// How the names start in those of ROCm's libraries that may give their symbols no version.
const FUNCTIONS: [&str; 7] = [
    "hip",
    "__hip",
    "hsa_",
    "amdsmi_",
    "rsmi_",
    "rocshmem_",
    "getROCmVersion",
];

/// Calls that only tell a profiler something. They succeed, and do nothing.
const PROFILING: [&str; 2] = ["roctx", "rocprofiler_"];

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether the library is linked with HIP's runtime, and so is taken for RCCL.
pub(super) fn is_hip(symbols: &Symbols) -> bool {
    (symbols.libraries.iter()).any(|name| name.starts_with("libamdhip64.so"))
}

/// Loads what the dynamic loader will look for. A function that has no fake fails, as CUDA's do.
pub(super) fn provide(symbols: &Symbols) -> Result<(), LibraryError> {
    let wanted = symbols.undefined.iter().filter(|it| {
        starts_with_any(&it.library, &LIBRARIES)
            || starts_with_any(&it.name, &FUNCTIONS)
            || starts_with_any(&it.name, &PROFILING)
    });
    let names = Vec::from_iter(wanted.map(|it| it.name.as_str()));
    let stubs = named_stubs(&names, bridge::unfaked)?;
    let define = |(name, stub)| match starts_with_any(name, &PROFILING) {
        true => (name, (bridge::zero as *const ()).expose_provenance()),
        false => (name, ginproof_hip::linked::function(name).unwrap_or(stub)),
    };
    let defined = Vec::from_iter(names.into_iter().zip(stubs).map(define));
    // They can't lie in the libraries below: glibc aborts if a symbol that should have a version
    // has none in the very library that should define it. From any other it takes the symbol.
    load(&shared_object::write("ginproof-rocm", &defined))?;
    let libraries = symbols.libraries.iter();
    let mut libraries = libraries.filter(|name| starts_with_any(name, &LIBRARIES));
    libraries.try_for_each(|name| load(&shared_object::write(name, &[])))
}

fn load(bytes: &[u8]) -> Result<(), LibraryError> {
    // SAFETY: the name is a C string, and a new descriptor is ours alone.
    let mut file = match unsafe { libc::memfd_create(c"rocm".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => return Err(LibraryError::Load(io::Error::last_os_error().to_string())),
        // SAFETY: as above.
        fd => unsafe { File::from_raw_fd(fd) },
    };
    file.write_all(bytes)?;
    let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()));
    // The loader knows a library by its path, so that must never come to mean another.
    std::mem::forget(file);
    // SAFETY: it has no code.
    unsafe { patch::open(&path.map_err(io::Error::from)?, libc::RTLD_GLOBAL) }.map(drop)
}
