//! Finding an entry point by its name.

use std::ffi::{CString, c_char, c_void};

use ginproof_fakes::hip::FakeHip;
use ginproof_seams::hip::HipError;

use super::arguments::{INVALID, In, Out, require};
use super::macros::recorded_entry_points;
use crate::linked;

/// `hipEnablePerThreadDefaultStream`.
const PER_THREAD: u64 = 2;
/// The first version with the records that we have.
const RECORDS_OF_HIP_6: i32 = 600;

recorded_entry_points!(
    #[also("hipGetProcAddress_spt")]
    fn hipGetProcAddress(
        _hip: &FakeHip,
        name: In<c_char>,
        function: Out<*const c_void>,
        version: i32,
        flags: u64,
        status: Out<u32>,
    ) {
        look_up(&name.string()?, version, flags, function, status)
    }

    #[also("hipGetDriverEntryPoint_spt")]
    fn hipGetDriverEntryPoint(
        _hip: &FakeHip,
        name: In<c_char>,
        function: Out<*const c_void>,
        flags: u64,
        status: Out<u32>,
    ) {
        look_up(&name.string()?, RECORDS_OF_HIP_6, flags, function, status)
    }
);

fn look_up(
    name: &str,
    version: i32,
    flags: u64,
    function: Out<*const c_void>,
    status: Out<u32>,
) -> Result<(), HipError> {
    require(flags <= PER_THREAD)?;
    let is_per_thread =
        flags == PER_THREAD || (flags == 0 && crate::entry::current_name().ends_with("_spt"));
    let suffixes = [
        ("R0600", version >= RECORDS_OF_HIP_6),
        ("_spt", is_per_thread),
        ("", name.starts_with("hip")),
    ];
    let found = (suffixes.into_iter().filter(|it| it.1))
        .find_map(|(suffix, _)| own_symbol(&format!("{name}{suffix}")));
    status.set_if_wanted(found.is_none().into());
    function.set(|| {
        found
            .ok_or(INVALID)
            .inspect_err(|_| function.set_if_wanted(std::ptr::null()))
    })
}

/// This library's, even if the program has loaded it privately or has a function of that name.
fn own_symbol(name: &str) -> Option<*const c_void> {
    if linked::is_in_use() {
        return linked::function(name).map(std::ptr::with_exposed_provenance);
    }
    let name = CString::new(name).ok()?;
    // SAFETY: zeroes are a valid `Dl_info`, the names are C strings, and the library is loaded.
    let symbol = unsafe {
        let mut own: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(own_symbol as *const c_void, &raw mut own);
        libc::dlsym(
            libc::dlopen(own.dli_fname, libc::RTLD_NOW | libc::RTLD_NOLOAD),
            name.as_ptr(),
        )
    };
    (!symbol.is_null()).then_some(symbol.cast_const())
}
