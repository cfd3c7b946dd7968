//! Rewrites this process's copy of a loaded library.

use std::ffi::{CStr, CString, c_int, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use memmap2::MmapMut;

use super::elf::Symbol;
use super::error::LibraryError;
use super::image::Image;

const PAGE: usize = 4096;
const JUMP_BYTES: usize = 13;

/// `movabs r11, target; jmp r11`. No argument is in `r11`, even in a variadic call.
fn jump(target: usize) -> [u8; JUMP_BYTES] {
    let mut code = [0x49, 0xBB, 0, 0, 0, 0, 0, 0, 0, 0, 0x41, 0xFF, 0xE3];
    code[2..10].copy_from_slice(&target.to_le_bytes());
    code
}

/// Loads a library for good, and returns its address. `scope` is `RTLD_LOCAL` or `RTLD_GLOBAL`.
///
/// # Safety
///
/// This runs the library's constructors.
pub(super) unsafe fn open(path: &CStr, scope: c_int) -> Result<usize, LibraryError> {
    if !cfg!(target_arch = "x86_64") {
        return Err(LibraryError::Machine);
    }
    let mut link_map: *const usize = ptr::null();
    // SAFETY: the caller trusts the library. A `link_map` starts with the load address,
    // and after a failure `dlerror` has a message.
    unsafe {
        // All symbols are bound now, or the loader would overwrite a slot that we patched.
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | scope);
        let out = (&raw mut link_map).cast();
        if handle.is_null() || libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, out) != 0 {
            let why = CStr::from_ptr(libc::dlerror()).to_string_lossy();
            return Err(LibraryError::Load(why.into_owned()));
        }
        Ok(*link_map)
    }
}

/// A library in memory. It is never unloaded, since it has exit handlers.
pub(super) struct Module {
    pub image: Image,
    base: usize,
}

impl Module {
    /// # Safety
    ///
    /// This runs the library's constructors.
    pub unsafe fn load(image: &Image) -> Result<Self, LibraryError> {
        let path = CString::new(image.path.as_os_str().as_bytes()).map_err(io::Error::from)?;
        // The loader knows a library by its path, so that must never come to mean another.
        std::mem::forget(image.clone());
        Ok(Self {
            image: image.clone(),
            // SAFETY: the same contract.
            base: unsafe { open(&path, libc::RTLD_LOCAL) }?,
        })
    }

    pub fn address_of(&self, symbol: &Symbol) -> *mut c_void {
        self.at(symbol.offset)
    }

    pub fn find(&self, name: &str) -> Option<*mut c_void> {
        Some(self.address_of(self.image.symbols.find(name)?))
    }

    fn at(&self, offset: u64) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.base + offset as usize)
    }

    /// Sends calls elsewhere: `target` is asked about each function that the library
    /// defines or imports, and each of its `pfn_` pointers, by the function's name.
    ///
    /// # Safety
    ///
    /// A target must be a function that can replace that one, and no thread may be
    /// inside the library.
    pub unsafe fn redirect(
        &self,
        target: impl Fn(&str) -> Option<usize>,
    ) -> Result<(), LibraryError> {
        let symbols = &self.image.symbols;
        let slot = |offset, to: usize| {
            // SAFETY: it is a pointer to a function of that name.
            unsafe { self.write(offset, &to.to_le_bytes(), libc::PROT_WRITE) }
        };
        for symbol in &symbols.defined {
            if !symbol.is_function {
                let to = symbol.name.strip_prefix("pfn_").and_then(&target);
                to.map_or(Ok(()), |to| slot(symbol.offset, to))?;
            } else if let Some(to) = target(&symbol.name) {
                if symbol.size < JUMP_BYTES as u64 {
                    let why = format!("{} is too short to be replaced", symbol.name);
                    return Err(LibraryError::Unsupported(why));
                }
                // SAFETY: there is room for the jump at the function's start.
                unsafe { self.write(symbol.offset, &jump(to), libc::PROT_EXEC) }?;
            }
        }
        for import in &symbols.imports {
            target(&import.name).map_or(Ok(()), |to| slot(import.offset, to))?;
        }
        Ok(())
    }

    /// Writes `bytes` at `offset`, and leaves the pages readable and with the protection `then`.
    ///
    /// # Safety
    ///
    /// `bytes` must be fit to replace what is at `offset`, with no thread in the library.
    unsafe fn write(&self, offset: u64, bytes: &[u8], then: c_int) -> Result<(), LibraryError> {
        let start = self.at(offset);
        let lead = start.addr() % PAGE;
        let protect = |also: c_int| {
            let (first, length) = (start.wrapping_byte_sub(lead), lead + bytes.len());
            // SAFETY: the pages are the library's, and none of its code is running.
            match unsafe { libc::mprotect(first, length, libc::PROT_READ | also) } {
                0 => Ok(()),
                _ => Err(LibraryError::Load(io::Error::last_os_error().to_string())),
            }
        };
        protect(libc::PROT_WRITE)?;
        // SAFETY: the range was just made writable. The mapping is private.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), start.cast(), bytes.len()) };
        protect(then)
    }
}

/// Makes a function for each of `names`, which ignores its arguments and calls `handler`
/// with the name. They last for ever.
pub(super) fn named_stubs(
    names: &[&str],
    handler: extern "C" fn(&String) -> u32,
) -> Result<Vec<usize>, LibraryError> {
    const STUB_BYTES: usize = 32;
    let mut code = MmapMut::map_anon(names.len().max(1) * STUB_BYTES)?;
    for (stub, name) in code.chunks_mut(STUB_BYTES).zip(names) {
        let name: *const String = Box::leak(Box::new((*name).to_owned()));
        // `movabs rdi, name`
        stub[..2].copy_from_slice(&[0x48, 0xBF]);
        stub[2..10].copy_from_slice(&name.expose_provenance().to_le_bytes());
        stub[10..][..JUMP_BYTES].copy_from_slice(&jump(handler as usize));
    }
    let first = Box::leak(Box::new(code.make_exec()?)).as_ptr().addr();
    Ok((0..names.len()).map(|n| first + n * STUB_BYTES).collect())
}
