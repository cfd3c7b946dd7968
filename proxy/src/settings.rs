//! The variables that the proxy obeys.

use ginproof_seams::params::{Param, Params};
use ginproof_seams::rma::MAX_REQUESTS;

use crate::Error;

/// NCCL's way to write "no choice made".
const UNSET: i64 = -1;

const QUEUE_SIZE: Param = Param {
    name: "NCCL_GIN_PROXY_QUEUE_SIZE",
    default: UNSET,
};
const RING_SLOTS: Param = Param {
    name: "GINPROOF_RING_SLOTS",
    default: UNSET,
};
const POLL_BATCH: Param = Param {
    name: "NCCL_GIN_PROXY_POLL_BATCH",
    default: 32,
};
const DMABUF_ENABLE: Param = Param {
    name: "NCCL_DMABUF_ENABLE",
    default: 1,
};
const DATA_DIRECT: Param = Param {
    name: "NCCL_IB_DATA_DIRECT",
    default: 1,
};

/// Read once, as NCCL does, so that no two contexts disagree.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    queue_size: i64,
    ring_slots: i64,
    /// At least 1, and never narrowed (P10, G5).
    pub poll_batch: u64,
    pub dmabuf: bool,
    pub data_direct: bool,
}

impl Settings {
    pub fn read(params: &dyn Params) -> Self {
        Self {
            queue_size: QUEUE_SIZE.read(params),
            ring_slots: RING_SLOTS.read(params),
            poll_batch: POLL_BATCH.read(params).max(1).unsigned_abs(),
            dmabuf: DMABUF_ENABLE.read(params) != 0,
            data_direct: DATA_DIRECT.read(params) != 0,
        }
    }

    /// The slots in a ring (P6): a power of two, because kernels mask the index (G4).
    pub fn queue_size(self, max_recvs: i32) -> Result<u64, Error> {
        let recvs = u64::try_from(max_recvs).ok().filter(|&recvs| recvs != 0);
        let limit = recvs.ok_or(Error::MaxRecvs(max_recvs))? * u64::from(MAX_REQUESTS);
        let default = 1 << limit.ilog2();
        let asked = self.queue_size;
        if asked == UNSET {
            return Ok(default);
        }
        let reason = match u64::try_from(asked) {
            Ok(0) | Err(_) => "is not positive".to_owned(),
            Ok(size) if size > limit => format!("is above the plugin's {limit} requests"),
            Ok(size) if size.is_power_of_two() => return Ok(size),
            Ok(_) => "is not a power of two".to_owned(),
        };
        tracing::info!("{} {asked} {reason}; using {default}", QUEUE_SIZE.name);
        Ok(default)
    }

    /// The slots that a kernel may fill: `queue_size`, unless more are asked for. It then
    /// reads its credits across the bus less often, which is what bounds a busy ring.
    pub fn ring_slots(self, queue_size: u64) -> u64 {
        let (name, asked) = (RING_SLOTS.name, self.ring_slots);
        match u64::try_from(asked) {
            Ok(slots) if slots.is_power_of_two() && slots >= queue_size => return slots,
            _ if asked == UNSET => {}
            _ => {
                tracing::warn!("{name} {asked} is not a power of two from {queue_size} up; ignored")
            }
        }
        queue_size
    }
}
