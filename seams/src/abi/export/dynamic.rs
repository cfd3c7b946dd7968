//! An implementation that is chosen at run time.

use std::ffi::{CStr, c_void};
use std::ops::Deref;
use std::sync::{Arc, PoisonError, RwLock};

use super::plugin::Plugin;
use super::versions::{v14, v15, v16, v17};
use crate::Status;
use crate::abi::tables::{Table, V14, V15, V16, V17};
use crate::rma::Rma;

static EXPORTED: RwLock<Option<Arc<dyn Rma>>> = RwLock::new(None);

/// Exports an [`Rma`] to the C code of this process, until it is dropped.
///
/// The tables work with or without a call to their `init`. A process can export only
/// one implementation at a time.
#[must_use = "the tables stop working when this is dropped"]
pub struct ExportedRma(Box<Tables>);

type Tables = (Table<V14>, Table<V15>, Table<V16>, Table<V17>);

impl ExportedRma {
    /// Exports `rma`. Fails with invalid usage while another is exported.
    pub fn new(rma: Arc<dyn Rma>) -> Result<Self, Status> {
        let calls = rma.optional_calls();
        match &mut *EXPORTED.write().unwrap_or_else(PoisonError::into_inner) {
            Some(_) => return Err(Status::InvalidUsage),
            vacant => *vacant = Some(rma),
        }
        Ok(Self(Box::new((
            v14::<Self>(calls),
            v15::<Self>(calls),
            v16::<Self>(calls),
            v17::<Self>(calls),
        ))))
    }

    /// The address of the table of `version`, if that is 14 to 17. It stays put for
    /// as long as `self` lives.
    pub fn table(&self, version: u32) -> Option<*const c_void> {
        let (v14, v15, v16, v17) = &*self.0;
        match version {
            14 => Some(std::ptr::from_ref(v14).cast()),
            15 => Some(std::ptr::from_ref(v15).cast()),
            16 => Some(std::ptr::from_ref(v16).cast()),
            17 => Some(std::ptr::from_ref(v17).cast()),
            _ => None,
        }
    }
}

impl Plugin for ExportedRma {
    const NAME: &'static CStr = c"ginproof";

    fn rma() -> Result<impl Deref<Target: Rma>, Status> {
        let exported = EXPORTED.read().unwrap_or_else(PoisonError::into_inner);
        exported.clone().ok_or(Status::InvalidUsage)
    }
}

impl Drop for ExportedRma {
    fn drop(&mut self) {
        *EXPORTED.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
