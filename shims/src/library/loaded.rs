//! A library that is loaded and patched.

use std::any::Any;
use std::collections::{BTreeSet, HashMap};
use std::ffi::c_void;

use ginproof_fakes::Rig;
use ginproof_seams::abi::export::{self, ExportedRma, Plugin};
use ginproof_seams::abi::gin::Imported;
use ginproof_seams::rma::OptionalCalls;

use super::bridge::{self, Attachment};
use super::error::LibraryError;
use super::image::{Image, Interface};
use super::patch::named_stubs;
use super::unpatched::Unpatched;
use super::{cuda, heap, rocm};

/// What NCCL keeps in the cache of a parameter that it has yet to read.
const UNREAD: i64 = i64::MIN;

/// A released library, whose calls go to whichever rig is attached.
///
/// None of its calls reaches a GPU runtime or loads a driver. One that has no fake fails, and is
/// a finding of the kind `NotFaked`. The library's state is global to the process, so only one rig
/// can be attached at a time.
pub struct Library {
    loaded: Unpatched,
    parameter_caches: Vec<usize>,
}

impl Library {
    /// Loads the library, which is never unloaded.
    ///
    /// # Safety
    ///
    /// This runs the library's code, and trusts its symbols to be what NCCL's are. Nothing
    /// else in the process may be using the library.
    pub unsafe fn load(image: &Image) -> Result<Self, LibraryError> {
        let is_hip = image.interface().hip;
        if is_hip {
            rocm::provide(&image.symbols)?;
        }
        // SAFETY: the same contract.
        let loaded = unsafe { Unpatched::load(image) }?;
        let module = &loaded.module;
        let symbols = &image.symbols;
        let defined = symbols.defined.iter().map(|symbol| &symbol.name);
        let names = defined.chain(symbols.imports.iter().map(|import| &import.name));
        let gpu_calls: BTreeSet<&str> = names
            .map(|name| name.strip_prefix("pfn_").unwrap_or(name))
            .filter(|name| cuda::is_gpu_call(name))
            .collect();
        let gpu_calls = Vec::from_iter(gpu_calls);
        let stubs = named_stubs(&gpu_calls, bridge::unfaked)?;
        let stubs: HashMap<&str, usize> = gpu_calls.into_iter().zip(stubs).collect();
        let target = |name: &str| {
            let own = bridge::replacement(name, is_hip).or_else(|| heap::replacement(name));
            let fake = || match is_hip {
                true => ginproof_hip::linked::function(name),
                false => cuda::replacement(name),
            };
            own.or_else(|| stubs.get(name).map(|&stub| fake().unwrap_or(stub)))
        };
        // SAFETY: a replacement has the signature of its original, and a stub reads no argument.
        unsafe { module.redirect(target) }?;

        let is_cache = |name: &str| name.contains("cclParam") && name.ends_with("vE5cache");
        let caches = symbols.defined.iter();
        let caches = caches.filter(|symbol| symbol.size == 8 && is_cache(&symbol.name));
        Ok(Self {
            parameter_caches: caches
                .map(|cache| module.address_of(cache).expose_provenance())
                .collect(),
            loaded,
        })
    }

    /// What `ncclGetVersion` says: 23203 is 2.32.3.
    pub fn version(&self) -> u32 {
        self.loaded.version()
    }

    pub fn interface(&self) -> Interface {
        self.loaded.interface()
    }

    /// The library's proxy on the fakes of `rig`, which stays attached until the proxy and
    /// all that was made through it have gone. Set the plugin's optional calls first.
    ///
    /// # Panics
    ///
    /// If a rig is attached already, or an RMA plugin is [`ExportedRma`].
    pub fn gin(&self, rig: &Rig) -> Imported {
        let attachment = self.attach(rig);
        let exported = ExportedRma::new(rig.nic()).expect("no other plugin is exported");
        let table = exported.table(self.interface().rma);
        let table = table.expect("an image has a version that we know");
        // SAFETY: the table lasts as long as `exported`.
        unsafe { self.loaded.gin(table, (exported, attachment)) }
    }

    /// As [`Library::gin`], with a plugin of the caller's in place of the rig's. Nothing
    /// lies between the proxy and that plugin, so this is the one to time.
    pub fn gin_over<P: Plugin>(&self, rig: &Rig, calls: OptionalCalls) -> Imported {
        let attachment = self.attach(rig);
        let table: Box<dyn Any + Send + Sync> = match self.interface().rma {
            14 => Box::new(export::v14::<P>(calls)),
            15 => Box::new(export::v15::<P>(calls)),
            16 => Box::new(export::v16::<P>(calls)),
            _ => Box::new(export::v17::<P>(calls)),
        };
        // SAFETY: the table stays in its box, which is kept.
        unsafe {
            self.loaded
                .gin((&raw const *table).cast(), (table, attachment))
        }
    }

    /// As [`Library::gin_over`], with a plugin's own C table.
    ///
    /// # Safety
    ///
    /// As for [`Unpatched::gin`], with a table that lasts for ever.
    pub unsafe fn gin_over_table(&self, rig: &Rig, rma: *const c_void) -> Imported {
        // SAFETY: the same contract, and the attachment makes us the only user.
        unsafe { self.loaded.gin(rma, self.attach(rig)) }
    }

    /// The address of any of its symbols, by the name that `nm` prints.
    pub fn symbol(&self, name: &str) -> Option<*mut c_void> {
        self.loaded.symbol(name)
    }

    /// Sends the library's calls to `rig`, for code that is called by its [symbol](Self::symbol).
    /// As in a new process, each parameter is then read at its first use.
    ///
    /// # Panics
    ///
    /// If a rig is attached already.
    pub fn attach(&self, rig: &Rig) -> Attachment {
        let attachment = Attachment::of(rig, self.interface().hip);
        for &cache in &self.parameter_caches {
            // SAFETY: it is a variable of 8 bytes, and the attachment makes us its only user.
            unsafe { std::ptr::with_exposed_provenance_mut::<i64>(cache).write(UNREAD) };
        }
        attachment
    }
}
