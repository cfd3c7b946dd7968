//! The team, the stride and the switches: what is settled before the first window.

use std::ops::Range;

use ginproof_seams::params::Param;

use super::Options;
use crate::error::{Result, round_up};
use crate::{Communicator, Error};

/// A stride is a multiple of 4 GiB, so that a descriptor can hold it in 32 bits.
pub(super) const STRIDE_UNIT: usize = 0x1_0000_0000;

const fn param(name: &'static str, default: i64) -> Param {
    Param { name, default }
}

const ENABLE: Param = param("NCCL_WIN_ENABLE", 1);
const STRIDE: Param = param("NCCL_WIN_STRIDE", 0);
const TEAM_SIZE: Param = param("NCCL_LSA_TEAM_SIZE", 0);
const HOST_SEGMENTS: Param = param("NCCL_ELASTIC_BUFFER_REGISTER", 1);
const REUSE_HOST_HANDLES: Param = param("NCCL_SYM_REUSE_SYSMEM_HANDLES", 0);
const DMABUF: Param = param("NCCL_DMABUF_ENABLE", 1);
const RMA_CONTEXTS: Param = param("NCCL_NUM_RMA_CTX", 1);

#[derive(Clone)]
pub(super) struct Layout {
    pub team: Range<u32>,
    /// Our index in the team.
    pub team_rank: usize,
    pub stride: usize,
    /// The size of the flat range.
    pub flat_bytes: usize,
    pub supported: bool,
    /// W3.
    pub uses_rma: bool,
    pub host_segments: bool,
    pub reuses_host_handles: bool,
    pub dmabuf: bool,
}

impl Layout {
    pub fn of(comm: &Communicator, options: &Options) -> Result<Self> {
        let process = &comm.process;
        let is_on = |param| process.param(param) != 0;
        let nodes = comm.peers.chunk_by(|one, next| one.host == next.host);
        let asked = process.param(TEAM_SIZE).max(0) as usize;
        let size = nodes.map(<[_]>::len).fold(asked, gcd);
        let team_rank = comm.rank as usize % size;
        let first = comm.rank - team_rank as u32;
        let is_one_team = size == comm.peers.len();

        let stride = match process.param(STRIDE) {
            asked @ 1.. => asked as usize,
            _ => comm
                .peers
                .iter()
                .map(|peer| peer.total_memory)
                .fold(1, usize::max),
        };
        let stride = round_up(stride, STRIDE_UNIT)?;
        let reaches_all = is_one_team || options.gin.is_some();
        let has_rma = options.rma.is_some() && comm.peers.iter().all(|peer| peer.rma);
        Ok(Self {
            team: first..first + size as u32,
            team_rank,
            stride,
            flat_bytes: stride.checked_mul(size).ok_or(Error::TooLarge(stride))?,
            supported: process.cumem() && is_on(ENABLE) && options.p2p && reaches_all,
            uses_rma: !is_one_team && has_rma && process.param(RMA_CONTEXTS).is_positive(),
            host_segments: is_on(HOST_SEGMENTS),
            reuses_host_handles: is_on(REUSE_HOST_HANDLES),
            dmabuf: is_on(DMABUF),
        })
    }
}

fn gcd(a: usize, b: usize) -> usize {
    a.checked_rem(b).map_or(a, |rest| gcd(b, rest))
}
