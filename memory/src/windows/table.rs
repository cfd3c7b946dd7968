//! The windows of one rank, and the order in which they are made and unmade.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeFrom};
use std::sync::Arc;

use ginproof_seams::hip::Stream;
use ginproof_seams::registry::Registry;
use ginproof_seams::rma::MrFlags;
use ginproof_seams::{DevicePtr, Failed, Owner};

use super::device_table::{DeviceObjects, DeviceTable};
use super::directory::Directory;
use super::flat::FlatRange;
use super::layout::{Layout, Options};
use super::memory::Memory;
use super::network::{Network, Registrations};
use super::physical::PhysicalMemory;
use super::window::{Flags, Info, Window};
use crate::error::{Attempt, Result, or_warn};
use crate::heap::Boxed;
use crate::{Communicator, Error};

/// The tag of the barrier after which every rank has the window, so that any may use it.
const PUBLISHED_TAG: u32 = 0xBEEF;

pub(super) struct Table {
    comm: Communicator,
    layout: Layout,
    registry: Arc<dyn Registry>,
    has_kernels: bool,
    directory: Directory,
    flat: Option<Arc<FlatRange>>,
    pub gin: Network,
    rma: Network,
    pub device_table: DeviceTable,
    serials: RangeFrom<u64>,
    /// By serial, and so oldest first.
    windows: BTreeMap<u64, Registered>,
    by_handle: HashMap<Window, u64>,
    /// Each window and its end, by its start and then its serial.
    by_address: BTreeMap<(DevicePtr, u64), (Window, DevicePtr)>,
}

struct Registered {
    memory: Memory,
    objects: DeviceObjects,
    range: Range<DevicePtr>,
    flags: Flags,
    /// The entry in the registration cache, which only the user's memory has.
    local: Option<Owner>,
}

impl Table {
    pub fn new(comm: &Communicator, layout: &Layout, options: Options, at: &Directory) -> Self {
        let unconnected = |backend| Network {
            backend,
            connections: Vec::new(),
        };
        Self {
            comm: comm.clone(),
            layout: layout.clone(),
            registry: options.registry,
            has_kernels: false,
            directory: at.clone(),
            flat: None,
            gin: unconnected(options.gin),
            rma: unconnected(options.rma),
            device_table: DeviceTable::new(comm, layout),
            serials: 0.., // ginproof: skip only their order matters
            windows: BTreeMap::new(),
            by_handle: HashMap::new(),
            by_address: BTreeMap::new(),
        }
    }

    pub fn register(
        &mut self,
        ready: Result<()>,
        start: DevicePtr,
        bytes: usize,
        flags: Flags,
    ) -> Result<Window> {
        let prepared = ready.and_then(|()| {
            let (flat, local) = (self.flat()?, self.register_locally(start, bytes, flags)?);
            let physical = PhysicalMemory::under(&self.comm, &self.layout, start, bytes)?;
            Ok((physical, local, flat))
        });
        let (physical, local, flat) = self.comm.agree(prepared)?;
        let (serial, memory) = self.share(&flat, physical, flags)?;
        let range = start..start.offset(bytes);
        self.publish(serial, memory, range, flags, Some(local))
    }

    /// The resources come first, so that whichever step fails, the other can be undone.
    pub fn create_device_comm(
        &mut self,
        ready: Result<()>,
        bytes: usize,
        gin: bool,
    ) -> Result<Window> {
        self.comm.agree(ready)?;
        let resources = (bytes != 0)
            .then(|| self.create_resources(bytes))
            .transpose()?;
        if gin && !self.gin.is_connected() {
            self.activate_gin().inspect_err(|_| {
                or_warn(resources.map_or(Ok(()), |window| self.remove(window, Stream::NULL)));
            })?;
        }
        Ok(resources.unwrap_or(Window::NULL))
    }

    pub fn deregister(&mut self, window: Window) -> Result<()> {
        self.serial_of(window)?;
        let stream = self.comm.process.private_stream()?;
        self.remove(window, stream.get())
    }

