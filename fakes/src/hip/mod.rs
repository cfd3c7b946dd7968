//! The fake GPU runtime.

use std::sync::Arc;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{DmaBufMapping, Hip, HipError, Runtime, Vendor};
use ginproof_seams::os::Fd;
use parking_lot::Mutex;

use crate::memory::Memory;
use crate::os::FakeOs;
use crate::{Fake, Finding, Ledger, Reply, Rig, Show, World, fake_seam, show_by_debug};

/// A [`Hip`] on the rig's [`Memory`]. It is HIP 7.12 until told otherwise.
pub struct FakeHip {
    world: World,
    memory: Arc<Memory>,
    os: Arc<FakeOs>,
    runtime: Mutex<Runtime>,
}

impl Fake for FakeHip {
    fn attach(rig: &Rig) -> Self {
        Self {
            world: rig.world().clone(),
            memory: rig.memory(),
            os: rig.fake(),
            runtime: Mutex::new(Runtime::new(Vendor::Hip, 71_260_540)),
        }
    }
}

fake_seam! {
    impl Hip for FakeHip as "hip" {
        GetRuntime = fn runtime(&self) -> Runtime => on_runtime;
        ExportDmaBuf = fn export_dmabuf(&self, start: DevicePtr, bytes: usize, mapping: DmaBufMapping)
            -> Result<Fd, HipError> => on_export_dmabuf;
    }
}

impl FakeHip {
    /// Changes what the runtime is and can do.
    pub fn configure(&self, change: impl FnOnce(&mut Runtime)) {
        change(&mut self.runtime.lock());
    }

    fn on_runtime(&self, _: GetRuntime) -> Runtime {
        *self.runtime.lock()
    }

    fn on_export_dmabuf(&self, call: ExportDmaBuf) -> Result<Fd, HipError> {
        let runtime = *self.runtime.lock();
        if !runtime.dmabuf_export || (runtime.vendor == Vendor::Hip && runtime.version < 70_000_000)
        {
            self.world
                .ledger()
                .report(Finding::misuse("this runtime has no DMA-BUF export"));
            return Err(HipError::NOT_SUPPORTED);
        }
        if call.mapping == DmaBufMapping::Pcie && runtime.vendor != Vendor::Cuda {
            return Err(HipError::INVALID_VALUE);
        }
        let whole_pages = call.bytes > 0 && call.bytes.is_multiple_of(self.os.current_page_size());
        if !whole_pages || self.memory.device_view(call.start, 1).is_none() {
            return Err(HipError::INVALID_VALUE);
        }
        self.os.open().ok_or(HipError::OUT_OF_MEMORY)
    }
}

show_by_debug!(HipError);

impl Reply for Runtime {}

impl Show for Runtime {
    fn show(&self, _: &Ledger) -> String {
        format!("{:?} {}", self.vendor, self.version)
    }
}

impl Show for DmaBufMapping {
    fn show(&self, _: &Ledger) -> String {
        match self {
            Self::Default => String::new(),
            Self::Pcie => "pcie".to_owned(),
        }
    }
}
