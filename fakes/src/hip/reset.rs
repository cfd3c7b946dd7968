//! `hipDeviceReset`, which releases all that the program has on a device.

use ginproof_seams::hip::{Pool, Stream};

use super::FakeHip;
use super::names::{EVENT, POOL, STREAM};
use crate::Kind;
use crate::memory::ADDRESS;

/// What a program has on one device.
struct Holdings {
    blocks: Vec<(Kind, u64)>,
    streams: Vec<Stream>,
    pools: Vec<Pool>,
}

impl FakeHip {
    /// Waits for the current device, and then frees its blocks, streams and pools.
    pub fn reset_device(&self) {
        let device = self.current_device();
        self.await_device(device);
        let Holdings {
            blocks,
            streams,
            pools,
        } = self.excuse_holdings(device);
        streams.iter().for_each(|&it| self.abandon_capture(it));
        for (kind, start) in blocks {
            // The graphs lose their blocks too.
            self.state.lock().graph_blocks.remove(&start);
            let _ = self.wait_and_free(kind, start);
        }
        let state = &mut *self.state.lock();
        for stream in streams {
            state.streams.remove(&stream);
            self.ledger().release(STREAM.id(stream.0));
        }
        for pool in pools {
            state.pools.remove(&pool);
            self.ledger().release(POOL.id(pool.0));
        }
        state.default_pools.remove(&device);
        state.current_pools.remove(&device);
        state.peers.retain(|&(own, _)| own != device);
    }

    /// What a failed reset would have released is no leak.
    pub fn reset_failed(&self) {
        self.excuse_holdings(self.current_device());
    }

    /// HIP's events outlive a reset, and CUDA's don't. So a program may destroy them or not.
    fn excuse_holdings(&self, device: i32) -> Holdings {
        let state = self.state.lock();
        let blocks = state
            .blocks
            .iter()
            .filter(|(_, it)| it.device == device && it.kind != ADDRESS);
        let streams = state.streams.iter().filter(|(_, it)| it.device == device);
        let pools = state
            .pools
            .iter()
            .filter(|(_, it)| it.properties.device == device);
        let events = state.events.iter().filter(|(_, it)| it.device == device);
        let holdings = Holdings {
            blocks: blocks.map(|(&start, block)| (block.kind, start)).collect(),
            streams: streams.map(|(&stream, _)| stream).collect(),
            pools: pools.map(|(&pool, _)| pool).collect(),
        };
        (holdings.blocks.iter().map(|&(kind, start)| kind.id(start)))
            .chain(holdings.streams.iter().map(|it| STREAM.id(it.0)))
            .chain(holdings.pools.iter().map(|it| POOL.id(it.0)))
            .chain(events.map(|(event, _)| EVENT.id(event.0)))
            .for_each(|id| self.ledger().excuse(id));
        holdings
    }
}
