//! Everything that a set of contexts acquires (P4), and the order of its release (P8).

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use ginproof_seams::alloc::{Allocator, Mapped};
use ginproof_seams::rma::{ContextConfig, ContextSet, Mr, MrFlags, Rma};
use ginproof_seams::{DevicePtr, Failed, Owner, PointerType, Region, Status};

use crate::connection::Connection;
use crate::fence::Fence;
use crate::words::{Word, Words};
use crate::{Error, Window};

/// A GPU's writes to a page of this size are held up by its reads of the same page.
const PAGE_BYTES: usize = 4096;

/// Words that the CPU and the GPU both reach.
pub(crate) struct Shared<T> {
    pub host: Words<T>,
    pub device: DevicePtr,
}

impl<T: Word> Shared<T> {
    pub fn none() -> Self {
        Self {
            host: Words::empty(),
            device: DevicePtr::NULL,
        }
    }
}

/// The owners, in the order that they are dropped. The [`Words`] that it hands out
/// must not be used after it has been released or dropped.
pub(crate) struct Resources<R: ?Sized> {
    plugin_context: Option<Owner>,
    /// Registered memory. Each owner ends the registration before it frees the block (G11).
    registered: Vec<Owner>,
    unregistered: Vec<Owner>,
    connection: Arc<Connection<R>>,
    has_gdrcopy: bool,
}

