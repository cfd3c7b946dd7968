//! A library that is loaded as it is.

use std::any::Any;
use std::ffi::c_void;

use ginproof_seams::abi::gin::Imported;

use super::error::LibraryError;
use super::image::{GIN_POINTER, GIN_TABLE, Image, Interface, RMA_POINTER};
use super::older::{Adapter, Functions};
use super::patch::Module;

/// A released library with no fakes: it calls the real CUDA, and reads the real environment.
pub struct Unpatched {
    pub(super) module: Module,
    version: u32,
}

impl Unpatched {
    /// Loads the library, which is never unloaded.
    ///
    /// # Safety
    ///
    /// This runs the library's code, and trusts its symbols to be what NCCL's are.
    pub unsafe fn load(image: &Image) -> Result<Self, LibraryError> {
        // SAFETY: the same contract.
        let module = unsafe { Module::load(image) }?;
        let get_version = module.find("ncclGetVersion").ok_or(LibraryError::NotNccl)?;
        let mut version = 0;
        // SAFETY: that is the signature of NCCL's function.
        unsafe {
            let get_version: extern "C" fn(&mut u32) -> u32 = std::mem::transmute(get_version);
            get_version(&mut version);
        }
        Ok(Self { module, version })
    }

    /// What `ncclGetVersion` says: 23203 is 2.32.3.
    pub fn version(&self) -> u32 {
        self.version
    }

    pub fn interface(&self) -> Interface {
        self.module.image.interface()
    }

    /// The address of any of its symbols, local ones too, by the name that `nm` prints.
    pub fn symbol(&self, name: &str) -> Option<*mut c_void> {
        self.module.find(name)
    }

    /// The library's proxy on the RMA table at `rma`. `backing` is kept until the proxy and
    /// all that was made through it have gone.
    ///
    /// On a GPU, first call `_Z19ncclCudaLibraryInitv`, which finds the driver.
    ///
    /// # Safety
    ///
    /// The table must be of the version that [`Unpatched::interface`] names, need no
    /// context from its `init`, and last as long as `backing`. The library has one pointer
    /// to it, so no other proxy of this library may be in use, nor, before GIN v14, of any other.
    pub unsafe fn gin(&self, rma: *const c_void, backing: impl Any + Send + Sync) -> Imported {
        let find = |name| self.symbol(name).expect("an image has this symbol");
        let (image, version) = (&self.module.image, self.interface().gin);
        let function = |prefix: String| {
            let symbol = image.symbols.function_like(&prefix);
            (self.module).address_of(symbol.expect("an image has this symbol"))
        };
        // SAFETY: the symbols are NCCL's, and the caller is their only user.
        let imported = unsafe {
            if let Some(fields) = image.fields {
                let addresses = Functions::symbols(version).map(function);
                let adapter = Adapter::new(rma, Some(Functions::at(version, addresses, fields)));
                Imported::at(adapter.proxy_v13(), 13, (adapter, backing))
            } else if version == 13 {
                let adapter = Adapter::new(rma, None);
                (find(GIN_POINTER).cast::<*const c_void>()).write(adapter.plugin_v13());
                Imported::at(find(GIN_TABLE), version, (adapter, backing))
            } else {
                find(RMA_POINTER).cast::<*const c_void>().write(rma);
                Imported::at(find(GIN_TABLE), version, backing)
            }
        };
        imported.expect("an image has a version that we know")
    }
}
