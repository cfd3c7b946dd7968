//! The real runtimes, loaded when they are asked for.
//!
//! HIP was modelled on CUDA, so most calls differ only in name and share their code here.

mod convert;
mod cuda;
mod open;
mod rocr;
mod seam;
mod symbols;

use std::path::{Path, PathBuf};

use libloading::os::unix::Library;

pub use open::OpenError;

use self::cuda::{Cuda, LAST_ERROR};
use self::symbols::{Code, DmaBufCalls, HipCalls, Shared, output};
use super::{HipError, Runtime, records};

/// The [`Hip`](super::Hip) seam on `libamdhip64` 6.0 or later, or on the driver of CUDA
/// 12.2 or later. Nothing is linked, so a program that has this starts without either.
///
/// ```
/// use ginproof_seams::hip::{Hip, RealHip};
///
/// // SAFETY: no handle is passed to it.
/// match unsafe { RealHip::find() } {
///     Ok(gpu) => println!("{}: {}", gpu.runtime(), gpu.device_properties(0)?.name),
///     Err(why) => println!("not run: {why}"),
/// }
/// # Ok::<(), ginproof_seams::hip::HipError>(())
/// ```
pub struct RealHip {
    runtime: Runtime,
    file: PathBuf,
    library: &'static Library,
    calls: Shared,
    dmabuf: Option<DmaBufCalls>,
    dialect: Dialect,
}

enum Dialect {
    Hip(HipCalls),
    Cuda(Cuda),
}

impl RealHip {
    /// The library that was loaded.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Makes a call that needs no current device. HIP starts itself and keeps its own last
    /// error; for CUDA's driver we do both.
    fn started<T>(&self, call: impl FnOnce() -> Result<T, HipError>) -> Result<T, HipError> {
        let Dialect::Cuda(cuda) = &self.dialect else {
            return call();
        };
        let reply = cuda.init(&self.calls).and_then(|()| call());
        reply.inspect_err(|&error| {
            if error != HipError::NOT_READY {
                LAST_ERROR.set(Some(error));
            }
        })
    }

    /// Makes a call on this thread's current device.
    fn on_device<T>(&self, call: impl FnOnce() -> Result<T, HipError>) -> Result<T, HipError> {
        self.started(|| {
            if let Dialect::Cuda(cuda) = &self.dialect {
                cuda.enter_context()?;
            }
            call()
        })
    }

    /// [`Self::on_device`] for one entry point with no output.
    fn run(&self, call: impl FnOnce(&Shared) -> Code) -> Result<(), HipError> {
        self.on_device(|| call(&self.calls).check())
    }

    /// [`Self::on_device`] for one entry point with an output.
    fn ask<T: Default>(&self, call: impl FnOnce(&Shared, &mut T) -> Code) -> Result<T, HipError> {
        self.on_device(|| output(|value| call(&self.calls, value)))
    }
}
