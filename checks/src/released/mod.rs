//! A released library as the subject of the cases.

mod memory;

use ginproof_fakes::Rig;
use ginproof_fakes::gpu::Gpu;
use ginproof_fakes::hip::MemMap;
use ginproof_fakes::memory::ADDRESS;
use ginproof_fakes::rma::Register;
use ginproof_seams::gin::Gin;
use ginproof_seams::{DevicePtr, PointerType, Status};
use ginproof_shims::library::Library;
use ginproof_suites::proxy::{Feature, Subject};
use ginproof_suites::releases::Release;

/// A loaded library.
pub(crate) struct Released {
    pub library: Library,
    pub release: Release,
    /// Whether the release is a row of our table, and not guessed from its symbols.
    pub tested: bool,
}

impl Released {
    pub fn of(library: Library) -> Self {
        let found = library.interface();
        let (release, tested) = Release::of(
            library.version(),
            found.gin,
            found.rma,
            found.layouts,
            found.hip,
        );
        Self {
            library,
            release,
            tested,
        }
    }
}

impl Subject for Released {
    fn has(&self, feature: Feature) -> bool {
        self.release.has(feature)
    }

    fn start(&self, rig: &Rig) -> Box<dyn Gin> {
        Box::new(self.library.gin(rig))
    }

    fn destroy_null_context(&self, rig: &Rig) -> Result<(), Status> {
        self.library.gin(rig).destroy_null_context()
    }

    /// Names some resources by their roles, since a bug with one of them shows in every case.
    fn created(&self, rig: &Rig, gpus: &[Gpu]) {
        let first = gpus.first().filter(|_| self.has(Feature::Layout(2)));
        if let Some(offsets) = first.and_then(|gpu| signal_offsets(rig, gpu)) {
            rig.hip().rename(offsets, "signal offsets");
        }
        // Later releases free them, and the leaks that they do have are counted by kind.
        for gpu in gpus.iter().filter(|_| !self.has(Feature::PluginContexts)) {
            rig.hip()
                .rename(gpu.published().produced, "produced indices");
        }
        let calls = rig.journal().of::<Register>();
        let regions = calls.iter().rev().map(|call| call.region);
        let on_host = regions.filter(|region| region.pointer_type() == PointerType::HOST);
        for staging in on_host.take(gpus.len()) {
            rig.ledger()
                .rename(ADDRESS.id(staging.address()), "staging");
        }
    }
}

/// Layout 1 has no field for the signal offsets, but releases still allocate them, after the signals.
fn signal_offsets(rig: &Rig, gpu: &Gpu) -> Option<DevicePtr> {
    let context = gpu.published();
    if context.signal_offsets != DevicePtr::NULL {
        return Some(context.signal_offsets);
    }
    let mapped = rig
        .journal()
        .of::<MemMap>()
        .into_iter()
        .map(|call| call.start);
    mapped.skip_while(|&start| start != context.signals).nth(1)
}
