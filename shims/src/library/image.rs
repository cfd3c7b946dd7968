//! A library that has been read and accepted, and not yet loaded.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ginproof_seams::abi::gin::table::TableV14;
use ginproof_seams::abi::tables::{Table, V13};
use memmap2::Mmap;

use super::elf::Symbols;
use super::error::LibraryError;
use super::older::{Fields, Functions, create_symbol};
use super::{rocm, wheel};

pub(super) const GIN_TABLE: &str = "ncclGinProxy";
pub(super) const RMA_POINTER: &str = "_ZL10rmaBackend";
/// Where a proxy of GIN v13 keeps its plugin.
pub(super) const GIN_POINTER: &str = "_ZL10ginBackend";

/// What a library's symbols say of its proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interface {
    /// The version of its GIN table.
    pub gin: u32,
    /// The version of the RMA table that it is given. Before GIN v14 a proxy calls a GIN plugin,
    /// which is made of an RMA table of version 14.
    pub rma: u32,
    /// The newest layout of GPU context that it writes.
    pub layouts: i32,
    /// Whether it calls HIP, as RCCL does, and not CUDA.
    pub hip: bool,
}

/// An NCCL or RCCL library with a GIN host proxy that we can drive.
#[derive(Clone, Debug)]
pub struct Image {
    /// For the dynamic loader.
    pub(super) path: PathBuf,
    /// Keeps `path` valid, if the library came out of a wheel.
    _file: Arc<File>,
    pub(super) symbols: Arc<Symbols>,
    interface: Interface,
    /// For a proxy that has no table, and takes a communicator.
    pub(super) fields: Option<Fields>,
}

impl Image {
    /// Reads a shared library, or the wheel that holds one. What it is called doesn't matter.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, LibraryError> {
        // The path is made absolute, or the loader would search for another file of that name.
        let mut path = std::path::absolute(path)?;
        match fs::metadata(&path)? {
            about if about.is_dir() => return Err(LibraryError::Foreign("a directory")),
            about if !about.is_file() => return Err(LibraryError::Foreign("a pipe or a device")),
            about if about.len() == 0 => return Err(LibraryError::Foreign("an empty file")),
            _ => {}
        }
        let mut file = File::open(&path)?;
        let mut magic = [0; 2];
        if file.read_exact(&mut magic).is_ok() && magic == *b"PK" {
            file = wheel::unpack(file)?;
            path = format!("/proc/self/fd/{}", file.as_raw_fd()).into();
        }
        // SAFETY: the bytes are only parsed, and the mapping is dropped on return. The dynamic
        // loader, too, needs the file to stay as it is.
        let bytes = unsafe { Mmap::map(&file) }?;
        let symbols = Symbols::read(&bytes)?;
        let interface = interface(&symbols)?;
        let fields = (interface.gin < 13).then(|| Fields::read(&bytes));
        Ok(Self {
            interface,
            fields: fields.transpose()?,
            symbols: Arc::new(symbols),
            _file: Arc::new(file),
            path,
        })
    }

    pub fn interface(&self) -> Interface {
        self.interface
    }
}

fn interface(symbols: &Symbols) -> Result<Interface, LibraryError> {
    let has_functions = symbols.function_like("_Z25ncclGinProxyCreateContextP8ncclComm");
    let versions = match symbols.find(GIN_TABLE) {
        Some(table) => versions_of_tables(symbols, table.size),
        None if has_functions.is_some() => version_of_functions(symbols).map(|gin| (gin, 14)),
        None => return Err(LibraryError::NoProxy),
    };
    let (gin, rma) = versions.map_err(LibraryError::Unsupported)?;
    // The writer of the current layout has no number.
    let older = symbols.newest("ncclGinProxyGpuCtx_v").unwrap_or(0);
    Ok(Interface {
        gin,
        rma,
        layouts: older.min(i32::MAX as u32 - 1) as i32 + 1,
        hip: rocm::is_hip(symbols),
    })
}

/// The versions of the GIN table, which has `size` bytes, and of the RMA table.
fn versions_of_tables(symbols: &Symbols, size: u64) -> Result<(u32, u32), String> {
    let has_pointer = |name| symbols.find(name).is_some_and(|it| it.size == 8);
    // A release has a loader for each version of plugin up to the one that it uses itself.
    let newest = |loader| {
        let version = symbols.newest(loader);
        version.ok_or("no symbol gives the versions of its tables")
    };
    let (gin, rma, expected) = if has_pointer(RMA_POINTER) {
        let (gin, rma) = (newest("getNcclGin_v")?, newest("getNcclRma_v")?);
        if !(14..=15).contains(&gin) {
            return Err(format!("its GIN table is v{gin}, not v14 or v15"));
        }
        if !(14..=17).contains(&rma) {
            return Err(format!("its RMA table is v{rma}, not v14 to v17"));
        }
        (gin, rma, size_of::<TableV14>())
    } else if has_pointer(GIN_POINTER) {
        match newest("getNcclGin_v")? {
            13 => (13, 14, size_of::<Table<V13>>()),
            gin => return Err(format!("its ginBackend is a table of v{gin}, not v13")),
        }
    } else {
        return Err("it has no pointer rmaBackend or ginBackend".into());
    };
    if size != expected as u64 {
        return Err(format!("its GIN table has {size} bytes, not {expected}"));
    }
    Ok((gin, rma))
}

/// The version of the plugin that a proxy with no table takes.
fn version_of_functions(symbols: &Symbols) -> Result<u32, String> {
    let has = |prefix: &String| symbols.function_like(prefix).is_some();
    let version = [11, 12].into_iter().find(|&it| has(&create_symbol(it)));
    let version = version.ok_or("ncclGinProxyCreateContext has other parameters")?;
    match Functions::symbols(version).iter().find(|it| !has(it)) {
        Some(missing) => Err(format!("no symbol starts with {missing}")),
        None => Ok(version),
    }
}
