//! Finding a plugin as NCCL finds it.

use std::error::Error;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::ptr;

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};

use super::{AnyTable, LoadError, Loaded};
use crate::Status;
use crate::abi::log::{Levels, LogFn, file_of, host_logger};
use crate::abi::tables::Out;
use crate::abi::{Code, Opaque};
use crate::params::{Env, Params};

/// Unset, to a NET plugin.
const NO_TRAFFIC_CLASS: i32 = -1;

/// A library that may hold plugins. To drop it does not unload it, since a plugin may leave
/// threads and exit handlers behind.
#[derive(Debug)]
pub struct Library {
    entry: PathBuf,
    library: ManuallyDrop<unix::Library>,
}

impl Library {
    /// Opens an entry of `NCCL_RMA_PLUGIN`: a path, a file name for the dynamic
    /// loader to find, `NAME` for `libnccl-rma-NAME.so` or `librccl-rma-NAME.so`, or
    /// `STATIC_PLUGIN` for the program itself.
    ///
    /// # Safety
    ///
    /// This runs the library's code, and trusts its tables to be what their names say.
    /// A plugin dereferences its handles unchecked, so it must be given only live ones.
    pub unsafe fn open(entry: impl AsRef<Path>) -> Result<Self, LoadError> {
        // SAFETY: the same contract.
        unsafe { Self::open_kind(entry.as_ref(), "rma") }
    }

    unsafe fn open_kind(entry: &Path, kind: &str) -> Result<Self, LoadError> {
        let mut reasons = Vec::new();
        for file in files_for(entry, kind) {
            // SAFETY: the caller trusts the library.
            match unsafe { unix::Library::open(file.as_deref(), RTLD_NOW | RTLD_LOCAL) } {
                Ok(library) => {
                    let (entry, library) = (entry.to_owned(), ManuallyDrop::new(library));
                    return Ok(Self { entry, library });
                }
                Err(error) => reasons.push(error.source().unwrap_or(&error).to_string()),
            }
        }
        let (entry, reason) = (entry.to_owned(), reasons.join("; "));
        Err(LoadError::Open { entry, reason })
    }

    /// Closes it, as NCCL does after the last `finalize`.
    ///
    /// # Safety
    ///
    /// Its tables, and all that was made through them, must not be used again.
    pub unsafe fn unload(self) {
        drop(ManuallyDrop::into_inner(self.library));
    }

    /// The RMA tables that it exports, in the order in which NCCL prefers them.
    pub fn tables(&self) -> Vec<AnyTable> {
        let rma = (13..=17).rev().map(|version| ("Rma", version));
        let found = rma.chain([("Gin", 13)]).filter_map(|(kind, version)| {
            let address = self.symbol(&format!("nccl{kind}Plugin_v{version}"))?;
            // SAFETY: whoever opened the library trusts the names of its symbols.
            unsafe { AnyTable::at(address, version) }
        });
        found.collect()
    }

    /// The table that NCCL would take.
    pub fn table(&self) -> Result<AnyTable, LoadError> {
        let newest = self.tables().into_iter().next();
        newest.ok_or_else(|| self.lacks("any of ncclRmaPlugin_v13 to v17, or ncclGinPlugin_v13"))
    }

    /// The table of one version.
    pub fn table_of(&self, version: u32) -> Result<AnyTable, LoadError> {
        let found = self
            .tables()
            .into_iter()
            .find(|table| table.version() == version);
        found.ok_or_else(|| self.lacks(&format!("ncclRmaPlugin_v{version}")))
    }

