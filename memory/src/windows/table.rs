//! The windows of one rank, and the order in which they are made and unmade.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeFrom};
use std::sync::Arc;

use ginproof_seams::hip::Stream;
use ginproof_seams::registry::Registry;
use ginproof_seams::rma::MrFlags;
use ginproof_seams::{DevicePtr, Failed, Owner};

use super::directory::Directory;
use super::flat::Flat;
use super::layout::Layout;
use super::listing::{Listing, Listings};
use super::memory::Memory;
use super::network::{Network, Slots};
use super::record::Record;
use super::{Flags, Info, Options, Window};
use crate::alloc::Boxed;
use crate::error::{Attempt, Result, or_warn};
use crate::{Communicator, Error};

/// The world's barrier: every rank has the window, so any may use it.
const LISTED: u32 = 0xBEEF;

pub(super) struct Table {
    comm: Communicator,
    layout: Layout,
    registry: Arc<dyn Registry>,
    has_kernels: bool,
    directory: Directory,
    flat: Option<Arc<Flat>>,
    pub gin: Network,
    rma: Network,
    pub listings: Listings,
    serials: RangeFrom<u64>,
    /// By serial, and so oldest first.
    windows: BTreeMap<u64, Registered>,
    by_handle: HashMap<Window, u64>,
    /// Each window and its end, by its start and then its serial.
    by_address: BTreeMap<(DevicePtr, u64), (Window, DevicePtr)>,
}

struct Registered {
    memory: Memory,
    listing: Listing,
    range: Range<DevicePtr>,
    flags: Flags,
    /// The entry in the registration cache, which only the user's memory has.
    local: Option<Owner>,
}

impl Table {
    pub fn open(comm: &Communicator, layout: &Layout, options: Options, at: &Directory) -> Self {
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
            listings: Listings::open(comm, layout),
            serials: 0..,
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
            let record = Record::under(&self.comm, &self.layout, start, bytes)?;
            Ok((record, local, flat))
        });
        let (record, local, flat) = self.comm.agree(prepared)?;
        let (serial, memory) = self.share(&flat, record, flags)?;
        self.list(
            serial,
            Registered {
                memory,
                listing: Listing::default(),
                range: start..start.offset(bytes),
                flags,
                local: Some(local),
            },
        )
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
            gin: memory.gin.iter().map(Slots::handles).collect(),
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
        while let Some((_, registered)) = self.windows.pop_last() {
            result = result.and(self.destroy(registered, None));
        }
        self.by_address.clear();
        self.gin.connections.clear();
        self.rma.connections.clear();
        self.directory.set_flat(Range::default());
        let result = result.and(self.listings.clear());
        result.and(self.flat.take().map_or(Ok(()), |flat| flat.free()))
    }

    fn serial_of(&self, window: Window) -> Result<u64> {
        let (address, problem) = (window.0, "is not a window of this communicator");
        let serial = self.by_handle.get(&window).copied();
        serial.ok_or(Error::Address { address, problem })
    }

    fn flat(&mut self) -> Result<Arc<Flat>> {
        if let Some(flat) = &self.flat {
            return Ok(Arc::clone(flat));
        }
        let flat = Flat::reserve(&self.comm, &self.layout)?;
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
            .and_then(|flat| Ok((Record::create(&self.comm, bytes)?, flat)));
        let (record, flat) = self.comm.agree(prepared)?;
        let (serial, memory) = self.share(&flat, record, Flags::default())?;
        let start = memory.primary();
        self.comm
            .agree(self.comm.process.zero(start, memory.record.bytes))?;
        self.list(
            serial,
            Registered {
                memory,
                listing: Listing::default(),
                range: start..start.offset(bytes),
                flags: Flags::default(),
                local: None,
            },
        )
    }

    /// Stages 3 to 9.
    fn share(
        &mut self,
        flat: &Arc<Flat>,
        record: Boxed<Record>,
        flags: Flags,
    ) -> Result<(u64, Memory)> {
        let (comm, layout) = (&self.comm, &self.layout);
        let flags = MrFlags::NONE.force_strong_order(flags.strict_ordering);
        let mut memory = Memory::map(comm, layout, flat, record, flags)?;
        comm.agree(memory.bind(&self.registry))?;
        let serial = self.serials.next().unwrap_or_default();
        memory.link(&self.directory, serial);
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

    /// Stages 10 and 11.
    fn list(&mut self, serial: u64, mut new: Registered) -> Result<Window> {
        let comm = &self.comm;
        let private = comm.agree(comm.process.private_stream())?;
        let stream = private.get();
        let added = self
            .listings
            .add(&mut new.listing, &new.memory, &new.range, stream);
        comm.agree(added.and_then(|()| comm.process.wait_for(stream)))
            .and_then(|()| comm.barrier(comm.world(), LISTED))
            .inspect_err(|_| {
                or_warn(self.listings.remove(&new.listing, stream));
            })?;
        let window = Window(new.listing.descriptor);
        comm.process
            .windows()
            .lock()
            .insert(window, new.range.clone());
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

    fn describe_all(&mut self, stream: Stream) -> Result<()> {
        for each in self.windows.values() {
            self.listings
                .describe(&each.listing, &each.memory, &each.range, stream)?;
        }
        self.comm.process.wait_for(stream)
    }

    fn remove(&mut self, window: Window, stream: Stream) -> Result<()> {
        let serial = self.serial_of(window)?;
        self.windows.remove(&serial).map_or(Ok(()), |registered| {
            self.by_address.remove(&(registered.range.start, serial));
            self.destroy(registered, Some(stream))
        })
    }

    /// Without a stream the listing stays, for the whole pool is about to go.
    fn destroy(&mut self, mut old: Registered, stream: Option<Stream>) -> Result<()> {
        let window = Window(old.listing.descriptor);
        self.by_handle.remove(&window);
        self.comm.process.windows().lock().remove(&window);
        let deregistered = old.memory.deregister();
        drop(old.memory);
        let unlisted = stream.map_or(Ok(()), |stream| self.listings.remove(&old.listing, stream));
        let local = old.local.map_or(Ok(()), Owner::close);
        deregistered.and(unlisted).and(local.map_err(Error::from))
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        or_warn(self.clear());
    }
}
