//! What another thread may ask about a set of contexts (P13).

use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use ginproof_seams::Failed;
use ginproof_seams::rma::{ContextSet, Rma};

use crate::Error;
use crate::connection::Backend;

/// Shared by the contexts and their error watches, which may outlive them.
pub(crate) struct ErrorWatch<R: ?Sized> {
    /// The first failure of a tick. Reading it takes no lock.
    pub failure: OnceLock<Error>,
    /// `None` once the plugin may have freed the set.
    live: RwLock<Option<(Arc<Backend<R>>, ContextSet)>>,
}

impl<R: Rma + ?Sized> ErrorWatch<R> {
    pub fn new(backend: Arc<Backend<R>>, set: ContextSet) -> Self {
        Self {
            failure: OnceLock::new(),
            live: RwLock::new(Some((backend, set))),
        }
    }

    pub fn last_error(&self) -> Result<bool, Error> {
        // Held during the call, so that the set is not destroyed under it.
        let live = self.live.read().unwrap_or_else(PoisonError::into_inner);
        let (backend, set) = live.as_ref().ok_or(Error::Destroyed)?;
        let failed = self.failure.get().is_some();
        if failed || !backend.optional_calls.last_error {
            return Ok(failed);
        }
        let asked = backend.rma.last_error(*set);
        Ok(asked.map_err(Failed::to("ask the plugin for errors"))?)
    }

    /// Waits for the calls to `last_error` that are in the plugin, and fails all later ones.
    pub fn end(&self) {
        *self.live.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
