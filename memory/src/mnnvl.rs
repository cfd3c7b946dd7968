//! The check for multi-node NVLink: GPUs on several machines that map each other's memory
//! (V1 to V6).

use ginproof_seams::hip::HandleType;
use ginproof_seams::params::Param;

use crate::error::Result;
use crate::manager::{Kind, Manager};
use crate::{Allocators, Communicator, Error, Fabric, FabricState, HeapBlock};

const ENABLE: Param = Param {
    name: "NCCL_MNNVL_ENABLE",
    default: 2,
};

const PROBE_BYTES: usize = 0x20_0000;

/// What the check found. The figures stand as far as the scan got, even if MNNVL is off.
#[derive(Default)]
pub struct Discovery {
    enabled: bool,
    /// A byte for each rank, which is 1 if it is in our clique.
    members: Option<HeapBlock>,
    clique_rank: Option<usize>,
    domain_size: usize,
}

impl Discovery {
    /// Whether MNNVL is on.
    pub fn enabled(&self) -> bool {
        self.enabled
    }

    /// The ranks that can map our memory, ourselves included, ascending.
    pub fn clique(&self) -> Vec<u32> {
        let members = (0..).zip(self.members.as_deref().unwrap_or_default());
        members
            .filter_map(|(rank, &member)| (member == 1).then_some(rank))
            .collect()
    }

    /// Our index in [`Discovery::clique`].
    pub fn clique_rank(&self) -> Option<usize> {
        self.clique_rank
    }

    /// How many ranks are in our cluster, whatever their clique.
    pub fn domain_size(&self) -> usize {
        self.domain_size
    }
}

/// Finds our clique, and tries whether fabric handles work. If they do, all memory that
/// the process allocates from now on has them. No other rank takes part.
///
/// It runs if `NCCL_MNNVL_ENABLE` is 1, or is not 0 and there are several machines whose
/// GPUs may use `p2p`.
pub fn check(comm: &Communicator, manager: Option<&Manager>, p2p: bool) -> Result<Discovery> {
    let process = &comm.process;
    let mut found = Discovery::default();
    let Some(fabrics) = usable_fabrics(comm, p2p) else {
        return Ok(found);
    };
    let own = fabrics[comm.rank as usize];
    let members = found.members.insert(process.heap(fabrics.len())?);
    let mut clique_size = 0;
    for (rank, fabric) in fabrics.iter().enumerate() {
        if fabric.cluster == [0; 16] {
            return Ok(found);
        }
        if fabric.cluster != own.cluster {
            continue;
        }
        found.domain_size += 1;
        if rank == comm.rank as usize {
            found.clique_rank = Some(clique_size);
        }
        if fabric.clique == own.clique {
            members[rank] = 1;
            clique_size += 1;
        }
    }
    // The clique is part of the domain, so it is no larger.
    if found.domain_size > 1 && process.runtime().fabric_api {
        probe(process, manager)?;
        process.use_fabric_handles();
        found.enabled = true;
        let domain = found.domain_size;
        tracing::info!("MNNVL is on: a clique of {clique_size} in a domain of {domain}");
    }
    Ok(found)
}

/// Each rank's fabric, if the check is to run and they are all up.
fn usable_fabrics(comm: &Communicator, p2p: bool) -> Option<Vec<Fabric>> {
    let process = &comm.process;
    let wanted = match process.param(ENABLE) {
        0 => false,
        1 => true,
        _ => {
            p2p && comm
                .peers
                .iter()
                .any(|peer| peer.host != comm.own_peer().host)
        }
    };
    (wanted && process.cumem()).then_some(())?;
    let fabrics = comm.peers.iter().map(|peer| peer.fabric);
    let fabrics: Vec<Fabric> = fabrics.collect::<Option<_>>()?;
    // Asking an old driver about its fabric leaves an error that is not the application's.
    process.hip().take_last_error();
    let is_up = |fabric: &Fabric| matches!(fabric.state, FabricState::Ready | FabricState::Active);
    fabrics.iter().all(is_up).then_some(fabrics)
}

fn probe(process: &Allocators, manager: Option<&Manager>) -> Result<()> {
    let tracking = manager.map(|manager| manager.tracking(Kind::Offload));
    let block = process.vmm(PROBE_BYTES, HandleType::Fabric, tracking);
    let mut block = block.map_err(|cause| probe_failure(process, "allocated", cause))?;
    let exported = block.export(HandleType::Fabric).map(drop);
    let exported = exported.map_err(|cause| probe_failure(process, "exported", cause));
    block.free().and(exported)
}

fn probe_failure(process: &Allocators, step: &'static str, cause: Error) -> Error {
    let mut detail = String::new();
    if let Error::Hip { error, .. } = cause
        && let Ok(text) = process.hip().error_string(error)
    {
        detail = format!(" ({text})");
    }
    tracing::warn!("MNNVL: {cause}{detail}");
    Error::Fabric(step)
}