    pub fn info(&self, window: Window) -> Result<Info> {
        let registered = &self.windows[&self.serial_of(window)?];
        let Registered { memory, range, .. } = registered;
        let offset = (range.start.0 - memory.primary().0) as usize;
        let team = (0..self.layout.team.len()).map(|rank| memory.slices.of(rank).offset(offset));
        Ok(Info {
            range: range.clone(),
            flags: registered.flags,
            offset,
            team: team.collect(),
            gin: memory.gin.iter().map(Registrations::handles).collect(),
            rma: memory.rma.handles(),
        })
    }

    pub fn find(&self, address: DevicePtr) -> Option<Window> {
        let (_, &(window, end)) = self.by_address.range(..=(address, u64::MAX)).next_back()?;
        (address < end).then_some(window)
    }

    pub fn offsets(&self) -> Vec<u64> {
        let flat = self.flat.as_ref();
        flat.map_or_else(Vec::new, |flat| flat.space.lock().boundaries())
    }

    /// Nothing here needs the right device or a stream, so nothing can stop it half way.
    pub fn clear(&mut self) -> Result<()> {
        let mut result = Ok(());
        while let Some((serial, registered)) = self.windows.pop_last() {
            result = result.and(self.destroy(serial, registered, None));
        }
        self.gin.connections.clear();
        self.rma.connections.clear();
        self.directory.set_flat(Range::default());
        let result = result.and(self.device_table.clear());
        result.and(self.flat.take().map_or(Ok(()), |flat| flat.free()))
    }

    fn serial_of(&self, window: Window) -> Result<u64> {
        let (address, problem) = (window.0, "is not a window of this communicator");
        let serial = self.by_handle.get(&window).copied();
        serial.ok_or(Error::Address { address, problem })
    }

    fn flat(&mut self) -> Result<Arc<FlatRange>> {
        if let Some(flat) = &self.flat {
            return Ok(Arc::clone(flat));
        }
        let flat = FlatRange::reserve(&self.comm, &self.layout)?;
        let end = flat.start.offset(self.layout.flat_bytes);
        self.directory.set_flat(flat.start..end);
        Ok(Arc::clone(self.flat.insert(flat)))
    }

    fn register_locally(&mut self, start: DevicePtr, bytes: usize, flags: Flags) -> Result<Owner> {
        let registry = Arc::clone(&self.registry);
        let entry = registry.register(start, bytes);
        let entry = entry.trying_to("register a buffer")?;
        let failed = Failed::to("deregister a buffer");
        let local = Owner::new(move || registry.deregister(entry).map_err(failed));
        if flags.symmetric_collectives && !self.has_kernels {
            let prepared = self.registry.prepare_kernels();
            prepared.trying_to("set up the symmetric kernels")?;
            self.has_kernels = true;
        }
        Ok(local)
    }

    fn create_resources(&mut self, bytes: usize) -> Result<Window> {
        let prepared = self
            .flat()
            .and_then(|flat| Ok((PhysicalMemory::create(&self.comm, bytes)?, flat)));
        let (physical, flat) = self.comm.agree(prepared)?;
        let (serial, memory) = self.share(&flat, physical, Flags::default())?;
        let start = memory.primary();
        self.comm
            .agree(self.comm.process.zero(start, memory.physical.bytes))?;
        let range = start..start.offset(bytes);
        self.publish(serial, memory, range, Flags::default(), None)
    }

