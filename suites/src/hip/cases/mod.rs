//! Every case of the GPU seam. The test binary `hip` compiles this module too.

mod blocks;
mod devices;
mod events;
mod graphs;
mod ipc;
mod order;
mod streams;
mod suspend;
mod vmm;

/// Every case that holds for any GPU runtime.
pub fn all() -> Vec<ginproof_suites::Case> {
    let files = [
        devices::cases,
        blocks::cases,
        streams::cases,
        order::cases,
        events::cases,
        graphs::cases,
        ipc::cases,
        vmm::cases,
        suspend::cases,
    ];
    files.into_iter().flat_map(|cases| cases()).collect()
}
