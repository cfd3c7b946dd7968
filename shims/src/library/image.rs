//! A library that has been read and accepted, and not yet loaded.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;

use super::elf::Symbols;
use super::error::LibraryError;
use super::wheel;

pub(super) const GIN_TABLE: &str = "ncclGinProxy";
pub(super) const RMA_POINTER: &str = "_ZL10rmaBackend";

/// What a library's symbols say of its proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interface {
    /// The version of its GIN table.
    pub gin: u32,
    /// The version of the RMA table that it calls.
    pub rma: u32,
    /// The newest layout of GPU context that it writes.
    pub layouts: i32,
}

/// An NCCL library with a GIN host proxy that we can drive.
#[derive(Clone, Debug)]
pub struct Image {
    /// For the dynamic loader.
    pub(super) path: PathBuf,
    /// Keeps `path` valid, if the library came out of a wheel.
    _file: Arc<File>,
    pub(super) symbols: Arc<Symbols>,
    interface: Interface,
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
        // SAFETY: the bytes are only parsed, and the mapping is dropped at once. The dynamic
        // loader, too, needs the file to stay as it is.
        let symbols = Symbols::read(&unsafe { Mmap::map(&file) }?)?;
        Ok(Self {
            interface: interface(&symbols)?,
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
    let table = symbols.find(GIN_TABLE).ok_or(LibraryError::NoProxy)?;
    let unsupported = |why: String| Err(LibraryError::Unsupported(why));
    if symbols.find(RMA_POINTER).is_none_or(|it| it.size != 8) {
        return unsupported("it has no pointer rmaBackend".into());
    }
    // A release has a loader for each version of plugin up to the one that it uses itself.
    let (gin, rma) = (
        symbols.newest("getNcclGin_v"),
        symbols.newest("getNcclRma_v"),
    );
    let (Some(gin), Some(rma)) = (gin, rma) else {
        return unsupported("no symbol gives the versions of its tables".into());
    };
    if !(14..=15).contains(&gin) {
        return unsupported(format!("its GIN table is v{gin}, not v14 or v15"));
    }
    if !(14..=17).contains(&rma) {
        return unsupported(format!("its RMA table is v{rma}, not v14 to v17"));
    }
    if table.size != size_of::<ginproof_seams::abi::gin::table::TableV14>() as u64 {
        return unsupported(format!("its GIN table has {} bytes, not 136", table.size));
    }
    // The writer of the current layout has no number.
    let older = symbols.newest("ncclGinProxyGpuCtx_v").unwrap_or(0);
    Ok(Interface {
        gin,
        rma,
        layouts: older.min(i32::MAX as u32 - 1) as i32 + 1,
    })
}
