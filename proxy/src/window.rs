//! Registration of memory (P2), by DMA-BUF where it can be (P3).

use std::sync::Arc;

use ginproof_seams::hip::{DmaBuf, DmaBufMapping, Runtime, Vendor};
use ginproof_seams::rma::{Mr, MrFlags, Rma};
use ginproof_seams::{DevicePtr, Failed, Owner, PointerType, Region, Status};

use crate::Error;
use crate::connection::Connection;

const FIRST_HIP_WITH_DMABUF: u32 = 70_000_000;

/// Registered memory.
pub struct Window {
    handle: Mr,
    pub(crate) owner: Owner,
}

impl Window {
    pub(crate) fn register<R: Rma + ?Sized + 'static>(
        connection: &Arc<Connection<R>>,
        region: Region,
        flags: MrFlags,
    ) -> Result<Self, Error> {
        let registrar = Registrar {
            connection,
            region,
            flags,
        };
        let handle = match region.pointer_type() {
            PointerType::HOST => registrar.by_address()?,
            PointerType::DEVICE => match registrar.by_dmabuf()? {
                Some(handle) => handle,
                None => registrar.by_address()?,
            },
            PointerType(other) => return Err(Error::PointerType(other)),
        };
        let connection = Arc::clone(connection);
        let owner = Owner::new(move || {
            // A plugin would dereference a null handle.
            if handle == Mr::NULL {
                return Ok(());
            }
            let deregistered = connection.backend.rma.deregister(connection.coll, handle);
            deregistered.map_err(Failed::to("deregister memory"))
        });
        Ok(Self { handle, owner })
    }

    /// The handle by which a descriptor names this window: the plugin's own.
    pub fn handle(&self) -> Mr {
        self.handle
    }

    /// Deregisters the memory. If that fails, it must not be freed.
    pub fn close(self) -> Result<(), Error> {
        Ok(self.owner.close()?)
    }
}

struct Registrar<'a, R: ?Sized> {
    connection: &'a Connection<R>,
    region: Region,
    flags: MrFlags,
}

impl<R: Rma + ?Sized> Registrar<'_, R> {
    fn by_address(&self) -> Result<Mr, Failed> {
        let Connection { backend, coll, .. } = self.connection;
        let registered = backend.rma.register(*coll, self.region, self.flags);
        registered.map_err(Failed::to("register memory"))
    }

    /// `None` if no DMA-BUF can be exported. The plugin's second refusal is final.
    fn by_dmabuf(&self) -> Result<Option<Mr>, Error> {
        let backend = &self.connection.backend;
        let advertised = self.connection.properties.pointer_support;
        if !backend.settings.dmabuf || !advertised.contains(PointerType::DMABUF) {
            return Ok(None);
        }
        let runtime = backend.host.hip.runtime();
        if !exports_dmabuf(runtime) {
            return Ok(None);
        }
        let (size, page) = (self.region.size(), backend.host.os.page_size());
        // Plugins disagree on what the offset of a region inside a page means: NCCL's own
        // takes it for the page's.
        if !self.region.address().is_multiple_of(page as u64) {
            return Ok(None);
        }
        let bytes = size.checked_next_multiple_of(page);
        let bytes = bytes.ok_or(Error::RegionSize(size))?;

        let direct = runtime.vendor == Vendor::Cuda && backend.settings.data_direct;
        let over_pcie = direct
            .then(|| self.export(bytes, DmaBufMapping::Pcie))
            .flatten();
        let Some(first) = over_pcie.or_else(|| self.export(bytes, DmaBufMapping::Default)) else {
            return Ok(None);
        };
        match self.register_and_close(first) {
            Ok(handle) => return Ok(Some(handle)),
            Err(status) => tracing::info!("the plugin refused a DMA-BUF ({status}); trying again"),
        }
        let second = self
            .export(bytes, DmaBufMapping::Default)
            .map(|dmabuf| self.register_and_close(dmabuf));
        Ok(second
            .transpose()
            .map_err(Failed::to("register a DMA-BUF"))?)
    }

    fn export(&self, bytes: usize, mapping: DmaBufMapping) -> Option<DmaBuf> {
        let start = DevicePtr(self.region.address());
        let hip = &self.connection.backend.host.hip;
        hip.export_dmabuf_with_offset(start, bytes, mapping)
            .inspect_err(|error| tracing::info!("no DMA-BUF with the {mapping:?} mapping: {error}"))
            .ok()
    }

    /// Registers `fd`, and closes it whatever the plugin says (G1).
    fn register_and_close(&self, DmaBuf { fd, offset }: DmaBuf) -> Result<Mr, Status> {
        let Connection { backend, coll, .. } = self.connection;
        let answer = (backend.rma).register_dmabuf(*coll, self.region, fd, offset, self.flags);
        // SAFETY: the export made the descriptor ours, and the plugin doesn't keep it.
        if let Err(status) = unsafe { backend.host.os.close(fd) } {
            // The descriptor is gone even so, and the registration doesn't need it.
            tracing::warn!("could not close a DMA-BUF: {status}");
        }
        answer
    }
}

fn exports_dmabuf(runtime: Runtime) -> bool {
    runtime.dmabuf_export
        && (runtime.vendor == Vendor::Cuda || runtime.version >= FIRST_HIP_WITH_DMABUF)
}
