//! The proxies of releases before 2.30.5, which call a GIN plugin and not an RMA plugin.
//!
//! Those of GIN v13 have a table, as later ones do. Those of v11 and v12 are functions that take a
//! communicator. Either way the plugin is one of our RMA plugins, behind a table of that version.

mod fields;
mod functions;
mod plugin;

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use ginproof_seams::abi::tables::{Table, V13, V14};

pub(super) use fields::Fields;
pub(super) use functions::{Functions, create_symbol};

/// Most calls of a table have no argument that could lead to it.
static CURRENT: AtomicPtr<Tables> = AtomicPtr::new(ptr::null_mut());

struct Tables {
    rma: Table<V14>,
    plugin_v13: Table<V13>,
    /// With the plugin's table of their version.
    functions: Option<(Functions, plugin::SlotsV11)>,
    proxy_v13: Table<V13>,
}

/// Keeps the tables working. There is one at a time, as a library has one user at a time.
pub(super) struct Adapter(Box<Tables>);

impl Adapter {
    /// # Safety
    ///
    /// `rma` must be an RMA table of version 14 that works for as long as this lives, and no other
    /// adapter may be in use.
    pub unsafe fn new(rma: *const c_void, functions: Option<Functions>) -> Self {
        // SAFETY: this function's contract.
        let rma = unsafe { rma.cast::<Table<V14>>().read() };
        let plugin_v13 = plugin::v13(&rma);
        let adapter = Self(Box::new(Tables {
            functions: functions.map(|it| (it, plugin::v11_or_v12(&rma, it.version))),
            proxy_v13: functions::as_v13(&plugin_v13),
            plugin_v13,
            rma,
        }));
        CURRENT.store(ptr::from_ref(&*adapter.0).cast_mut(), Relaxed);
        adapter
    }

    /// The plugin, for a proxy of GIN v13.
    pub fn plugin_v13(&self) -> *const c_void {
        ptr::from_ref(&self.0.plugin_v13).cast()
    }

    /// A GIN table of version 13 that calls the [`Functions`].
    pub fn proxy_v13(&self) -> *const c_void {
        ptr::from_ref(&self.0.proxy_v13).cast()
    }
}

/// # Safety
///
/// An [`Adapter`] must be alive, as one is while any of its tables is called.
unsafe fn current() -> &'static Tables {
    // SAFETY: this function's contract.
    unsafe { &*CURRENT.load(Relaxed) }
}

/// Calls a slot that every plugin has, and returns its code.
macro_rules! forward {
    ($slot:ident($($argument:expr),*)) => {{
        let slot = super::current().rma.$slot;
        slot.expect("a plugin has this call")($($argument),*)
    }};
}
use forward;
