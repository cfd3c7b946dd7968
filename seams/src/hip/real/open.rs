//! Finding a runtime, and deciding whether it can be used.

use std::error::Error;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::cuda::Cuda;
use super::symbols::{CudaCalls, DmaBufCalls, HipCalls, Shared, VersionCalls, output};
use super::{Dialect, RealHip};
use crate::hip::{Feature, Hip, HipError, Runtime, Vendor};

/// Why a runtime can't be used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The dynamic loader refused every name.
    #[error("no {vendor} library could be loaded ({reason})")]
    NoLibrary {
        /// Whose runtime was asked for.
        vendor: Vendor,
        /// What the loader said.
        reason: String,
    },
    /// The library is something else, or is incomplete.
    #[error("{} does not export {symbol}", file.display())]
    NoSymbol {
        /// The library.
        file: PathBuf,
        /// The first symbol that it lacks.
        symbol: &'static str,
    },
    /// The library would not say what it is.
    #[error("{} did not give its version: {error}", file.display())]
    NoVersion {
        /// The library.
        file: PathBuf,
        /// Its answer.
        error: HipError,
    },
    /// The runtime lays out its records differently, and would misread ours.
    #[error("{found} is too old: its records have other layouts than those of {oldest} and later")]
    TooOld {
        /// What was found.
        found: Runtime,
        /// The oldest that will do.
        oldest: Runtime,
    },
    /// The runtime loads, and has no GPU to work on.
    #[error("{runtime} has no device ({reason})")]
    NoDevice {
        /// What was found.
        runtime: Runtime,
        /// The runtime's own message, and its code.
        reason: String,
    },
    /// Neither vendor's runtime has a GPU.
    #[error("no GPU: {}; {}", .0[0], .0[1])]
    NoGpu(Box<[OpenError; 2]>),
}

impl RealHip {
    /// The first runtime that has a device: HIP, or else CUDA.
    ///
    /// # Safety
    ///
    /// As for [`RealHip::open`].
    pub unsafe fn find() -> Result<Self, OpenError> {
        // SAFETY: the same contract.
        let with_device = |vendor| unsafe { Self::open(vendor) }?.with_device();
        with_device(Vendor::Hip).or_else(|hip| {
            with_device(Vendor::Cuda).map_err(|cuda| OpenError::NoGpu(Box::new([hip, cuda])))
        })
    }

    /// Loads a vendor's runtime, which may have no device. CUDA's is `libcuda.so.1`. HIP's
    /// is looked for in `$ROCM_PATH/lib`, on the loader's path, and in `/opt/rocm/lib`.
    ///
    /// # Safety
    ///
    /// The runtime uses streams, pools and handles unchecked, so the methods of [`Hip`]
    /// must be given only live ones, and must release only what the caller owns.
    pub unsafe fn open(vendor: Vendor) -> Result<Self, OpenError> {
        let rocm = std::env::var_os("ROCM_PATH").filter(|folder| !folder.is_empty());
        let mut reasons = Vec::new();
        for file in candidates(vendor, rocm.as_deref().map(Path::new)) {
            // SAFETY: these are the vendor's own names, where this machine keeps them.
            // The caller answers for the handles.
            match unsafe { Self::open_file(vendor, &file) } {
                Err(OpenError::NoLibrary { reason, .. }) => reasons.push(reason),
                opened => return opened,
            }
        }
        // A library that is there and broken is the better clue.
        let absent = |reason: &String| {
            reason.contains(&format!("{}.so", stem(vendor))) && reason.contains("No such file")
        };
        let reason = reasons.into_iter().find(|reason| !absent(reason));
        let reason = reason.unwrap_or_else(|| format!("{}.so was not found", stem(vendor)));
        Err(OpenError::NoLibrary { vendor, reason })
    }