    /// Initialises the library's NET plugin, as NCCL does before it turns to RMA.
    /// Some RMA plugins share state with theirs, and need that.
    pub fn init_net(&self, comm_id: u64) -> Result<NetPlugin, LoadError> {
        let mut symbols = (11..=12)
            .rev()
            .map(|version| format!("ncclNetPlugin_v{version}"));
        let address = symbols.find_map(|name| self.symbol(&name));
        let address = address.ok_or_else(|| self.lacks("ncclNetPlugin_v11 or v12"))?;
        // SAFETY: the symbol is a NET table, and both versions start alike.
        let table = unsafe { address.cast::<NetTable>().read() };
        let init = table.init.ok_or(LoadError::NullSlot("NET init"))?;
        let devices = table.devices.ok_or(LoadError::NullSlot("NET devices"))?;
        let logger = host_logger(Levels::detect(&Env, file_of(address)));
        let (mut ctx, mut traffic_class, mut count) = (ptr::null_mut(), NO_TRAFFIC_CLASS, 0);
        // SAFETY: the outputs are ours, and the configuration is one `int`.
        let code = unsafe { init(&mut ctx, comm_id, &mut traffic_class, logger, no_profiler) };
        Status::check(code).map_err(|status| LoadError::Call("NET init", status))?;
        // SAFETY: the output is ours.
        let code = unsafe { devices(&mut count) };
        Status::check(code).map_err(|status| LoadError::Call("NET devices", status))?;
        Ok(NetPlugin { ctx })
    }

    fn symbol(&self, name: &str) -> Option<*const c_void> {
        // SAFETY: the address is not dereferenced here.
        let symbol = unsafe { self.library.get::<*const c_void>(name) }.ok()?;
        Some(*symbol).filter(|address| !address.is_null())
    }

    fn lacks(&self, wanted: &str) -> LoadError {
        let (entry, wanted) = (self.entry.clone(), wanted.to_owned());
        LoadError::NoTable { entry, wanted }
    }
}

/// The files to try for `entry`, in order. `None` is the program itself.
fn files_for(entry: &Path, kind: &str) -> Vec<Option<PathBuf>> {
    let name = entry.to_string_lossy();
    if name == "STATIC_PLUGIN" {
        return vec![None];
    }
    let mut files = vec![Some(entry.to_owned())];
    if !(name.contains('/') || name.starts_with("lib") && name.ends_with(".so")) {
        let expand = |host| Some(format!("lib{host}-{kind}-{name}.so").into());
        files.extend(["nccl", "rccl"].map(expand));
    }
    files
}

/// The first slots of a NET table.
#[repr(C)]
struct NetTable {
    name: *const c_void,
    init: Option<unsafe extern "C" fn(Out, u64, *mut i32, LogFn, Profiler) -> Code>,
    devices: Option<unsafe extern "C" fn(*mut i32) -> Code>,
}

type Profiler = extern "C" fn(Out, i32, Opaque, i64, Opaque) -> Code;

extern "C" fn no_profiler(_: Out, _: i32, _: Opaque, _: i64, _: Opaque) -> Code {
    0
}

/// A NET plugin that has been initialised, and stays so until the process ends.
#[derive(Clone, Copy, Debug)]
pub struct NetPlugin {
    /// What its `init` gave.
    pub ctx: Opaque,
}

/// The first plugin that initialises and has a device, among the libraries that
/// `NCCL_RMA_PLUGIN`, `NCCL_GIN_PLUGIN` and `NCCL_NET_PLUGIN` list, in that order.
///
/// # Safety
///
/// As for [`Library::open`], for each of them.
pub unsafe fn discover(params: &dyn Params, comm_id: u64) -> Result<Loaded, LoadError> {
    let mut reasons = Vec::new();
    for kind in ["rma", "gin", "net"] {
        let listed = params.get(&format!("NCCL_{}_PLUGIN", kind.to_uppercase()));
        let list = listed.unwrap_or_else(|| format!("libnccl-{kind}.so,librccl-{kind}.so"));
        if list.eq_ignore_ascii_case("none") {
            continue;
        }
        for entry in list.split(',').filter(|entry| !entry.is_empty()) {
            // SAFETY: the same contract.
            let library = unsafe { Library::open_kind(Path::new(entry), kind) };
            match library.and_then(|library| library.table()?.init(comm_id)) {
                Ok(plugin) => return Ok(plugin),
                Err(reason) => reasons.push(reason),
            }
        }
    }
    Err(LoadError::NoneUsable(reasons))
}
