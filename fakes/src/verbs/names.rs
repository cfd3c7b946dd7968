//! How the verbs' handles and arguments read in the ledger and the journal.

use std::ops::Deref;

use ginproof_seams::verbs::{
    Access, Completion, Context, Cq, DeviceInfo, Errno, Gid, Interface, MemoryRegion, Pd, PortInfo,
    Qp, Transition, WorkRequest,
};

use crate::show::handles;
use crate::{Injectable, Ledger, Show};

handles!(Context.0: "hca", Pd.0: "pd", Cq.0: "cq", Qp.handle: "qp", MemoryRegion.handle: "key");

crate::show_by_debug!(
    Errno, Access, Transition, Completion, DeviceInfo, PortInfo, Gid, Interface
);

impl Injectable for Errno {
    fn injected() -> Self {
        Self::NO_MEMORY
    }
}

/// The work requests of one post.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain(Vec<WorkRequest>);

impl From<&[WorkRequest]> for Chain {
    fn from(requests: &[WorkRequest]) -> Self {
        Self(requests.to_vec())
    }
}

impl Deref for Chain {
    type Target = [WorkRequest];

    fn deref(&self) -> &[WorkRequest] {
        &self.0
    }
}

/// Such as `Write 8, FetchAdd(1) 8 signaled`.
impl std::fmt::Display for Chain {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        for (index, request) in self.iter().enumerate() {
            let comma = if index > 0 { ", " } else { "" };
            let signaled = if request.signaled { " signaled" } else { "" };
            write!(
                f,
                "{comma}{:?} {}{signaled}",
                request.opcode, request.length
            )?;
        }
        Ok(())
    }
}

impl Show for Chain {
    fn show(&self, _: &Ledger) -> String {
        format!("[{self}]")
    }
}
