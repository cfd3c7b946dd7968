//! The team, the stride and the switches: what is settled before the first window.

use std::ops::Range;
use std::sync::Arc;

use ginproof_seams::params::Param;
use ginproof_seams::registry::{NoRegistry, Registry};

use super::network::Backend;
use crate::error::{Result, round_up};
use crate::{Communicator, Error};

/// A stride is a multiple of 4 GiB, so that a descriptor can hold it in 32 bits.
pub(super) const STRIDE_UNIT: usize = 0x1_0000_0000;

/// What a communicator has for its windows.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Its registration cache, kernels and multicast teams; none by default.
    pub registry: Arc<dyn Registry>,
    /// The back end for kernels that use the network; none by default.
    pub gin: Option<Backend>,
    /// The back end for one-sided calls from the host; none by default.
    pub rma: Option<Backend>,
    /// Whether all GPUs of a machine reach each other; they do by default.
    pub p2p: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            registry: Arc::new(NoRegistry),
            gin: None,
            rma: None,
            p2p: true,
        }
    }
}

#[derive(Clone)]
pub(super) struct Layout {
    pub team: Range<u32>,
    /// Our index in the team.
    pub team_rank: usize,
    pub stride: usize,
    /// The size of the flat range.
    pub flat_bytes: usize,
    pub supported: bool,
    /// Whether windows are registered with the RMA back end (W3).
    pub uses_rma: bool,
    pub host_segments: bool,
    pub reuses_host_handles: bool,
    pub dmabuf: bool,
}

impl Layout {
    pub fn new(comm: &Communicator, options: &Options) -> Result<Self> {
        let process = &comm.process;
        let param = |name, default| process.param(Param { name, default });
        let is_on = |name, default| param(name, default) != 0;
        let nodes = comm.peers.chunk_by(|one, next| one.host == next.host);
        let asked = param("NCCL_LSA_TEAM_SIZE", 0).max(0) as usize;
        let size = nodes.map(<[_]>::len).fold(asked, gcd);
        let team_rank = comm.rank as usize % size;
        let first = comm.rank - team_rank as u32;
        let is_one_team = size == comm.peers.len();

        let memories = comm.peers.iter().map(|peer| peer.total_memory);
        let stride = match param("NCCL_WIN_STRIDE", 0) {
            asked @ 1.. => asked as usize,
            _ => memories.fold(STRIDE_UNIT, usize::max),
        };
        let stride = round_up(stride, STRIDE_UNIT)?;
        let reaches_all = is_one_team || options.gin.is_some();
        let has_rma = options.rma.is_some() && comm.peers.iter().all(|peer| peer.rma);
        Ok(Self {
            team: first..first + size as u32,
            team_rank,
            stride,
            flat_bytes: stride.checked_mul(size).ok_or(Error::TooLarge(stride))?,
            supported: process.cumem() && is_on("NCCL_WIN_ENABLE", 1) && options.p2p && reaches_all,
            uses_rma: !is_one_team && has_rma && param("NCCL_NUM_RMA_CTX", 1).is_positive(),
            host_segments: is_on("NCCL_ELASTIC_BUFFER_REGISTER", 1),
            reuses_host_handles: is_on("NCCL_SYM_REUSE_SYSMEM_HANDLES", 0),
            dmabuf: is_on("NCCL_DMABUF_ENABLE", 1),
        })
    }
}

fn gcd(a: usize, b: usize) -> usize {
    a.checked_rem(b).map_or(a, |rest| gcd(b, rest))
}