impl<R: Rma + ?Sized + 'static> Resources<R> {
    /// Starts with the plugin's context.
    pub fn begin(
        connection: &Arc<Connection<R>>,
        config: ContextConfig,
    ) -> Result<(Self, ContextSet), Failed> {
        let rma = Arc::clone(&connection.backend.rma);
        let set = rma.create_context(connection.coll, config);
        let set = set.map_err(Failed::to("create the plugin's context"))?;
        let owner = Owner::new(move || {
            rma.destroy_context(set)
                .map_err(Failed::to("destroy the plugin's context"))
        });
        let has_gdrcopy = connection.backend.host.allocator.has_gdrcopy();
        if !has_gdrcopy {
            tracing::info!("no GDRCopy: counters and consumed indices are in pinned host memory");
        }
        let resources = Self {
            plugin_context: Some(owner),
            registered: Vec::new(),
            unregistered: Vec::new(),
            connection: Arc::clone(connection),
            has_gdrcopy,
        };
        Ok((resources, set))
    }

    /// Words that the CPU writes and a kernel polls, so best kept near the GPU.
    pub fn cpu_writable<T: Word>(&mut self, len: usize) -> Result<Shared<T>, Failed> {
        if !self.has_gdrcopy {
            return self.pinned_apart(len);
        }
        let block = self.allocator().gdr(len * size_of::<T>());
        let block = block.map_err(Failed::to("map GPU memory with GDRCopy"))?;
        // SAFETY: the block is ours, and its owner frees it once.
        let owner = self.own("free GDRCopy memory", move |from| unsafe {
            from.free_gdr(block)
        });
        Ok(self.share(block, len, owner))
    }

    /// What a store to the words of [`Resources::cpu_writable`] needs.
    pub fn fence(&self) -> Fence {
        Fence(self.has_gdrcopy.then(|| Arc::clone(self.allocator())))
    }

    pub fn pinned<T: Word>(&mut self, len: usize) -> Result<Shared<T>, Failed> {
        let block = self.allocator().pinned(len * size_of::<T>());
        let block = block.map_err(Failed::to("allocate pinned memory"))?;
        // SAFETY: the block is ours, and its owner frees it once.
        let owner = self.own("free pinned memory", move |from| unsafe {
            from.free_pinned(block)
        });
        Ok(self.share(block, len, owner))
    }

    /// Pinned words with a spare page on each side. The driver packs small blocks together, and
    /// the slots of a ring that shared a page with a polled word would fill late.
    fn pinned_apart<T: Word>(&mut self, len: usize) -> Result<Shared<T>, Failed> {
        let margin = PAGE_BYTES / size_of::<T>();
        let block = self.pinned(margin + len + margin)?;
        Ok(Shared {
            host: block.host.slice(margin, len),
            device: block.device.offset(PAGE_BYTES),
        })
    }

    pub fn device(&mut self, bytes: usize) -> Result<DevicePtr, Failed> {
        let (block, owner) = self.owned_device(bytes)?;
        self.unregistered.push(owner);
        Ok(block)
    }

    /// GPU memory that holds `bytes`.
    pub fn uploaded(&mut self, bytes: &[u8]) -> Result<DevicePtr, Failed> {
        let block = self.device(bytes.len())?;
        self.allocator()
            .upload(block, bytes)
            .map_err(Failed::to("copy to the GPU"))?;
        Ok(block)
    }

    pub fn registered_device(
        &mut self,
        bytes: usize,
        flags: MrFlags,
    ) -> Result<(DevicePtr, Mr), Error> {
        let (block, owner) = self.owned_device(bytes)?;
        // SAFETY: the block is that long, and `register` keeps it until it is deregistered.
        let region = unsafe { Region::new(block.0, bytes, PointerType::DEVICE) };
        Ok((block, self.register(region, flags, owner)?))
    }

    pub fn registered_heap(&mut self, len: usize) -> Result<(Words<AtomicU64>, Mr), Error> {
        let bytes = len * size_of::<AtomicU64>();
        let block = self.allocator().heap(bytes);
        let block = block.map_err(Failed::to("allocate host memory"))?;
        // SAFETY: the block is ours, and its owner frees it once.
        let owner = self.own("free host memory", move |from| unsafe {
            from.free_heap(block)
        });
        // SAFETY: the block is that long, and `register` keeps it until it is deregistered.
        let region = unsafe { Region::new(block.address(), bytes, PointerType::HOST) };
        let handle = self.register(region, MrFlags::NONE, owner)?;
        // SAFETY: `Allocator` promises an aligned, zeroed block, and `self` now owns it.
        Ok((unsafe { Words::at(block, len) }, handle))
    }

    /// Releases everything, and reports the first failure. Later ones are logged.
    pub fn release(&mut self, requests_in_flight: bool) -> Result<(), Failed> {
        let mut outcome = self.plugin_context.take().map_or(Ok(()), Owner::close);
        if outcome.is_err() && requests_in_flight {
            tracing::warn!("leaking the signals and the staging, which the NIC may still use");
            self.registered.drain(..).for_each(Owner::leak);
        }
        for owner in self.registered.drain(..).chain(self.unregistered.drain(..)) {
            // After a failure the owner is dropped instead, which logs its own.
            outcome = outcome.and_then(|()| owner.close());
        }
        outcome
    }

    fn register(&mut self, region: Region, flags: MrFlags, memory: Owner) -> Result<Mr, Error> {
        let window = Window::register(&self.connection, region, flags)?;
        let handle = window.handle();
        self.registered.push(window.owner.over(memory));
        Ok(handle)
    }

    fn share<T: Word>(&mut self, block: Mapped, len: usize, owner: Owner) -> Shared<T> {
        self.unregistered.push(owner);
        // SAFETY: `Allocator` promises an aligned, zeroed block, and `self` now owns it.
        let host = unsafe { Words::at(block.host, len) };
        Shared {
            host,
            device: block.device,
        }
    }

    fn owned_device(&self, bytes: usize) -> Result<(DevicePtr, Owner), Failed> {
        let block = self.allocator().device(bytes);
        let block = block.map_err(Failed::to("allocate GPU memory"))?;
        // SAFETY: the block is ours, and its owner frees it once.
        let owner = self.own("free GPU memory", move |from| unsafe {
            from.free_device(block)
        });
        Ok((block, owner))
    }

    fn own(
        &self,
        action: &'static str,
        free: impl FnOnce(&dyn Allocator) -> Result<(), Status> + Send + Sync + 'static,
    ) -> Owner {
        let allocator = Arc::clone(self.allocator());
        Owner::new(move || free(&*allocator).map_err(Failed::to(action)))
    }

    fn allocator(&self) -> &Arc<dyn Allocator> {
        &self.connection.backend.host.allocator
    }
}
