//! VMM's physical memory, and the references that keep it alive.

use std::collections::HashMap;
use std::sync::Arc;

use ginproof_seams::hip::{AllocationProperties, Handle, HipError};

use super::devices::Charge;
use crate::hip::names::MEMORY;
use crate::hip::support::{new_handle, require};
use crate::storage::Physical;
use crate::{Id, Ledger};

pub(crate) struct Allocation {
    pub physical: Arc<Physical>,
    pub properties: AllocationProperties,
    pub mappings: usize,
    /// Each reference is a resource of its own, so that a leak names the call that took it.
    pub references: Vec<Id>,
    /// References that could not be released through no fault of their owner.
    pub stuck: Vec<Id>,
    _charge: Option<Charge>,
}

#[derive(Default)]
pub(crate) struct Handles(pub HashMap<Handle, Allocation>);

impl Handles {
    pub fn add(
        &mut self,
        ledger: &Ledger,
        physical: Physical,
        properties: AllocationProperties,
        charge: Option<Charge>,
    ) -> Handle {
        let handle = Handle(new_handle());
        let id = MEMORY.id(handle.0);
        ledger.acquire(id);
        let allocation = Allocation {
            physical: Arc::new(physical),
            properties,
            mappings: 0,
            references: vec![id],
            stuck: Vec::new(),
            _charge: charge,
        };
        self.0.insert(handle, allocation);
        handle
    }

    /// Looks up a caller's handle. A stale one is a finding: it would crash the real runtime.
    pub fn get(&mut self, ledger: &Ledger, handle: Handle) -> Result<&mut Allocation, HipError> {
        require(handle.0 != 0)?;
        self.0.get_mut(&handle).ok_or_else(|| {
            ledger.require_live(MEMORY.id(handle.0));
            HipError::INVALID_VALUE
        })
    }

    /// The properties of memory that is mapped.
    pub fn properties(&self, handle: Handle) -> AllocationProperties {
        self.0[&handle].properties
    }

    pub fn physical(&self, handle: Handle) -> Arc<Physical> {
        Arc::clone(&self.0[&handle].physical)
    }

    pub fn unmapped(&mut self, handle: Handle) {
        self.0
            .entry(handle)
            .and_modify(|allocation| allocation.mappings -= 1);
        self.forget_if_unused(handle);
    }

    /// The references that are left for the code under test to release, oldest first.
    pub fn references(&self, handle: Handle) -> &[Id] {
        &self.0[&handle].references
    }

    pub fn forget_if_unused(&mut self, handle: Handle) {
        let allocation = &self.0[&handle];
        if allocation.mappings + allocation.references.len() + allocation.stuck.len() == 0 {
            self.0.remove(&handle);
        }
    }
}
