//! An implementation that is chosen at run time.

use std::ffi::{CStr, c_void};
use std::ops::Deref;
use std::sync::{Arc, PoisonError, RwLock};

use super::Plugin;
use crate::Status;
use crate::abi::tables::{Table, V14, V15, V16, V17};
use crate::rma::Rma;

static LENT: RwLock<Option<Arc<dyn Rma>>> = RwLock::new(None);

/// Lends an [`Rma`] to the C code of this process, until it is dropped.
///
/// The tables work with or without a call to their `init`. A process can lend only
/// one implementation at a time.
#[must_use = "the tables stop working when this is dropped"]
pub struct Lent(Box<Tables>);

type Tables = (Table<V14>, Table<V15>, Table<V16>, Table<V17>);

impl Lent {
    /// Lends `rma`. Fails with invalid usage while another is lent.
    pub fn new(rma: Arc<dyn Rma>) -> Result<Self, Status> {
        let calls = rma.optional_calls();
        match &mut *LENT.write().unwrap_or_else(PoisonError::into_inner) {
            Some(_) => return Err(Status::InvalidUsage),
            vacant => *vacant = Some(rma),
        }
        Ok(Self(Box::new((
            super::v14::<Self>(calls),
            super::v15::<Self>(calls),
            super::v16::<Self>(calls),
            super::v17::<Self>(calls),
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

impl Plugin for Lent {
    const NAME: &'static CStr = c"ginproof";

    fn rma() -> Result<impl Deref<Target: Rma>, Status> {
        let lent = LENT.read().unwrap_or_else(PoisonError::into_inner);
        lent.clone().ok_or(Status::InvalidUsage)
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        *LENT.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