    /// Stages 3 to 9: maps the memory in the team, and registers it with the network.
    fn share(
        &mut self,
        flat: &Arc<FlatRange>,
        physical: Boxed<PhysicalMemory>,
        flags: Flags,
    ) -> Result<(u64, Memory)> {
        let (comm, layout) = (&self.comm, &self.layout);
        let flags = MrFlags::NONE.force_strong_order(flags.strict_ordering);
        let mut memory = Memory::map(comm, layout, flat, physical, flags)?;
        comm.agree(memory.bind(&self.registry))?;
        let serial = self.serials.next().unwrap_or_default();
        memory.enter(&self.directory, serial);
        if self.gin.is_connected() {
            memory.register_gin(comm, layout, &self.gin)?;
        }
        if layout.uses_rma {
            if !self.rma.is_connected() {
                self.rma.connect(comm)?;
            }
            memory.register_rma(comm, &self.rma)?;
        }
        Ok((serial, memory))
    }

    /// Stages 10 and 11: enters the window in the tables of the device and of the host.
    fn publish(
        &mut self,
        serial: u64,
        memory: Memory,
        range: Range<DevicePtr>,
        flags: Flags,
        local: Option<Owner>,
    ) -> Result<Window> {
        let mut new = Registered {
            memory,
            objects: DeviceObjects::default(),
            range,
            flags,
            local,
        };
        let comm = &self.comm;
        let private = comm.agree(comm.process.private_stream())?;
        let stream = private.get();
        let added = self
            .device_table
            .add(&mut new.objects, &new.memory, &new.range, stream);
        comm.agree(added.and_then(|()| comm.process.wait_for(stream)))
            .and_then(|()| comm.barrier(comm.world(), PUBLISHED_TAG))
            .inspect_err(|_| {
                or_warn(self.device_table.remove(&new.objects, stream));
            })?;
        let window = Window(new.objects.descriptor);
        let ranges = &comm.process.0.windows;
        ranges.lock().insert(window.0, new.range.clone());
        self.by_handle.insert(window, serial);
        let Range { start, end } = new.range;
        self.by_address.insert((start, serial), (window, end));
        self.windows.insert(serial, new);
        Ok(window)
    }

    /// After a failure GIN is not active, and no descriptor names a registration (W15).
    fn activate_gin(&mut self) -> Result<()> {
        let private = self.comm.agree(self.comm.process.private_stream())?;
        self.gin.connect(&self.comm)?;
        self.register_all(private.get()).inspect_err(|_| {
            for registered in self.windows.values_mut().rev() {
                or_warn(registered.memory.deregister_gin());
            }
            or_warn(self.describe_all(private.get()));
            self.gin.connections.clear();
        })
    }

    fn register_all(&mut self, stream: Stream) -> Result<()> {
        for Registered { memory, .. } in self.windows.values_mut().rev() {
            memory.register_gin(&self.comm, &self.layout, &self.gin)?;
        }
        let described = self.describe_all(stream);
        self.comm.agree(described)
    }

    /// It waits after a failure too, or the earlier copies would race with those of another stream.
    fn describe_all(&mut self, stream: Stream) -> Result<()> {
        let described = self.windows.values().try_for_each(|each| {
            self.device_table
                .describe(&each.objects, &each.memory, &each.range, stream)
        });
        described.and(self.comm.process.wait_for(stream))
    }

    fn remove(&mut self, window: Window, stream: Stream) -> Result<()> {
        let serial = self.serial_of(window)?;
        self.windows.remove(&serial).map_or(Ok(()), |registered| {
            self.destroy(serial, registered, Some(stream))
        })
    }

    /// Without a stream the device objects are not freed, because their whole pool is about to be.
    fn destroy(&mut self, serial: u64, mut old: Registered, stream: Option<Stream>) -> Result<()> {
        let window = Window(old.objects.descriptor);
        self.by_handle.remove(&window);
        self.by_address.remove(&(old.range.start, serial));
        self.comm.process.0.windows.lock().remove(&window.0);
        let deregistered = old.memory.deregister();
        drop(old.memory);
        let unlisted = stream.map_or(Ok(()), |stream| {
            self.device_table.remove(&old.objects, stream)
        });
        let local = old.local.map_or(Ok(()), Owner::close);
        deregistered.and(unlisted).and(local.map_err(Error::from))
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        or_warn(self.clear());
    }
}