    /// Loads `file` as a vendor's runtime. It is never unloaded.
    ///
    /// # Safety
    ///
    /// This runs the library's code, and trusts its symbols to be what their names say.
    /// The contract of [`RealHip::open`] holds too.
    pub unsafe fn open_file(vendor: Vendor, file: &Path) -> Result<Self, OpenError> {
        // SAFETY: the caller trusts the library.
        let library = unsafe { Library::open(Some(file), RTLD_NOW | RTLD_LOCAL) };
        let library = library.map_err(|error| OpenError::NoLibrary {
            vendor,
            reason: error.source().unwrap_or(&error).to_string(),
        })?;
        let library = &*Box::leak(Box::new(library));
        let lacks = |symbol| OpenError::NoSymbol {
            file: file.into(),
            symbol,
        };
        // SAFETY: the caller says whose runtime it is.
        let (version, dmabuf, shared, dialect) = unsafe {
            (
                VersionCalls::load(library, vendor),
                DmaBufCalls::load(library, vendor).ok(),
                Shared::load(library, vendor),
                match vendor {
                    Vendor::Hip => HipCalls::load(library, vendor).map(Dialect::Hip),
                    Vendor::Cuda => CudaCalls::load(library, vendor)
                        .map(|calls| Dialect::Cuda(Cuda::new(calls))),
                },
            )
        };
        let ask = version.map_err(lacks)?.version;
        let version = output(|version| ask(version)).map_err(|error| OpenError::NoVersion {
            file: file.into(),
            error,
        })?;
        // An old runtime lacks symbols too, and its age is the cause to name.
        let runtime = runtime(vendor, version.unsigned_abs(), dmabuf.is_some())?;
        let shared = shared.map_err(lacks)?;
        Ok(Self {
            runtime,
            file: crate::abi::log::file_of(ask as *const _).unwrap_or_else(|| file.into()),
            library,
            calls: shared,
            dmabuf,
            dialect: dialect.map_err(lacks)?,
        })
    }

    /// This runtime, if it has a device.
    pub fn with_device(self) -> Result<Self, OpenError> {
        let error = match self.device_count() {
            Ok(1..) => return Ok(self),
            Ok(_) => HipError::NO_DEVICE,
            Err(error) => error,
        };
        let message = self
            .error_string(error)
            .map(|message| format!(": {message}"));
        Err(OpenError::NoDevice {
            runtime: self.runtime,
            reason: format!("error {}{}", error.0, message.unwrap_or_default()),
        })
    }
}

fn stem(vendor: Vendor) -> &'static str {
    match vendor {
        Vendor::Hip => "libamdhip64",
        Vendor::Cuda => "libcuda",
    }
}

fn candidates(vendor: Vendor, rocm: Option<&Path>) -> Vec<PathBuf> {
    if vendor == Vendor::Cuda {
        return vec!["libcuda.so.1".into()];
    }
    let folders = rocm.map(|rocm| rocm.join("lib")).into_iter();
    let folders = folders.chain([PathBuf::new(), "/opt/rocm/lib".into()]);
    // Version 5 is only loaded to be refused with the reason.
    let names = [".7", ".6", "", ".5"].map(|suffix| format!("libamdhip64.so{suffix}"));
    folders
        .flat_map(|folder| names.clone().map(|name| folder.join(name)))
        .collect()
}

fn runtime(vendor: Vendor, version: u32, dmabuf_export: bool) -> Result<Runtime, OpenError> {
    let mut found = Runtime::new(vendor, version);
    let (oldest, fabric_api) = match vendor {
        Vendor::Hip => (60_000_000, found.has(Feature::FabricHandles)),
        // 12.2 gave pools their maximum size, and 12.3 brought fabric handles.
        Vendor::Cuda => (12_020, version >= 12_030),
    };
    (found.dmabuf_export, found.fabric_api) = (dmabuf_export, fabric_api);
    found.uncached_memory = found.has(Feature::UncachedVmm);
    if version < oldest {
        let oldest = Runtime::new(vendor, oldest);
        return Err(OpenError::TooOld { found, oldest });
    }
    Ok(found)
}
